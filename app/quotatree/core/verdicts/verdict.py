"""Whether a write fits, and the words for why it does not."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import nlargest
from typing import NamedTuple

from quotatree.core.costs.charge import Charge
from quotatree.core.ledger.account import Budget, largest
from quotatree.core.ledger.holds import HOLD_SECONDS, Hold, Ref
from quotatree.core.ledger.totals import Ledger
from quotatree.core.quotas.quota import Limit, Quota

_NAMED_ALLOCATIONS = 3


@dataclass(frozen=True, slots=True)
class Write:
    """A create, or an update from `old`, that awaits a verdict."""

    ref: Ref
    uid: str
    new: Charge
    old: Charge | None = None
    after: int = 0
    owner: str = ""
    unspecified: Mapping[str, list[str]] = field(default_factory=dict)

    def grows(self) -> bool:
        old = self.old
        if old is None or old.traits != self.new.traits:
            return True
        return any(amount > old.amounts.get(key, 0) for key, amount in self.new.amounts.items())

    def hold(self, now: float) -> Hold[Charge]:
        return Hold(self.new, self.uid, self.after, now + HOLD_SECONDS, self.owner)


class Growth(NamedTuple):
    """One limit that a write would use more of. `used + requested` is the total afterwards."""

    limit: Limit
    requested: int
    used: int
    held: int  # The part of `used` that is only held.

    @property
    def exceeds(self) -> bool:
        return self.used + self.requested > self.limit.hard


class Breach(NamedTuple):
    budget: Budget
    message: str
    summary: str  # Short enough for a warning.


@dataclass(slots=True)
class Verdict:
    breaches: list[Breach] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def refusal(self) -> str | None:
        enforced = [breach.message for breach in self.breaches if breach.budget.quota.enforcing]
        return "; ".join(enforced) or None

    def add(self, breach: Breach) -> None:
        self.breaches.append(breach)
        if not breach.budget.quota.enforcing:
            label = breach.budget.quota.label
            self.warnings.append(f"{label} only warns, but would refuse this: {breach.summary}")

    def weigh(self, ledger: Ledger, budget: Budget, growths: list[Growth]) -> None:
        """Add a breach if any limit is exceeded, or else a warning for each one past 90%."""
        if exceeded := [growth for growth in growths if growth.exceeds]:
            self.add(_exceeded(ledger, budget, exceeded))
            return
        for limit, requested, used, _ in growths:
            if (total := used + requested) * 10 > limit.hard * 9:
                self.warnings.append(
                    f"{budget.quota.label} is at {total * 100 // limit.hard}% of {limit.written} "
                    f"({limit.show(total)} of {limit.show(limit.hard)})"
                )


def judge(ledger: Ledger, write: Write) -> Verdict:
    """Check a write against every budget over its namespace. This changes nothing."""
    verdict = Verdict()
    for budget in ledger.budgets_over(write.ref.namespace):
        quota = budget.quota
        if not quota.covers(write.new.traits):
            continue
        if missing := must_specify(quota, write.unspecified):
            verdict.add(Breach(budget, f"failed {quota.title}, {missing}", missing))
        else:
            growths = growths_under(ledger, quota, write, budget.used, budget.held)
            verdict.weigh(ledger, budget, list(growths))
    return verdict


def growths_under(
    ledger: Ledger, quota: Quota, write: Write, used: Mapping[str, int], held: Mapping[str, int]
) -> Iterator[Growth]:
    """Yield the limits that a write grows, given totals that may already include its object."""
    old = write.old
    rescoped = old and quota.is_project and old.traits != write.new.traits
    before = old.amounts if old and quota.covers(old.traits) and not rescoped else {}
    entry = ledger.account(write.ref.namespace).entry(write.ref.kind, write.ref.name)
    holds = ledger.holds_on(write.ref)
    counted = largest(quota, entry, holds) if entry or holds else {}
    for limit in quota.limits:
        key = limit.key
        wanted = write.new.amounts.get(key, 0)
        requested = wanted - before.get(key, 0)
        if requested > 0:
            observed = used.get(key, 0)
            after = observed + held.get(key, 0) + max(0, wanted - counted.get(key, 0))
            yield Growth(limit, requested, after - requested, max(0, after - requested - observed))


def must_specify(quota: Quota, unspecified: Mapping[str, list[str]]) -> str | None:
    if not unspecified:
        return None
    missing = [
        f"{limit.written} for: {','.join(sorted(unspecified[limit.key]))}"
        for limit in quota.limits
        if limit.key in unspecified
    ]
    return f"must specify {'; '.join(missing)}" if missing else None


def figures(growths: Sequence[Growth], used_as: str = "used") -> str:
    """Write the amounts as Kubernetes does: `requested: cpu=1, used: cpu=2, limited: cpu=2`."""
    return (
        f"requested: {_listed(growths, [growth.requested for growth in growths])}, "
        f"{used_as}: {_listed(growths, [growth.used for growth in growths])}, "
        f"limited: {_listed(growths, [growth.limit.hard for growth in growths])}"
    )


def held_note(growths: Sequence[Growth]) -> str:
    held = [growth for growth in growths if growth.held]
    if not held:
        return ""
    return (
        f" (of that, {_listed(held, [growth.held for growth in held])} is held for admitted "
        f"requests not yet seen stored; a hold whose request failed ends after {HOLD_SECONDS:.0f}s)"
    )


def _listed(growths: Sequence[Growth], amounts: list[int]) -> str:
    pairs = zip(growths, amounts, strict=True)
    return ",".join(f"{growth.limit.written}={growth.limit.show(n)}" for growth, n in pairs)


def _exceeded(ledger: Ledger, budget: Budget, growths: list[Growth]) -> Breach:
    quota = budget.quota
    summary = figures(growths, "used" if not quota.is_project else "allocated")
    message = f"exceeded {quota.title}, {summary}{held_note(growths)}"
    if quota.is_project:
        allocated = {name: ledger.account(name).committed(quota) for name in budget.members}
        for limit, *_ in growths:
            shares = ((amounts.get(limit.key, 0), name) for name, amounts in allocated.items())
            top = [
                f"{name}={limit.show(n)}" for n, name in nlargest(_NAMED_ALLOCATIONS, shares) if n
            ]
            if top:
                message += f"; largest allocations of {limit.written}: {', '.join(top)}"
        message += (
            "; to make room, lower another namespace's ResourceQuota or raise the project's cap"
        )
    return Breach(budget, message, summary)
