"""A round-robin TCP proxy that stands where a Service would."""

import asyncio
import itertools
import threading
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, Self, TypeVar

import uvloop

from quotatree.sandbox.process import free_port

T = TypeVar("T")


class Background:
    """An event loop in a thread of its own, for servers that synchronous code owns."""

    def __init__(self) -> None:
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def call(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def close(self) -> None:
        async def cancel_all() -> None:
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)

        self.call(cancel_all())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


class RoundRobin:
    """Gives each new connection to the next port in `backends` that accepts it."""

    def __init__(self) -> None:
        self.port = free_port()
        self.backends: list[int] = []
        self._turns = itertools.count()
        self._background = Background()
        self._server = self._background.call(
            asyncio.start_server(self._serve, "127.0.0.1", self.port)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        async def stop() -> None:
            self._server.close()

        self._background.call(stop())
        self._background.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        first = next(self._turns) % max(1, len(self.backends))
        with suppress(asyncio.CancelledError):
            for port in self.backends[first:] + self.backends[:first]:
                try:
                    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
                except OSError:
                    continue
                await asyncio.gather(_pump(reader, far_writer), _pump(far_reader, writer))
                break
        writer.close()


async def _pump(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    try:
        while (data := await source.read(2**16)) and not target.is_closing():
            target.write(data)
            await target.drain()
    except OSError:
        pass
    finally:
        target.close()
