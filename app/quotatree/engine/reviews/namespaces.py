"""Creating and moving a namespace: the guard on who may enter or leave a budget."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from quotatree.core import names
from quotatree.core.costs import keys
from quotatree.core.ledger.budget import Budget
from quotatree.core.ledger.placement import is_namespace_name
from quotatree.core.quotas.validation import quoted
from quotatree.core.verdicts import moves, promises, shortfalls
from quotatree.core.verdicts.moves import Objection
from quotatree.core.verdicts.native import unbounded_keys, unbounded_warning
from quotatree.engine.reviews import common, delegation, driver, rights
from quotatree.engine.reviews.namespace_review import NamespaceReview, is_not_excluded
from quotatree.engine.reviews.selection import requests_will_reach_us
from quotatree.engine.reviews.steps import Need, Parts, Result
from quotatree.engine.runtime.calls import Right
from quotatree.engine.runtime.questions import ALLOWED, delay, refuse
from quotatree.engine.runtime.tasks import Steps


def parent_is_known(review: NamespaceReview) -> Result:
    if review.new_parent and not is_namespace_name(review.new_parent):
        return refuse(f"parent {quoted(review.new_parent)} is not a valid namespace name")
    return common.know_namespaces(review, review.change.new.parent)


def namespace_is_known(review: NamespaceReview) -> Result:
    return common.know_namespaces(review, review.name)


def name_is_free(review: NamespaceReview) -> Result:
    """A hold would draw the namespace that has this name into the caller's tree."""
    taken = common.name_is_taken(review, review.ref, review.change.uid)
    if isinstance(taken, Need):
        return taken
    if not taken:
        return None
    # If it asks for nothing new, the API server can deal with it.
    same = review.ledger.tree.placed.get(review.name) == review.change.new
    return ALLOWED if same else common.already_exists(review.ref)


def caller_has_the_rights(review: NamespaceReview) -> Result:
    """They are asked for together, so that one refusal names all that are missing."""
    old, new, parent = review.change.old, review.change.new, review.new_parent
    required: rights.Required = {}
    # A cycle is refused whatever the rights, so the user is not sent to ask for these.
    if review.changes_place and not (
        parent and review.ledger.tree.cycle_through(review.name, parent)
    ):
        required |= _to_change_budgets(review)
    if parent:
        required[Right("join", names.HRQS, parent)] = Objection(
            f'taking the parent "{parent}"', True
        )
    required |= delegation.to_loosen_guard_rails(review)
    if new.project and new.project != old.project:
        joining = Right("join", names.PROJECT_QUOTAS, name=new.project)
        required[joining] = Objection(f'joining project "{new.project}"', True)
    return rights.require(review, review.name, required)


def _to_change_budgets(review: NamespaceReview) -> rights.Required:
    ledger, name, change = review.ledger, review.name, review.change
    required: rights.Required = {}
    if parent := review.new_parent:
        unseen = review.admitted.unseen_guarantees()
        keepers = promises.keeping_more_after_move(ledger, name, parent, unseen)
        required |= rights.for_keeping_more(keepers)
    surely = moves.quotas_lost_as_stored(ledger, name, change.old, change.new)
    for budget in moves.quotas_lost(ledger, name, change.old, change.new):
        why = Objection(f"leaving {budget.quota.label}", budget in surely)
        required[Right("update", *budget.quota.id)] = why
    return required


def parent_can_take_it(review: NamespaceReview) -> Result:
    parent = review.new_parent
    objection = moves.bad_parent(review.ledger.tree, review.name, parent) if parent else None
    return rights.object_to(review, objection) if objection else None


@dataclass(frozen=True)
class _Allocations(Need[None]):
    """List the ResourceQuotas of these namespaces live."""

    namespaces: frozenset[str]

    def meet(self, parts: Parts) -> Steps[None]:
        return parts.state.know_native_quotas(self.namespaces)


def allocations_are_known(review: NamespaceReview) -> Result:
    """Outside every project, a ResourceQuota can be stored without our review."""
    unlisted = _existing_joiners(review, review.joining)
    for need in review.memory.learned:
        if isinstance(need, _Allocations):
            unlisted -= need.namespaces
    return _Allocations(frozenset(unlisted)) if unlisted else None


def _existing_joiners(review: NamespaceReview, projects: Iterable[Budget]) -> set[str]:
    joiners = {name for budget in projects for name in review.joining[budget]}
    return joiners - {review.name} if review.change.creates else joiners


def stored_objects_leave_room(review: NamespaceReview) -> Result:
    refusals = review.verdict.refusals
    if refusals and review.view.is_coherent(keys.RESOURCE_QUOTAS):
        return common.refusal(review, review.ref, refusals)
    return None


def holds_leave_room(review: NamespaceReview) -> Result:
    if obstacles := review.verdict.obstacles:
        return review.wait_for_holds() or common.delayed(review, review.ref, obstacles)
    return None


def no_leader_left_anything_unsaid(review: NamespaceReview) -> Result:
    """A dead leader may have admitted namespaces, or ResourceQuotas in those that are joining."""
    answer = None
    if review.change.creates:
        answer = common.unknown_room(review, review.ref, review.verdict)
    blind = (b for b in review.joining if b.quota.enforcing and review.admitted.is_blind_to(b))
    if answer is None and _existing_joiners(review, blind):
        answer = delay(review.caller, f"the project may be full; {common.RECOUNTING}")
    return (review.wait_for_holds() or answer) if answer else None


def admit(review: NamespaceReview, parts: Parts) -> driver.Admission:
    advice = [*_advice_on_the_parent(review), *_advice_on_the_project(review)]
    answer = driver.allowed(review, parts, review.ref, review.verdict)
    held = driver.hold(review, parts, review.ref, review.hold()) if review.changes_place else None
    return driver.Admission(replace(answer, warnings=[*answer.warnings, *advice]), held)


def _advice_on_the_parent(review: NamespaceReview) -> Iterator[str]:
    ledger, parent = review.ledger, review.new_parent
    if parent and not ledger.tree.options(parent):
        yield f'parent "{parent}" does not exist yet; its quotas will apply once it does'
    yield from delegation.advice(review)
    if parent and not review.change.creates:
        yield from moves.overfilled(ledger, review.name, parent)
    if parent:
        yield from shortfalls.caused_by_move(ledger, review.name, parent)


def _advice_on_the_project(review: NamespaceReview) -> Iterator[str]:
    ledger, name, new = review.ledger, review.name, review.change.new
    joins = new.project and new.project != review.change.old.project
    if joins and not ledger.project_quotas([new.project]):
        yield f'no ProjectQuota governs project "{new.project}" yet'
    for budget, joiners in review.joining.items():
        if name in joiners:
            allocations = (native.allocation for native in review.view.natives_in(name))
            above = ledger.tree.lineage(new.parent) if new.parent else []
            hrqs = [each.quota for each in ledger.hrqs_in([name]) + ledger.budgets_in(above)]
            hrqs += moves.caps_for(ledger, name, new.parent)
            if missing := unbounded_keys(budget.quota, allocations, hrqs):
                yield unbounded_warning(name, budget.quota, missing)


CREATION = driver.Procedure(
    NamespaceReview,
    [
        is_not_excluded,
        parent_is_known,
        name_is_free,
        delegation.creator_names_a_parent,
        delegation.creator_is_a_lead,
        caller_has_the_rights,
        parent_can_take_it,
        delegation.caller_may_hand_it_to_the_leads,
        allocations_are_known,
        stored_objects_leave_room,
        holds_leave_room,
        no_leader_left_anything_unsaid,
        requests_will_reach_us,
    ],
    admit,
)
MOVE = driver.Procedure(
    NamespaceReview,
    [
        is_not_excluded,
        namespace_is_known,
        parent_is_known,
        caller_has_the_rights,
        parent_can_take_it,
        delegation.caller_may_hand_it_to_the_leads,
        allocations_are_known,
        stored_objects_leave_room,
        holds_leave_room,
        no_leader_left_anything_unsaid,
        requests_will_reach_us,
    ],
    admit,
)
