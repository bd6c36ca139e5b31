"""`/validate/namespaces`: the guard on who may enter or leave a budget."""

import time
from dataclasses import dataclass, replace

from quotatree.admission import duplicates
from quotatree.admission.context import Context
from quotatree.admission.resourcequotas import unbounded_warning
from quotatree.admission.review import ALLOWED, Answer, MalformedError, Request, reading, refuse
from quotatree.cluster.access import Right, has_right
from quotatree.cluster.shapes import WHOLE, version_of
from quotatree.cluster.waiting import until
from quotatree.core import Json, keys, moves, names
from quotatree.core.holds import HOLD_SECONDS, Hold, Ref
from quotatree.core.ledger import Ledger
from quotatree.core.native import unbounded_keys
from quotatree.core.placement import Placement, is_namespace_name, is_selected
from quotatree.core.validation import quoted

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
    deselects: bool = False
    drops_governed: bool = False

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
        new = request.new(WHOLE)
        name, uid = new["metadata"]["name"], new["metadata"].get("uid", "")
        return _Change(name, uid, 0, Placement(), place(new), is_selected(new))
    old = request.old(WHOLE)
    identity = (old["metadata"]["name"], old["metadata"].get("uid", ""), version_of(old))
    if request.operation == "DELETE":
        return _Change(*identity, place(old), replace(place(old), terminating=True))
    new = request.new(WHOLE)
    return _Change(
        *identity,
        place(old),
        place(new),
        selected=is_selected(new),
        deselects=is_selected(old) and not is_selected(new),
        drops_governed=_is_governed(old) and not _is_governed(new),
    )


def _is_governed(namespace: Json) -> bool:
    return names.GOVERNED in (namespace["metadata"].get("labels") or {})


async def _delete(context: Context, request: Request, change: _Change) -> Answer:
    ledger = context.caches.ledger
    tree = ledger.tree
    # `kubectl delete namespace child parent` gets here before the watch shows the child going.
    await until(
        lambda: tree.held.keys().isdisjoint(tree.children(change.name)), duplicates.LANDING_SECONDS
    )
    context.require_deciding()
    if problem := moves.bad_deletion(tree, change.name):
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
            user = request.user_info
            missing = [r for r in needed if not await has_right(context.client, user, r)]
            if missing:
                reasons = "; ".join(f"{needed[right]} needs {right}" for right in missing)
                return refuse(
                    f"user {quoted(user.get('username'))} may not "
                    f'move namespace "{name}": {reasons}'
                )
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
        for budget in (budget for budget, members in joining.items() if name in members):
            allocations = (native.allocation for native in caches.natives.of(name))
            if missing_keys := unbounded_keys(budget.quota, allocations):
                verdict.warnings.append(
                    unbounded_warning(name, budget.quota.project or "", missing_keys)
                )
        if parent and not ledger.tree.options(parent):
            verdict.warnings.append(
                f'parent "{parent}" does not exist yet; its quotas will apply once it does'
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


def _rights_needed(ledger: Ledger, change: _Change) -> dict[Right, str]:
    """Return each right that a change needs, with what it is needed for."""
    name, old, new = change.name, change.old, change.new
    left = moves.budgets_left(ledger, name, old, new) if change.moves else []
    if change.drops_governed:
        left += ledger.budgets_in([name])
    if change.deselects:  # Its requests would no longer reach us.
        left += [budget for budget in ledger.reach(name) if budget.quota.project is None]
    rights = {Right("update", *b.quota.id): f"leaving {b.quota.label}" for b in left}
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
