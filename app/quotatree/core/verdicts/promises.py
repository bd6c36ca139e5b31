"""What a change of a guarantee, or a move of one, does to the HRQs above it."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from quotatree.core.costs.charge import Amounts
from quotatree.core.ledger.budget import Budget
from quotatree.core.ledger.guarantees import Claim, Slot, claims_of, kept_under
from quotatree.core.ledger.totals import Ledger
from quotatree.core.quotas.quota import Limit, Quota

_NAMED = 3

Lineage = Callable[[str], list[str]]


def keeping_more_for(
    ledger: Ledger, quota: Quota, used: Amounts, unseen: Sequence[Quota]
) -> list[Budget]:
    """Return the HRQs that would keep more room once this one, with this use, is stored.

    `unseen` are HRQs that were admitted, and that the watch has not shown yet.
    """
    if not (own := claims_of(quota, used)):
        return []
    slots, tree, home = {claim.slot for claim in own}, ledger.tree, quota.id.namespace
    others = _all_claims(ledger, [q for q in unseen if q.id != quota.id], slots, but=quota)
    stored = ledger.budgets.get(quota.id)
    before = [*others, *(claims_of(stored.quota, stored.used) if stored else ())]
    # While a namespace above is moving, the guarantee may end up in either place.
    lineages: list[Lineage] = [tree.lineage]
    for name in tree.held.keys() & tree.possible_lineage(home).keys():
        lineages += [_moved(ledger, name, option.parent) for option in tree.options(name)]
    found = (
        budget
        for lineage in lineages
        for budget in _growing(ledger, lineage(home)[1:], before, lineage, others + own, lineage)
    )
    return list(dict.fromkeys(found))


def keeping_more_after_move(
    ledger: Ledger, name: str, parent: str, unseen: Sequence[Quota]
) -> list[Budget]:
    """Return the HRQs that would keep more room once a namespace has this parent."""
    tree = ledger.tree
    if not (ledger.guarantees.by_namespace or unseen):
        return []
    moving = set(tree.subtree(name))
    quotas = [*(budget.quota for budget in ledger.hrqs_in(moving)), *unseen]
    slots = {c.slot for q in quotas if q.id.namespace in moving for c in claims_of(q, {})}
    if not slots:
        return []
    claims, moved = _all_claims(ledger, unseen, slots), _moved(ledger, name, parent)
    settled = _growing(ledger, moved(name)[1:], claims, tree.lineage, claims, moved)
    unsettled = ledger.hrqs_in(tree.possible_lineage(parent).keys() - tree.lineage(parent))
    return [*settled, *(b for b in unsettled if any(slot in slots for slot, _ in _slots(b.quota)))]


def advice(ledger: Ledger, quota: Quota) -> Iterator[str]:
    """Warn where a guarantee will not hold, be it the quota's own or one under it."""
    home, own = quota.id.namespace, claims_of(quota, {})
    above = [budget.quota for budget in ledger.hrqs_in(ledger.tree.lineage(home)[1:])]
    slots = {claim.slot for claim in own} | {slot for slot, _ in _slots(quota)}
    promised = _promised(_all_claims(ledger, (), slots, but=quota) + own, ledger.tree.lineage)
    for other in (quota, *above):
        for slot, limit in _slots(other):
            if (total := promised.get((other.id.namespace, slot), 0)) > limit.hard - limit.raised:
                yield f"{overcommitted(other, limit, total)}; the limit holds, so some will not"
    for each in quota.guarantees:
        limiting = [q for q in above if any(limit.key == each.key for limit in q.limits)]
        if not quota.enforcing:
            yield f"the guarantee of {each.written} keeps nothing while this HRQ only warns"
        elif not limiting:
            yield f"the guarantee of {each.written} keeps nothing yet: no HRQ above limits that key"
        for other in limiting if quota.enforcing else ():
            if other.enforcing and other.selection != quota.selection:
                yield (
                    f"{other.label} limits {each.written} with another scope, so it keeps nothing "
                    "for this guarantee, and others could take that room"
                )


def newly_kept(ledger: Ledger, quota: Quota) -> Iterator[str]:
    """Name the guarantees that a new limit will keep room for. They needed no right on it."""
    stored, home = ledger.budgets.get(quota.id), quota.id.namespace
    known = {slot for slot, _ in _slots(stored.quota)} if stored else set()
    limits = {slot: limit for slot, limit in _slots(quota) if slot not in known}
    holders: dict[Slot, list[str]] = {}
    for claim in _all_claims(ledger, (), set(limits)):
        if home in ledger.tree.lineage(claim.namespace)[1:]:
            holders.setdefault(claim.slot, []).append(claim.namespace)
    for slot, names in holders.items():
        named = ", ".join(sorted(names)[:_NAMED]) + " and more" * (len(names) > _NAMED)
        yield f"part of {limits[slot].written} will be kept for the guarantees in {named}"


def overcommitted(quota: Quota, limit: Limit, promised: int) -> str:
    return (
        f"guarantees under {quota.label} add up to {limit.written}={limit.show(promised)}, "
        f"above its limit of {limit.show(limit.hard - limit.raised)}"
        + " without raises"
        * bool(limit.raised)
    )


def overcommitments(budget: Budget) -> list[str]:
    return [
        overcommitted(budget.quota, limit, promised)
        for limit in (budget.quota.limits if budget.kept else ())
        if (promised := budget.kept_of(limit.key).promised) > limit.hard - limit.raised
    ]


def _slots(quota: Quota) -> Iterator[tuple[Slot, Limit]]:
    return (((quota.selection, limit.key), limit) for limit in quota.limits)


def _all_claims(
    ledger: Ledger, unseen: Iterable[Quota], slots: set[Slot], but: Quota | None = None
) -> list[Claim]:
    budgets = ledger.hrqs_in(ledger.guarantees.by_namespace)
    found = [
        claim
        for budget in budgets
        if not (but and budget.quota.id == but.id)
        for claim in claims_of(budget.quota, budget.used)
    ]
    found += [claim for quota in unseen for claim in claims_of(quota, {})]
    return [claim for claim in found if claim.slot in slots]


def _moved(ledger: Ledger, name: str, parent: str | None) -> Lineage:
    def lineage(member: str) -> list[str]:
        found = ledger.tree.lineage(member)
        if name not in found:
            return found
        above = ledger.tree.lineage(parent) if parent else []
        return list(dict.fromkeys([*found[: found.index(name) + 1], *above]))

    return lineage


def _promised(claims: list[Claim], lineage: Lineage) -> dict[tuple[str, Slot], int]:
    return kept_under((claim._replace(used=0) for claim in claims), lineage)


def _growing(
    ledger: Ledger,
    ancestors: list[str],
    before: list[Claim],
    old_lineage: Lineage,
    after: list[Claim],
    new_lineage: Lineage,
) -> list[Budget]:
    """Room grows if more is kept now, or if more would be kept once nothing is in use."""
    counts = [
        (kept_under(before, old_lineage), kept_under(after, new_lineage)),
        (_promised(before, old_lineage), _promised(after, new_lineage)),
    ]
    grown = {at for old, new in counts for at, amount in new.items() if amount > old.get(at, 0)}
    return [
        budget
        for budget in ledger.hrqs_in(ancestors)
        if any((budget.quota.id.namespace, slot) in grown for slot, _ in _slots(budget.quota))
    ]
