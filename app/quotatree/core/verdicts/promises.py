"""What a change of a guarantee, or a move of one, does to the HRQs above it."""

from collections.abc import Iterable, Iterator, Sequence

from quotatree.core.costs import keys
from quotatree.core.costs.charge import Amounts
from quotatree.core.ledger.budget import Budget
from quotatree.core.ledger.guarantees import Slot, out_of_reach
from quotatree.core.ledger.outlook import Outlook
from quotatree.core.ledger.view import LedgerView
from quotatree.core.quotas.quota import Limit, Quota
from quotatree.core.text import first_few

_NAMED = 3
# Every object of a kind uses these keys, so a guarantee is whole only with all that are limited.
_ALWAYS_USED = {
    keys.PODS: (
        *("pods", "count/pods"),
        *("requests.cpu", "requests.memory", "limits.cpu", "limits.memory"),
    ),
    keys.VOLUME_CLAIMS: (keys.canonical(keys.VOLUME_CLAIMS), "requests.storage"),
}


def _outlook(ledger: LedgerView, unseen: Iterable[Quota]) -> Outlook:
    outlook = Outlook(ledger)
    for quota in unseen:
        outlook.add(quota)
    return outlook


def keeping_more_for(
    ledger: LedgerView, quota: Quota, used: Amounts, unseen: Sequence[Quota]
) -> list[Budget]:
    """Return the HRQs that would keep more room once this one, with this use, is stored.

    `unseen` are HRQs that were admitted, and that the watch has not shown yet.
    """
    if not (quota.guarantees and quota.enforcing):
        return []
    tree, home = ledger.tree, quota.id.namespace
    # While a namespace above is moving, the guarantee may end up in either place.
    moving = (name for name in tree.possible_lineage(home) if name in tree.held)
    moves = [(name, option.parent) for name in moving for option in tree.options(name)]
    found: list[Budget] = []
    for move in [None, *moves]:
        outlook = _outlook(ledger, (other for other in unseen if other.id != quota.id))
        if move:
            outlook.move(*move)
        before = dict(outlook.more_below)
        outlook.replace(quota, used)
        found += outlook.keeping_more(home, before)
    return list(dict.fromkeys(found))


def keeping_more_after_move(
    ledger: LedgerView, name: str, parent: str, unseen: Sequence[Quota]
) -> list[Budget]:
    """Return the HRQs that would keep more room once a namespace has this parent."""
    tree, moving = ledger.tree, set(ledger.tree.subtree(name))
    quotas = [budget.quota for budget in ledger.hrqs_in(moving)]
    quotas += (quota for quota in unseen if quota.id.namespace in moving)
    slots = {(q.selection, each.key) for q in quotas if q.enforcing for each in q.guarantees}
    if not slots:
        return []
    outlook = _outlook(ledger, unseen)
    before = dict(outlook.more_below)
    outlook.move(name, parent)
    unsettled = ledger.possible_budgets_in(
        tree.possible_lineage(parent).keys() - tree.lineage(parent)
    )
    may_keep = (b for b in unsettled if not slots.isdisjoint(_limits_by_slot(b.quota)))
    return [*outlook.keeping_more(name, before), *may_keep]


def advice(ledger: LedgerView, quota: Quota) -> Iterator[str]:
    """Warn where a guarantee will not hold, be it the quota's own or one under it."""
    above = ledger.budgets_in(ledger.tree.lineage(quota.id.namespace)[1:])
    outlook = Outlook(ledger)
    outlook.replace(quota, {})
    guaranteed = {each.key: None for each in quota.guarantees}
    limits = [(quota, limit) for limit in quota.limits_on(outlook.keys_below(quota))]
    for budget in above:
        limits += (
            (budget.quota, x) for x in budget.quota.limits_on(guaranteed | (budget.kept or {}))
        )
    for other, limit in limits:
        promised = outlook.below((other.id.namespace, (other.selection, limit.key))).promised
        if promised > limit.hard - limit.raised:
            said = overcommitted(other, limit, promised)
            yield f"{said}; the limit still applies, so not all of them can be met"
    for each in quota.guarantees:
        yield from _unkept(
            quota, each, [b.quota for b in above if b.quota.limits_on({each.key: 0})]
        )
    yield from lacking_keys(ledger, quota)
    yield from above_child_caps(ledger, quota)


def above_child_caps(ledger: LedgerView, quota: Quota) -> Iterator[str]:
    """Name each of a quota's guarantees that is more than a child cap lets its subtree use."""
    for budget in ledger.budgets_in(ledger.tree.lineage(quota.id.namespace)):
        if quota.guarantees and quota.enforcing and budget.quota.is_child_cap:
            yield from above_a_child_cap(quota, budget.quota)


def above_a_child_cap(quota: Quota, cap: Quota) -> Iterator[str]:
    beyond = out_of_reach(quota, [cap])
    for each in quota.guarantees:
        if each.key in beyond:
            usable = each.show(each.hard - beyond[each.key])
            yield (
                f"the guarantee of {each.written}={each.show(each.hard)} in {quota.label} is above "
                f"the limit of {cap.label}, so only {usable} is kept"
            )


def _unkept(quota: Quota, guarantee: Limit, limiting: list[Quota]) -> Iterator[str]:
    if not quota.enforcing:
        yield f"the guarantee of {guarantee.written} keeps nothing while this HRQ only warns"
        return
    if not limiting:
        why = "no HRQ above limits that key"
        yield f"the guarantee of {guarantee.written} keeps nothing yet: {why}"
    for other in limiting:
        if other.enforcing and other.selection != quota.selection:
            yield (
                f"{other.label} limits {guarantee.written} with another scope, so it keeps nothing "
                "for this guarantee, and others could take that room"
            )


def lacking_keys(ledger: LedgerView, quota: Quota) -> Iterator[str]:
    """Name the limited keys that a guarantee's objects also need, and that it does not keep."""
    if not (quota.guarantees and quota.enforcing):
        return
    home, kinds = quota.id.namespace, {kind for each in quota.guarantees for kind in each.kinds}
    beside = (b.quota for b in ledger.hrqs_in([home]) if b.quota.id != quota.id)
    alike = (q for q in beside if q.enforcing and q.selection == quota.selection)
    guaranteed = {each.key for q in (quota, *alike) for each in q.guarantees}
    lacking = {key: None for k in kinds for key in _ALWAYS_USED.get(k, ()) if key not in guaranteed}
    for budget in ledger.budgets_in(ledger.tree.lineage(home)[1:]):
        other = budget.quota
        named = ", ".join(limit.written for limit in other.limits_on(lacking))
        if named and other.enforcing and other.selection == quota.selection:
            yield (
                f"{other.label} also limits {named}, which others could use up: add {named} "
                "to spec.guaranteed, or the guarantee may not be usable"
            )


def newly_kept(ledger: LedgerView, quota: Quota) -> Iterator[str]:
    """Name the guarantees that a new limit will keep room for. They needed no right on it."""
    stored = ledger.budgets.get(quota.id)
    known = _limits_by_slot(stored.quota) if stored else {}
    limits = {slot: x for slot, x in _limits_by_slot(quota).items() if slot not in known}
    holders: dict[Slot, list[str]] = {}
    for name in ledger.tree.subtree(quota.id.namespace)[1:] if limits else ():
        for slot in ledger.guarantees_in(name):
            if slot in limits:
                holders.setdefault(slot, []).append(name)
    for slot, names in holders.items():
        named = first_few(sorted(names), _NAMED, counted=False)
        yield f"part of {limits[slot].written} will be kept for the guarantees in {named}"


def overcommitted(quota: Quota, limit: Limit, promised: int) -> str:
    said = (
        f"guarantees under {quota.label} add up to {limit.written}={limit.show(promised)}, "
        f"above its limit of {limit.show(limit.hard - limit.raised)}"
    )
    return f"{said} without raises" if limit.raised else said


def overcommitments(budget: Budget) -> list[str]:
    return [
        overcommitted(budget.quota, limit, promised)
        for limit in budget.quota.limits_on(budget.kept or {})
        if (promised := budget.kept_of(limit.key).promised) > limit.hard - limit.raised
    ]


def _limits_by_slot(quota: Quota) -> dict[Slot, Limit]:
    return {(quota.selection, limit.key): limit for limit in quota.limits}
