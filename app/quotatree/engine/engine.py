"""Takes events, gets each review to whoever may decide it, and returns effects."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, assert_never

from quotatree.core.costs.rules import DEFAULT_RULES
from quotatree.core.guard_rails import Delegation
from quotatree.engine.handover.leadership import Leadership
from quotatree.engine.handover.term import Term
from quotatree.engine.reviews import driver
from quotatree.engine.reviews.deletions import DELETION
from quotatree.engine.reviews.lookups import LOOKUP
from quotatree.engine.reviews.namespaces import CREATION, MOVE
from quotatree.engine.reviews.quotas import QUOTA
from quotatree.engine.reviews.steps import Parts
from quotatree.engine.reviews.usage import USAGE
from quotatree.engine.runtime import events
from quotatree.engine.runtime.calls import CallError, Forward
from quotatree.engine.runtime.effects import Answered, Effect, QuotasChanged
from quotatree.engine.runtime.questions import (
    Answer,
    Lookup,
    NamespaceChange,
    NotLeading,
    Outcome,
    Question,
    QuotaChange,
    Undecided,
    Usage,
)
from quotatree.engine.runtime.tasks import (
    InterruptedCallError,
    NotDecidingError,
    Steps,
    Task,
    Tasks,
    Wait,
)
from quotatree.engine.view import View
from quotatree.engine.watching import upkeep
from quotatree.engine.watching.coverage import Coverage
from quotatree.engine.watching.state import State

_REVIEW_SECONDS = 14.0  # The API server waits 15.
_READ_AGAIN_SECONDS = 0.5
_FIRST_FORWARD_PAUSE, _LAST_FORWARD_PAUSE = 0.01, 0.2


@dataclass(frozen=True)
class Config:
    identity: str  # It differs for every process.
    address: str  # Where other replicas reach this one.
    lease_seconds: int = 6
    excluded: Collection[str] = ()
    mirror: bool = True
    minor: int = DEFAULT_RULES.minor  # Of the cluster's version of Kubernetes.
    delegation: Delegation | None = None


class Engine:
    """Only events change it. Between them, its `view` may be read."""

    def __init__(self, config: Config, now: float, unix_time: float) -> None:
        self._tasks = tasks = Tasks(now, unix_time)
        self._state = state = State(tasks, config.minor, config.excluded, config.delegation)
        self._coverage = coverage = Coverage(tasks, state)
        self._leadership = leadership = Leadership(
            tasks,
            state,
            lambda: Term(tasks, state, mirror=config.mirror),
            coverage,
            config.identity,
            config.address,
            config.lease_seconds,
        )
        self.view = View(state, coverage, leadership)
        self._timeouts: dict[int, Task] = {}
        self._reviews: dict[int, Task] = {}
        for steps in (
            leadership.run(),
            coverage.run(),
            upkeep.follow_the_clock(tasks, state),
            upkeep.recount_after_errors(tasks, state),
            upkeep.link_new_quotas(tasks, state),
            upkeep.audit(tasks, state),
            state.vacancies.run(state.report_error),
        ):
            tasks.start(steps)

    def handle(self, event: events.Event, now: float, unix_time: float) -> list[Effect]:
        """`now` is a monotonic clock's. Nothing happens before the first event, such as a Tick."""
        tasks = self._tasks
        tasks.now, tasks.unix_time = now, unix_time
        if unix_time >= self._state.raises_end_at:
            self._state.end_raises()
        self._take(event)
        self._publish_changes()
        tasks.run(ticked=isinstance(event, events.Tick))
        while self._publish_changes():
            tasks.run(ticked=False)
        if isinstance(event, events.Asked) and event.review in self._reviews:
            self._timeouts[event.review] = tasks.start(self._give_up(event.review))
            tasks.run(ticked=False)
        effects, tasks.effects = tasks.effects, []
        return effects

    def _take(self, event: events.Event) -> None:
        tasks = self._tasks
        match event:
            case events.Seen() | events.Page():
                tasks.deliver(event.call, event)
            case events.Asked():
                self._reviews[event.review] = tasks.start(self._review(event))
            case events.Replied():
                tasks.reply(*event)
            case events.Abandoned():
                self._close(event.review, self._reviews, self._timeouts)
            case events.Registered():
                self._coverage.registered = event
                self._state.shift()
            case events.Stopping():
                self._leadership.stop(resign=event.resign)
            case events.Versioned():
                self._state.set_version(event.minor)
            case events.Tick():
                pass
            case _:
                assert_never(event)

    def _publish_changes(self) -> bool:
        """Return whether coverage had to look at anything, which may have changed more."""
        touched = self._state.ledger.touched
        if touched.quotas:
            self._tasks.effects.append(QuotasChanged(touched.quotas))
            touched.quotas = set()
        changed = self._state.take_changes()
        if changed is None:
            return False
        self._tasks.effects.append(changed)
        self._coverage.look_at(changed.labels)
        return bool(changed.labels)

    def _close(self, review: int, *running: dict[int, Task]) -> None:
        for tasks in running:
            if task := tasks.pop(review, None):
                self._tasks.cancel(task)

    def _give_up(self, review: int) -> Steps[None]:
        yield Wait(self._tasks.now + _REVIEW_SECONDS)
        del self._timeouts[review]
        self._close(review, self._reviews)
        leading = self._leadership.leading
        reason = "it cannot read from the API server" if leading else "no replica is leading"
        self._tasks.effects.append(Answered(review, Undecided(reason)))

    def _review(self, asked: events.Asked) -> Steps[None]:
        outcome: Outcome
        try:
            outcome = yield from self._route(asked)
        except Exception as error:
            self._state.report_error(error)
            outcome = Undecided("it met an internal error")
        del self._reviews[asked.review]
        self._close(asked.review, self._timeouts)
        self._tasks.effects.append(Answered(asked.review, outcome))

    def _route(self, asked: events.Asked) -> Steps[Outcome]:
        """Decide, or forward to the leader, or wait until one of the two is possible."""
        tasks, leadership, shifted = self._tasks, self._leadership, self._state.shifted
        pause = _FIRST_FORWARD_PAUSE
        while True:
            leader = leadership.leader
            try:
                if leadership.leading:
                    return (yield from self._decide(asked.question))
                if asked.forwarded and not leadership.term:
                    leadership.hurry()
                    return NotLeading()
                # Sending a review twice is safe, since a hold is keyed by its object.
                if leader and (relayed := (yield from self._forward(asked.review, leader))):
                    return relayed
            except NotDecidingError:
                pass
            except CallError as error:
                tasks.log("warning", "a read from the API server failed", error=str(error))
                yield from tasks.sleep(_READ_AGAIN_SECONDS)
            if leadership.leader == leader:
                leadership.hurry()
                yield from tasks.sleep(pause, shifted)
                pause = min(pause * 2, _LAST_FORWARD_PAUSE)

    def _forward(self, review: int, leader: tuple[str, str]) -> Steps[Outcome | None]:
        # The leader may be frozen, so the call is given up once another has its place.
        replaced = self._state.shifted, lambda: self._leadership.leader != leader
        try:
            call = Forward(review, leader[1])
            return (yield from self._tasks.call(call, _REVIEW_SECONDS, unless=replaced))
        except InterruptedCallError:
            return None

    def _decide(self, question: Question) -> Steps[Answer]:
        term = self._leadership.term
        assert term
        parts = Parts(self._tasks, self._state, self._coverage, term)
        return driver.run(_procedure_for(question), question, parts, self._leadership, self.view)


def _procedure_for(question: Question) -> driver.Procedure[Any]:
    match question:
        case Usage():
            return USAGE
        case NamespaceChange() if question.deletes:
            return DELETION
        case NamespaceChange():
            return CREATION if question.creates else MOVE
        case QuotaChange():
            return QUOTA
        case Lookup():
            return LOOKUP
        case _:
            assert_never(question)
