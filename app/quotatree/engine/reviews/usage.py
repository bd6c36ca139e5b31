"""Creates and growing updates of limited kinds."""

from dataclasses import dataclass

from quotatree.core.costs import keys
from quotatree.core.quotas.advice import with_a_way_out
from quotatree.core.verdicts.messages import reason
from quotatree.engine.reviews import common, driver
from quotatree.engine.reviews.common import RECOUNTING
from quotatree.engine.reviews.hints import with_hints
from quotatree.engine.reviews.natives import mirror_agrees, own_quotas_agree
from quotatree.engine.reviews.steps import Need, Parts, Result, TurnDown
from quotatree.engine.reviews.usage_review import UsageReview
from quotatree.engine.reviews.workloads import (
    owner_is_known,
    vacancies_are_inherited,
    vacancies_are_still_wanted,
)
from quotatree.engine.runtime.calls import Served
from quotatree.engine.runtime.questions import ALLOWED, Answer, delay, unavailable
from quotatree.engine.runtime.tasks import Steps

_LOADING_SECONDS = 8.0  # With the rest of a review, this stays inside the webhook's timeout.
_FAILING_SECONDS = 1.0  # This is one more try of a kind whose list fails.

_UNPROVEN = (
    "none of the last ones admitted for this owner has been stored yet, so the rest of the room "
    "is left to others; another admission check may be refusing them"
)


def namespace_is_known(review: UsageReview) -> Result:
    if review.ref.namespace in review.view.excluded:
        return ALLOWED
    return common.know_namespaces(review, review.ref.namespace)


@dataclass(frozen=True)
class _Listing(Need[None]):
    """Have a kind listed at once, and wait a moment for that."""

    kind: str

    def meet(self, parts: Parts) -> Steps[None]:
        parts.state.caches[self.kind].hurry()
        return parts.tasks.sleep(_FAILING_SECONDS / 4, parts.state.shifted)


def kinds_are_counted(review: UsageReview) -> Result:
    """The write's own kind must be, and any that shares a key with it, as claims may."""
    view, kinds = review.view, [review.ref.kind]
    if not review.binding or (review.counted and not view.rules.claim_keys):
        return None
    for quota in review.quotas:
        if quota.enforcing:
            kinds += (kind for limit, _ in review.write.requested(quota) for kind in limit.kinds)
    kind = next((kind for kind in kinds if not view.can_count(kind)), None)
    if kind is None:
        return None
    cache = view.caches[kind]
    if cache.served is Served.UNCOUNTABLE:
        return ALLOWED
    if review.now < review.memory.began + (_FAILING_SECONDS if cache.failure else _LOADING_SECONDS):
        return _Listing(kind)
    cause = (
        with_a_way_out(cache.failure)
        if cache.failure
        else "they are still being counted; try again"
    )
    return unavailable(f"usage of {kind} under a hierarchical quota is unknown: {cause}")


def name_is_free(review: UsageReview) -> Result:
    if not review.binding or review.write.old or review.question.may_be_apply:
        return None
    taken = common.name_is_taken(review, review.ref, review.write.uid)
    if isinstance(taken, Need):
        return taken
    return common.already_exists(review.ref) if taken else None


def stored_objects_leave_room(review: UsageReview) -> Result:
    refusals = review.verdict.refusals
    if not (refusals and review.view.is_coherent(review.ref.kind)):
        return None
    refusals = with_hints(review, refusals)
    refusal = common.refusal(review, review.ref, refusals)
    if isinstance(refusal, Need):
        return refusal
    return refusal._replace(waiting=("refused", refusals[0].budget.quota, reason(refusals[0])))


def holds_leave_room(review: UsageReview) -> Result:
    obstacles = review.verdict.obstacles
    if not obstacles:
        return None
    if need := review.wait_for_holds():
        return need
    why = RECOUNTING if review.verdict.refusals else ""
    return TurnDown(
        common.delayed(review, review.ref, obstacles, why),
        review.ref,
        delayed_by=obstacles,
        waiting=("delayed", obstacles[0].budget.quota, reason(obstacles[0])),
    )


def no_leader_left_anything_unsaid(review: UsageReview) -> Result:
    if not review.admitted.is_blind:
        return None
    answer = common.unknown_room(review, review.ref, review.verdict) or _unknown_join(review)
    if answer is None:
        return None
    if need := review.wait_for_holds():
        return need
    if not review.quotas:
        return answer
    return TurnDown(answer, review.ref, waiting=("delayed", review.quotas[0], RECOUNTING))


def _unknown_join(review: UsageReview) -> Answer | None:
    """With no record at all, any namespace may be on its way into any project."""
    write = review.write
    if not (review.admitted.is_blind_everywhere and write.grows()):
        return None
    quotas = (budget.quota for budget in review.ledger.budgets.values())
    if any(q.is_project and q.enforcing and q.covers(write.new.traits) for q in quotas):
        return delay(review.caller, f"a project may be full; {RECOUNTING}")
    return None


@dataclass(frozen=True)
class _Proof(Need[None]):
    owner: str

    def meet(self, parts: Parts) -> Steps[None]:
        return parts.term.doubts.look_for_proof(self.owner)


def retries_leave_room_for_others(review: UsageReview) -> Result:
    write = review.write
    crowded = None if review.caller.dry_run else review.admitted.crowding(write, review.verdict)
    if crowded is None:
        return None
    need = review.unmet(_Proof(write.owner)) or review.wait_for_holds()
    if need and review.admitted.has_unproven_holds(write):
        return need
    answer = common.delayed(review, review.ref, [crowded], _UNPROVEN)
    return TurnDown(answer, review.ref, waiting=("delayed", crowded.budget.quota, _UNPROVEN))


def admit(review: UsageReview, parts: Parts) -> driver.Admission:
    question, write, verdict, term = review.question, review.write, review.verdict, parts.term
    answer = driver.allowed(review, parts, review.ref, verdict)
    if review.caller.dry_run:
        return driver.Admission(answer)
    if verdict.breaches:
        breach = verdict.breaches[0]
        term.waiters.note(question, "warned", breach.budget.quota, reason(breach))
    elif question.workload:
        term.waiters.admitted(write)
    cache = review.view.caches.get(review.ref.kind)
    # It is held even under no quota, since its namespace may move under one before it lands.
    if not (write.grows() and cache and cache.served in (Served.YES, None)):
        return driver.Admission(answer)
    hold = write.hold(parts.tasks.now)
    # A review can come twice, through a standby. The first has made the loans.
    lends = verdict.loans and not any(map(hold.repeats, review.ledger.holds_on(write.ref)))
    term.borrowers.before_holding(write)
    held = driver.hold(review, parts, write.ref, hold)
    if held:
        term.mirrors.note_admitted(write)
    if held and (owner := question.pod_owner):
        term.judge.note_held(write, owner, verdict)
        if lends:
            term.borrowers.lend(write, owner, verdict)
    must_be_recorded = review.quotas or write.ref.kind == keys.RESOURCE_QUOTAS
    return driver.Admission(answer, held if must_be_recorded else None, bool(verdict.loans))


USAGE = driver.Procedure(
    UsageReview,
    [
        namespace_is_known,
        kinds_are_counted,
        name_is_free,
        vacancies_are_inherited,
        owner_is_known,
        vacancies_are_still_wanted,
        stored_objects_leave_room,
        holds_leave_room,
        no_leader_left_anything_unsaid,
        retries_leave_room_for_others,
        own_quotas_agree,
        mirror_agrees,
    ],
    admit,
)
