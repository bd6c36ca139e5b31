"""Gives the engine its events and the time, and performs its effects. It holds no rule."""

import asyncio
import itertools
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import msgspec

from quotatree.cluster import lease, requests, workloads
from quotatree.cluster.client import Client
from quotatree.cluster.errors import ApiError
from quotatree.cluster.informer import Informer
from quotatree.cluster.parsing import parser_for
from quotatree.engine.engine import Config, Engine
from quotatree.engine.runtime import calls, effects, events
from quotatree.engine.runtime.calls import CallError, Relayed
from quotatree.engine.runtime.objects import Snapshot, Stored
from quotatree.engine.runtime.questions import Outcome, Question

log = logging.getLogger(__name__)

N = TypeVar("N", bound=effects.News)

Forwarding = Callable[[str], Awaitable[Relayed | None]]  # Sends one review to an address.


class _OpenReview(msgspec.Struct, frozen=True):
    outcome: asyncio.Future[Outcome]
    forward: Forwarding


class Shell:
    def __init__(
        self, config: Config, client: Client, unqueued: Client, namespace: str, project_label: str
    ) -> None:
        """Watches and the Lease use `unqueued`, and so never wait behind live reads."""
        self._engine = Engine(config, time.monotonic(), time.time())
        self.view = self._engine.view
        self._client, self._unqueued, self._namespace = client, unqueued, namespace
        self._informer = Informer(
            client,
            unqueued,
            namespace,
            lambda kind: parser_for(kind, project_label, self.view.rules, config.delegation),
        )
        self.discovery = self._informer.discovery
        self._requests = self._request_for_each_call()
        self.errors = 0  # Those of our own code, outside the engine.
        self.starting = True  # No review can come until the service ends this.
        self._loop = asyncio.get_running_loop()
        self._died: asyncio.Future[None] = self._loop.create_future()
        self._subscribers: defaultdict[type, list[Callable[[Any], None]]] = defaultdict(list)
        self._shifted = asyncio.Event()
        self._reviews: dict[int, _OpenReview] = {}
        self._serial = itertools.count()
        self._calls: dict[int, asyncio.Task[None]] = {}
        self._timer: asyncio.TimerHandle | None = None

    async def run(self) -> None:
        """Run until cancelled. If the engine itself fails, raise its error."""
        try:
            self.send(events.Tick())
            await self._died
        finally:
            self._died.cancel()
            if self._timer:
                self._timer.cancel()
            for task in self._calls.values():
                task.cancel()
            await asyncio.gather(*self._calls.values(), return_exceptions=True)

    def send(self, event: events.Event) -> None:
        if self._died.done():
            return
        try:
            for effect in self._engine.handle(event, time.monotonic(), time.time()):
                self._perform(effect)
        except Exception as error:
            self._died.set_exception(error)

    async def ask(self, question: Question, forward: Forwarding, *, forwarded: bool) -> Outcome:
        number = next(self._serial)
        review = self._reviews[number] = _OpenReview(self._loop.create_future(), forward)
        try:
            self.send(events.Asked(number, question, forwarded))
            return await review.outcome
        finally:
            if self._reviews.pop(number, None):
                self.send(events.Abandoned(number))

    def subscribe(self, kind: type[N], hear: Callable[[N], None]) -> None:
        """`hear` must only take note, and send no event."""
        self._subscribers[kind].append(hear)

    async def next_shift(self, seconds: float | None = None) -> None:
        """Wait until the engine's circumstances change, or for this long at most."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._shifted.wait()

    async def until(self, circumstance: Callable[[], object]) -> None:
        while not circumstance():
            await self._shifted.wait()

    def shift(self) -> None:
        """Wake whoever waits for the circumstances to change."""
        self._shifted.set()
        self._shifted = asyncio.Event()

    def report_error(self, doing: str) -> None:
        """Log and count the exception that is being handled, as a fault of ours."""
        self.errors += 1
        log.exception("internal error", extra={"doing": doing})

    def _perform(self, effect: effects.Effect) -> None:
        match effect:
            case effects.Answered():
                review = self._reviews.pop(effect.review)
                if not review.outcome.cancelled():
                    review.outcome.set_result(effect.outcome)
            case _ if isinstance(effect, effects.News):
                for hear in self._subscribers[type(effect)]:
                    hear(effect)
                if isinstance(effect, effects.Changed) and effect.circumstances:
                    self.shift()
            case effects.WakeAt():
                if self._timer:
                    self._timer.cancel()
                # The loop's timers count whole milliseconds, and would spin on less.
                pause = effect.time - time.monotonic()
                pause = max(pause, 0.001) if pause > 0 else 0
                self._timer = self._loop.call_later(pause, self.send, events.Tick())
            case effects.Start():
                self._calls[effect.call] = self._loop.create_task(self._answer(*effect))
            case effects.Cancel():
                if task := self._calls.pop(effect.call, None):
                    task.cancel()
            case effects.Log():
                level = logging.getLevelNamesMapping()[effect.level.upper()]
                log.log(level, effect.message, extra=effect.fields, exc_info=effect.error)

    async def _answer(self, number: int, call: calls.Call[Any]) -> None:
        try:
            reply = await self._make(number, call)
        except CallError as error:
            reply = error
        except ApiError as error:
            reply = CallError(error.code, str(error))
        except Exception:
            self.report_error(type(call).__name__)
            reply = CallError(0, "internal error")
        self._calls.pop(number, None)
        self.send(events.Replied(number, reply))

    def _make(self, number: int, call: calls.Call[Any]) -> Awaitable[object]:
        def take_page(page: Snapshot) -> None:
            self.send(events.Page(number, page))

        def take_events(items: Sequence[Stored[Any]], cursor: str) -> None:
            self.send(events.Seen(number, items, cursor))

        match call:
            case calls.List():
                return self._informer.list_kind(call, take_page, starting=self.starting)
            case calls.Watch():
                return self._informer.watch(call, take_events)
            case calls.Forward():
                return self._reviews[call.review].forward(call.address)
        return self._requests[type(call)](call)

    def _request_for_each_call(self) -> dict[type, Callable[[Any], Awaitable[object]]]:
        client, unqueued, home = self._client, self._unqueued, self._namespace
        return {
            calls.Read: self._informer.read,
            calls.Newest: self._informer.newest,
            calls.ReadLease: lambda _: lease.read_lease(unqueued, home),
            calls.WriteLease: lambda c: lease.write_lease(
                unqueued, home, c.lease, self.view.secret
            ),
            calls.Exists: partial(workloads.exists, client, self.discovery),
            calls.Wake: partial(workloads.wake, client),
            calls.ReadWaitingList: lambda _: workloads.read_list(client, home),
            calls.WriteWaitingList: lambda c: workloads.write_list(client, home, c.text),
            calls.CheckRight: partial(requests.check_right, client),
            calls.WriteMirrorStatus: partial(requests.write_mirror_status, client),
        }
