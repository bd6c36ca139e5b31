"""Runs a review's steps in order. After a need it starts again from the first.

So the run in which every step passes has no wait in it, and the check and the hold are one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec.structs import replace

from quotatree.core.ledger.holds import Hold, Ref
from quotatree.core.verdicts import messages
from quotatree.core.verdicts.verdict import Breach, Verdict
from quotatree.engine.handover.leadership import Leadership
from quotatree.engine.reviews.admitted_view import AdmittedView
from quotatree.engine.reviews.steps import (
    Change,
    Memory,
    Need,
    Parts,
    Result,
    Review,
    Sight,
    TurnDown,
)
from quotatree.engine.runtime.effects import Breached
from quotatree.engine.runtime.objects import Workload
from quotatree.engine.runtime.questions import Answer, Grounds, Question, Usage
from quotatree.engine.runtime.tasks import NotDecidingError, Steps
from quotatree.engine.view import View

R = TypeVar("R", bound=Review)


class Admission(NamedTuple):
    answer: Answer
    held: tuple[Ref, Hold[Any]] | None = None  # The answer waits until the record covers this.
    borrows: bool = False


@dataclass(frozen=True)
class Procedure(Generic[R]):
    """How one kind of request is reviewed."""

    review: Callable[[Any, Sight], R]
    steps: Sequence[Callable[[R], Result]]
    # This runs once every step has passed. It is the only part that changes anything.
    admit: Callable[[R, Parts], Admission]


def run(
    procedure: Procedure[R], question: Question, parts: Parts, leadership: Leadership, view: View
) -> Steps[Answer]:
    """Raise NotDecidingError if the term ends first, or the state cannot be trusted."""
    memory, admitted = Memory(parts.tasks.now), AdmittedView(parts.state, parts.term)
    while leadership.leading and leadership.term is parts.term and parts.state.usable:
        review = procedure.review(question, Sight(parts.tasks.now, view, admitted, memory))
        for step in procedure.steps:
            if (result := step(review)) is not None:
                break
        else:
            answer, held, borrows = procedure.admit(review, parts)
            if held:
                yield from parts.term.recorder.cover(*held, borrows=borrows)
            return answer
        if isinstance(result, Need):
            yield from _meet(result, memory, parts)
        elif isinstance(result, TurnDown):
            return _turn_down(result, review, question, parts)
        else:
            return result
    raise NotDecidingError


def _meet(need: Need[Any], memory: Memory, parts: Parts) -> Steps[None]:
    if isinstance(need, Change):
        memory.waits += 1
        if memory.first_wait is None:
            memory.first_wait = parts.tasks.now
    memory.learned[need] = yield from need.meet(parts)


def _turn_down(turn_down: TurnDown, review: Review, question: Question, parts: Parts) -> Answer:
    answer, ref, refused_by, delayed_by, waiting = turn_down
    workload = _known_as(review, parts, ref)
    grounds = _trace(review, parts, ref, workload, refused_by) + _grounds(ref, workload, delayed_by)
    if isinstance(question, Usage) and not review.caller.dry_run:
        parts.term.doubts.note_delayed(question.write, delayed_by)
        if waiting:
            parts.term.waiters.note(question, *waiting)
    if waiting and not grounds:
        _, quota, reason = waiting
        grounds = [Grounds(ref.name, _title(workload), quota.label, reason)]
    return replace(answer, grounds=grounds)


def hold(review: Review, parts: Parts, ref: Ref, new: Hold[Any]) -> tuple[Ref, Hold[Any]] | None:
    """Return None for a dry run, and if a watch has shown the write's fate already."""
    held = not review.caller.dry_run and parts.term.in_flight.hold(ref, new)
    return (ref, new) if held else None


def allowed(review: Review, parts: Parts, ref: Ref, verdict: Verdict) -> Answer:
    """The breaches of an admitted write are those of quotas that only warn."""
    warnings = list(messages.warnings(ref, verdict))
    if not verdict.breaches:
        return Answer(warnings)
    workload = _known_as(review, parts, ref)
    return Answer(warnings, grounds=_trace(review, parts, ref, workload, verdict.breaches))


def _trace(
    review: Review, parts: Parts, ref: Ref, workload: Workload | None, breaches: Sequence[Breach]
) -> list[Grounds]:
    """Return the grounds of refusals. Unless it is a dry run, each is counted and gets an Event."""
    grounds = _grounds(ref, workload, breaches)
    if not review.caller.dry_run:
        for breach, told in zip(breaches, grounds, strict=True):
            breach.budget.count_refusal(limit.written for limit in breach.limits)
            news = Breached(ref, breach.budget.quota, told.summary, review.caller.name, workload)
            parts.tasks.effects.append(news)
    return grounds


def _grounds(ref: Ref, workload: Workload | None, breaches: Sequence[Breach]) -> list[Grounds]:
    who = ref.name, _title(workload)
    return [
        Grounds(*who, each.budget.quota.label, messages.reason(each), messages.amounts(each))
        for each in breaches
    ]


def _known_as(review: Review, parts: Parts, ref: Ref) -> Workload | None:
    return review.workload and parts.state.workloads.known_as(ref.namespace, review.workload)


def _title(workload: Workload | None) -> str:
    return workload.title if workload else ""
