"""What a step is given, and what it may return.

A *step* is a plain function of one review. It changes nothing and never waits. It returns None to
pass, an answer, or a *need*: something to read or to wait for before the steps are run again.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar, cast

import msgspec

from quotatree.core.ledger.holds import Ref
from quotatree.core.quotas.quota import Quota
from quotatree.core.verdicts.verdict import Breach
from quotatree.engine.handover.term import Term
from quotatree.engine.reviews.admitted_view import AdmittedView
from quotatree.engine.runtime.objects import Workload
from quotatree.engine.runtime.questions import Answer, Caller
from quotatree.engine.runtime.tasks import Steps, Tasks, Wait
from quotatree.engine.view import View
from quotatree.engine.waiting.waiters import Setback
from quotatree.engine.watching.coverage import Coverage
from quotatree.engine.watching.state import State

T = TypeVar("T")

# An admitted write lands within milliseconds, or within seconds beside a slow webhook.
_PATIENCE_SECONDS = 3.0
# Five workers serve all the ReplicaSets of a cluster, and they have a backoff of their own.
_CONTROLLERS_PATIENCE_SECONDS = 0.1
# A hold that is older than this is not waited for, unless it is the only thing in the way.
LANDING_SECONDS = 1.0


class Parts(msgspec.Struct, frozen=True):
    """What needs and admissions work with. No step gets these."""

    tasks: Tasks
    state: State
    coverage: Coverage
    term: Term


class Need(ABC, Generic[T]):
    """Equal needs are the same need, so a step can look up what came of one."""

    @abstractmethod
    def meet(self, parts: Parts) -> Steps[T]: ...


@dataclass(frozen=True)
class Change(Need[None]):
    """Wait until anything that a verdict rests on has changed, or until a time."""

    until: float

    def meet(self, parts: Parts) -> Steps[None]:
        yield Wait(self.until, (parts.tasks.changed,))


class TurnDown(NamedTuple):
    """An answer that leaves a trace, unless it is for a dry run."""

    answer: Answer
    ref: Ref
    refused_by: Sequence[Breach] = ()  # Each is counted, and gets an Event.
    delayed_by: Sequence[Breach] = ()  # Their room is first for this namespace's next try.
    waiting: tuple[Setback, Quota, str] | None = None  # The entry for the waiting list.


Result = Answer | TurnDown | Need[Any] | None


@dataclass(slots=True)
class Memory:
    """What a review keeps from one run of its steps to the next. Only the driver changes it."""

    began: float
    learned: dict[Need[Any], Any] = field(default_factory=dict)
    waits: int = 0
    first_wait: float | None = None


class Sight(NamedTuple):
    """All that steps may read, besides their request."""

    now: float
    view: View
    admitted: AdmittedView
    memory: Memory


class Review:
    """One request, for one run of its steps. Nothing changes during that run."""

    workload: Workload | None = None  # The one for which a controller creates the object.

    def __init__(self, caller: Caller, sight: Sight) -> None:
        self.now, self.view, self.admitted, self.memory = sight
        self.caller, self.ledger = caller, self.view.ledger

    def unmet(self, need: Need[T]) -> Need[T] | None:
        return None if need in self.memory.learned else need

    def result_of(self, need: Need[T]) -> T:
        return cast(T, self.memory.learned[need])

    def wait_for_holds(self, until: float = math.inf) -> Change | None:
        """Return None if that time has come, or the caller has waited enough."""
        now, first_wait = self.now, self.memory.first_wait
        patience = _CONTROLLERS_PATIENCE_SECONDS if self.caller.is_controller else _PATIENCE_SECONDS
        until = min(until, (now if first_wait is None else first_wait) + patience)
        return Change(until) if now < until else None
