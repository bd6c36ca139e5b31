"""The words of refusals, delays and warnings."""

import json
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from heapq import nlargest
from itertools import takewhile

from quotatree.core import names
from quotatree.core.ledger.budget import Guarantee
from quotatree.core.ledger.guarantees import Slot
from quotatree.core.ledger.holds import HOLD_SECONDS, Ref
from quotatree.core.ledger.view import LedgerView
from quotatree.core.quotas.quota import Quota, QuotaId
from quotatree.core.text import first_few
from quotatree.core.verdicts.verdict import Breach, Growth, Verdict, is_nearly_full, must_specify

# A message names only this many, so that it stays short enough to read.
_NAMED_QUOTAS, _NAMED_KEYS, _NAMED_ALLOCATIONS, _NAMED_WORKLOADS = 6, 10, 3, 3

STATE_IT = "add that to the resources of each container named"


def explanation(
    ledger: LedgerView, ref: Ref, breaches: Sequence[Breach], readable: Container[QuotaId] = ()
) -> str:
    """Say why a write does not fit, beginning with the nearest quota.

    Other namespaces are named only for the quotas that are `readable` by the caller.
    """
    named = breaches[:_NAMED_QUOTAS]
    parts = [
        part
        for breach in named
        for part in (_sentence(ledger, breach, readable), never_fits(breach.growths), breach.hint)
        if part
    ]
    if unnamed := len(breaches) - len(named):
        parts.append(f"and {unnamed} more quota(s) further up")
    if kept_for := _workloads_kept_for(ledger, ref.namespace, named):
        parts.append(f"in this namespace, room is kept for {kept_for}")
    contacts = dict.fromkeys(breach.budget.quota.contact for breach in named)
    parts += (f"contact: {contact}" for contact in contacts if contact)
    if full := next((breach for breach in breaches if breach.growths), None):
        parts.append(in_kubernetes_words(ref, full.budget.quota))
    return "; ".join(parts)


def _workloads_kept_for(ledger: LedgerView, namespace: str, breaches: Sequence[Breach]) -> str:
    """Only those of the caller's own namespace are named."""
    limits = [
        (breach.budget.quota, growth.limit.key)
        for breach in breaches
        for growth in breach.told
        if growth.kept_for_workloads
    ]
    titles = sorted(
        vacancy.title
        for vacancy in (ledger.account(namespace).vacancies.values() if limits else ())
        if any(vacancy.share(quota, key).in_all for quota, key in limits)
    )
    return first_few(titles, _NAMED_WORKLOADS)


def in_kubernetes_words(ref: Ref, quota: Quota) -> str:
    """Workflow engines queue a step, instead of failing it, only if they find these words."""
    return f"{ref.kind} {json.dumps(ref.name)} is forbidden: exceeded quota: {quota.origin.name}"


def reason(breach: Breach) -> str:
    """Say why, for an Event, a log or the waiting list. Those cut a long reason short."""
    return "; ".join(filter(None, (never_fits(breach.growths), summary(breach), breach.hint)))


def summary(breach: Breach) -> str:
    """Say it briefly enough for a warning."""
    used_as = "allocated" if breach.budget.quota.is_project else "used"
    if missing := must_specify(breach.budget.quota, breach.unspecified):
        return f"{missing}; {STATE_IT}"
    said = figures(breach.told, used_as)
    if kept := [growth for growth in breach.told if growth.kept_from_it]:
        said += f" ({_listed(kept, lambda growth: growth.kept_from_it)} is kept for others)"
    if vacant := [growth for growth in breach.told if growth.kept_for_workloads]:
        listed = _listed(vacant, lambda growth: growth.kept_for_workloads)
        said += f" ({listed} is kept for a workload's next pods)"
    return said


def amounts(breach: Breach) -> list[dict[str, str]]:
    """Give the figures of `summary` key by key, for a program to read."""
    return [
        {
            "key": limit.written,
            "requested": limit.show(requested),
            "used": limit.show(room.used),
            "limited": limit.show(limit.hard),
        }
        for limit, requested, _, room in breach.told[:_NAMED_KEYS]
    ]


def never_fits(growths: Sequence[Growth]) -> str:
    """Say so if a write asks for more than a whole limit, since waiting will not help then."""
    too_large = [g for g in growths if g.requested > g.limit.hard]
    if not too_large:
        return ""
    limits = _listed(too_large, lambda growth: growth.limit.hard)
    return f"it can never fit, since it asks for more than the whole limit of {limits}"


def never_fits_beside_guarantees(ledger: LedgerView, namespace: str, breach: Breach) -> str:
    """Say so if a write would not fit even in an empty tree, since so much is guaranteed."""
    budget = breach.budget
    if not budget.kept or never_fits(breach.growths):
        return ""
    below = list(
        takewhile(lambda name: name != budget.quota.id.namespace, ledger.tree.lineage(namespace))
    )
    for limit, requested, _, _ in breach.told:
        slot = budget.quota.selection, limit.key
        # The guarantee that is furthest up includes those below it.
        own = max((each.unused.promised for each in _guarantees(ledger, below, slot)), default=0)
        to_others = budget.kept_of(limit.key).promised - own
        most = max(own, limit.hard - to_others)
        # A guarantee that is above a child cap keeps less than it promises.
        if requested > most and not any(
            each.out_of_reach for each in _guarantees(ledger, budget.members, slot)
        ):
            return (
                f"waiting will not help, since {limit.written}={limit.show(to_others)} is "
                "guaranteed to others, and this namespace can have at most "
                f"{limit.written}={limit.show(most)}"
            )
    return ""


def _guarantees(ledger: LedgerView, namespaces: Iterable[str], slot: Slot) -> Iterator[Guarantee]:
    return (found for name in namespaces if (found := ledger.guarantees_in(name).get(slot)))


def may_have_surge(quota: Quota) -> bool:
    return quota.origin.kind == names.HRQS


def way_out_of_a_stall(*, surge_helps: bool) -> str:
    way_out = "increase its maxUnavailable"
    return f"{way_out}, or ask for spec.surge on that HRQ" if surge_helps else way_out


def warnings(ref: Ref, verdict: Verdict) -> Iterator[str]:
    """Tell of the warn-only quotas that an admitted write breaches, and of limits past 90%."""
    for breach in verdict.breaches:
        # kubectl drops a warning whose text it has printed before.
        yield (
            f"{ref.kind} {json.dumps(ref.name)}: {breach.budget.quota.label} only warns, "
            f"but would refuse this: {summary(breach)}"
        )
    for budget, growth in verdict.fitting:
        limit, total = growth.limit, growth.total
        if is_nearly_full(total, limit) and not any(b.budget is budget for b in verdict.breaches):
            yield (
                f"{budget.quota.label} is at {total * 100 // limit.hard}% of {limit.written} "
                f"({limit.brief(total)} of {limit.brief(limit.hard)})"
            )


def figures(growths: Sequence[Growth], used_as: str = "used") -> str:
    """Write the amounts as Kubernetes does: `requested: cpu=1, used: cpu=2, limited: cpu=2`."""
    return (
        f"requested: {_listed(growths, lambda growth: growth.requested)}, "
        f"{used_as}: {_listed(growths, lambda growth: growth.with_holds.used)}, "
        f"limited: {_listed(growths, lambda growth: growth.limit.hard)}"
    )


def _listed(growths: Sequence[Growth], amount: Callable[[Growth], int]) -> str:
    return ",".join(f"{g.limit.written}={g.limit.show(amount(g))}" for g in growths[:_NAMED_KEYS])


def _sentence(ledger: LedgerView, breach: Breach, readable: Container[QuotaId]) -> str:
    quota = breach.budget.quota
    if breach.unspecified:
        return f"failed {quota.title}, {summary(breach)}"
    message = f"exceeded {quota.title}, {summary(breach)}"
    if held := [growth for growth in breach.told if growth.held]:
        return (
            f"{message} (of that, {_listed(held, lambda growth: growth.held)} is set aside for "
            "admitted requests not yet seen stored; try again, since that ends within "
            f"{HOLD_SECONDS:.0f}s)"
        )
    if not quota.is_project:
        return message
    if quota.id in readable:
        message += "".join(_largest_allocations(ledger, breach))
    way_out = "to make room, lower another namespace's ResourceQuota or raise the project's cap"
    return f"{message}; {way_out}"


def _largest_allocations(ledger: LedgerView, breach: Breach) -> Iterator[str]:
    budget = breach.budget
    allocated = {name: ledger.account(name).used(budget.quota) for name in budget.members}
    for growth in breach.told[:_NAMED_KEYS]:
        limit = growth.limit
        shares = ((amounts.get(limit.key, 0), name) for name, amounts in allocated.items())
        top = [f"{name}={limit.show(n)}" for n, name in nlargest(_NAMED_ALLOCATIONS, shares) if n]
        if top:
            yield f"; largest allocations of {limit.written}: {', '.join(top)}"
