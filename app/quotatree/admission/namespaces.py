"""`/validate/namespaces`: the guard on who may enter or leave a budget."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from quotatree.admission import duplicates
from quotatree.admission.context import Context
from quotatree.admission.resourcequotas import unbounded_warning
from quotatree.admission.review import ALLOWED, Answer, MalformedError, Request, reading, refuse
from quotatree.cluster.access import Right, has_right
from quotatree.cluster.caches import Caches
from quotatree.cluster.shapes import MANIFEST, version_of
from quotatree.cluster.waiting import until
from quotatree.core import names
from quotatree.core.costs import keys
from quotatree.core.ledger.account import Budget
from quotatree.core.ledger.holds import HOLD_SECONDS, Hold, Ref
from quotatree.core.ledger.placement import Placement, is_namespace_name, selecting_labels
from quotatree.core.ledger.totals import Ledger
from quotatree.core.quotas.validation import quoted
from quotatree.core.verdicts import moves
from quotatree.core.verdicts.native import unbounded_keys

_REGISTERING_SECONDS = 5.0  # A change of the webhook entries takes about a quarter of a second.
_BY_NAME_SECONDS = 2 * HOLD_SECONDS  # For the create to land, and for us to label it.


@dataclass(frozen=True)
class _Change:
    name: str
    uid: str
    after: int  # 0 for a create.
    old: Placement
    new: Placement
    selected: bool = True
    dropped_labels: Sequence[str] = ()  # Of those that select a namespace.

    @property
    def ref(self) -> Ref:
        return Ref(keys.NAMESPACES, "", self.name)

    @property
    def moves(self) -> bool:
        return (self.old.parent, self.old.project) != (self.new.parent, self.new.project)

    @property
    def new_parent(self) -> str | None:
        return self.new.parent if self.new.parent != self.old.parent else None

    def hold(self) -> Hold[Placement]:
        return Hold(self.new, self.uid, self.after, time.monotonic() + HOLD_SECONDS)


async def review(context: Context, request: Request) -> Answer:
    with reading():
        change = _read_change(context, request)
    if request.kind != keys.NAMESPACES or not is_namespace_name(change.name):
        raise MalformedError
    if change.name in context.caches.namespaces.excluded:
        return ALLOWED
    if request.operation == "DELETE":
        return await _delete(context, request, change)
    return await _move(context, request, change)


def _read_change(context: Context, request: Request) -> _Change:
    place = context.caches.namespaces.placement
    if request.operation == "CREATE":
        new = request.new(MANIFEST)
        name, uid = new["metadata"]["name"], new["metadata"].get("uid", "")
        return _Change(name, uid, 0, Placement(), place(new), bool(selecting_labels(new)))
    old = request.old(MANIFEST)
    identity = (old["metadata"]["name"], old["metadata"].get("uid", ""), version_of(old))
    if request.operation == "DELETE":
        return _Change(*identity, place(old), replace(place(old), terminating=True))
    new = request.new(MANIFEST)
    dropped = sorted(selecting_labels(old) - selecting_labels(new))
    return _Change(*identity, place(old), place(new), bool(selecting_labels(new)), dropped)


async def _delete(context: Context, request: Request, change: _Change) -> Answer:
    ledger = context.caches.ledger
    tree = ledger.tree
    # `kubectl delete namespace child parent` gets here before the watch shows the child going.
    await until(
        lambda: tree.held.keys().isdisjoint(tree.children(change.name)), duplicates.LANDING_SECONDS
    )
    rights = {}
    for budget, child in moves.stranded(ledger, change.name).items():
        why = f'taking what "{child}" still uses out of {budget.quota.label}, before it is gone,'
        rights[Right("update", *budget.quota.id)] = why
    lacking = await _lacking(context, request, change, rights)
    context.require_deciding()
    if problem := moves.bad_deletion(tree, change.name) or lacking:
        return refuse(problem)
    if not request.dry_run:
        ledger.hold(change.ref, change.hold())
    return ALLOWED


async def _move(context: Context, request: Request, change: _Change) -> Answer:
    """As in `usage.admit`, each wait starts the loop again, and the last pass has none."""
    caches, ledger, name, new = context.caches, context.caches.ledger, change.name, change.new
    if (parent := change.new_parent) and not is_namespace_name(parent):
        return refuse(f"parent {quoted(parent)} is not a valid namespace name")
    await caches.know_namespace(name if change.after else None)
    await caches.know_namespace(new.parent)
    if parent:
        lineage = ledger.tree.lineage
        await until(
            lambda: ledger.tree.held.keys().isdisjoint(lineage(parent)), duplicates.LANDING_SECONDS
        )
    name_is_free = bool(change.after)
    granted: set[Right] = set()
    listed = set() if change.after else {name}
    while True:
        context.require_deciding()
        if not name_is_free and duplicates.may_be_taken(ledger, change.ref, change.uid):
            # A hold would draw the namespace that has this name into the caller's tree.
            if await duplicates.is_taken(caches, change.ref, change.uid):
                return (
                    ALLOWED
                    if _is_placed_as(ledger, change)
                    else duplicates.already_exists(request, name)
                )
            name_is_free = True
            continue
        if needed := {
            r: why for r, why in _rights_needed(ledger, change).items() if r not in granted
        }:
            if lacking := await _lacking(context, request, change, needed):
                return refuse(lacking)
            granted.update(needed)
            continue
        if parent and (problem := moves.bad_parent(ledger.tree, name, parent)):
            return refuse(problem)
        if not change.moves:
            return ALLOWED if await _cover(context, request, change) else _not_covered(name)
        joining = moves.joiners(ledger, name, new)
        if unlisted := {member for members in joining.values() for member in members} - listed:
            await caches.read_native_quotas(unlisted)
            listed |= unlisted
            continue
        verdict = moves.judge_join(ledger, name, new)
        verdict.warnings += _advice(
            caches, change, [b for b, new_to_it in joining.items() if name in new_to_it]
        )
        if not verdict.refusal and not request.dry_run:
            ledger.hold(change.ref, change.hold())
        answer = context.answer(request, change.ref, verdict)
        return (
            answer
            if answer.status or await _cover(context, request, change)
            else _not_covered(name)
        )


def _is_placed_as(ledger: Ledger, change: _Change) -> bool:
    """Whether a duplicate asks for nothing new, so that the API server can deal with it."""
    return ledger.tree.placed.get(change.name) == change.new


def _advice(caches: Caches, change: _Change, joined: list[Budget]) -> Iterator[str]:
    ledger, parent, project = caches.ledger, change.new_parent, change.new.project
    if parent and not ledger.tree.options(parent):
        yield f'parent "{parent}" does not exist yet; its quotas will apply once it does'
    if project and project != change.old.project and not ledger.project_quotas([project]):
        yield f'no ProjectQuota governs project "{project}" yet'
    for budget in joined:
        allocations = (native.allocation for native in caches.natives.of(change.name))
        if missing := unbounded_keys(budget.quota, allocations):
            yield unbounded_warning(change.name, budget.quota.members.name, missing)


async def _lacking(
    context: Context, request: Request, change: _Change, rights: dict[Right, str]
) -> str | None:
    """Say which of these rights the user lacks, if any."""
    user = request.user_info
    missing = [
        f"{why} needs {right}"
        for right, why in rights.items()
        if not await has_right(context.client, user, right)
    ]
    who = f"user {quoted(user.get('username'))}"
    return (
        f'{who} lacks rights for namespace "{change.name}": {"; ".join(missing)}'
        if missing
        else None
    )


def _rights_needed(ledger: Ledger, change: _Change) -> dict[Right, str]:
    """Return each right that a change needs, with what it is needed for."""
    name, old, new = change.name, change.old, change.new
    left = []
    if names.GOVERNED in change.dropped_labels:
        left += ledger.hrqs_in([name])
    if change.dropped_labels and not change.selected:  # Its requests would no longer reach us.
        left += [budget for budget in ledger.budgets_over(name) if not budget.quota.is_project]
    how = f"removing the label {', '.join(change.dropped_labels)}, and so "
    whys = {budget: f"{how}leaving {budget.quota.label}," for budget in left}
    # A cycle is refused whatever the rights, so the user is not sent to ask for these.
    if change.moves and not (
        change.new_parent and ledger.tree.cycle_through(name, change.new_parent)
    ):
        whys |= {b: f"leaving {b.quota.label}" for b in moves.quotas_lost(ledger, name, old, new)}
    rights = {Right("update", *budget.quota.id): why for budget, why in whys.items()}
    if parent := change.new_parent:
        rights[Right("join", names.HRQS, parent)] = f'taking the parent "{parent}"'
    if new.project and new.project != old.project:
        rights[Right("join", names.PROJECT_QUOTAS, name=new.project)] = (
            f'joining project "{new.project}"'
        )
    return rights


async def _cover(context: Context, request: Request, change: _Change) -> bool:
    """Have the API server send us a child's requests by its name, if no label of it will."""
    if change.selected or not change.new.parent or request.dry_run:
        return True
    coverage = context.coverage
    coverage.wanted_namespaces[change.name] = time.monotonic() + _BY_NAME_SECONDS
    return await until(lambda: change.name in coverage.namespaces, _REGISTERING_SECONDS)


def _not_covered(name: str) -> Answer:
    message = (
        f'cannot govern namespace "{name}" yet; try again, or give it the label {names.PARENT}'
    )
    return refuse(message, 503, "ServiceUnavailable")
