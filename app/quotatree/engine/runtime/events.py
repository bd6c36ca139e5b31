"""What goes into the engine."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from quotatree.engine.runtime.objects import Snapshot, Stored
from quotatree.engine.runtime.questions import Question


class Tick(NamedTuple):
    """The time that `WakeAt` asked for has come."""


class Asked(msgspec.Struct, frozen=True):
    review: int
    question: Question
    forwarded: bool = False


class Abandoned(NamedTuple):
    """Nobody is waiting for this review's answer any more."""

    review: int


class Replied(NamedTuple):
    call: int
    reply: Any  # What the call returns, or a CallError.


class Page(NamedTuple):
    """A part of a list."""

    call: int
    snapshot: Snapshot


class Seen(msgspec.Struct, frozen=True):
    """Events of a watch, in order. A bookmark is a new cursor with no objects."""

    call: int
    items: Sequence[Stored[Any]]
    cursor: str


class Registered(NamedTuple):
    """The API server is known to send us these kinds, and these namespaces by name."""

    kinds: frozenset[str] | None  # None if nothing is known.
    by_name: frozenset[str] = frozenset()
    problem: tuple[str, str] | None = None  # A condition's reason and message.
    guarded: frozenset[str] = frozenset()  # The kinds that it refuses if we do not answer.


class Versioned(NamedTuple):
    """The API server says that it runs this version of Kubernetes."""

    minor: int


class Stopping(NamedTuple):
    """The process will end. It takes the Lease no more, and with `resign` it also gives it up."""

    resign: bool


Event = Tick | Asked | Abandoned | Replied | Page | Seen | Registered | Versioned | Stopping
