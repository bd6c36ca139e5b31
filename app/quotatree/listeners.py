"""The HTTP servers behind both ports."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from quotatree.cluster.errors import SetupError

# The API server keeps a connection idle for 90 s and never retries, so it must be the one to close.
_KEEP_ALIVE_SECONDS = 120
_DRAIN_SECONDS = 15  # No review is waited for longer.
_MAX_HEADERS = 64 * 2**10


class _OneWrite:
    """Joins the head and body of one answer. Sent apart, they wake the caller twice."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._kept = transport, b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if self._kept:
            self._flush(data)
        else:
            self._kept = data
            asyncio.get_running_loop().call_soon(self._flush)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self, more: bytes = b"") -> None:
        data, self._kept = self._kept + more, b""
        if data and not self.is_closing():
            self._transport.write(data)


class HttpProtocol(HttpToolsProtocol):
    """uvicorn would buffer headers without end, before any path key is checked."""

    _header_bytes: int | None = 0  # None while a body is being read.

    def data_received(self, data: bytes) -> None:
        if self._header_bytes is not None:
            self._header_bytes += len(data)
        super().data_received(data)
        if (self._header_bytes or 0) > _MAX_HEADERS:
            self.transport.abort()

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        super().on_headers_complete()
        self.cycle.transport = cast(asyncio.Transport, _OneWrite(self.transport))

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        super().on_message_complete()


class Server(uvicorn.Server):
    def __init__(self, app: FastAPI, **options: Any) -> None:
        config = uvicorn.Config(
            app,
            http=HttpProtocol,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
            **options,
        )
        super().__init__(config)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The service has two servers and a Lease to stop in order, so it takes the signals.


def bind(host: str, port: int) -> socket.socket:
    """Take a port without listening yet: connections are refused until a server starts on it."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.socket(family, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise SetupError(f"cannot listen on {host}:{port}: {error.strerror}") from error
    return listener
