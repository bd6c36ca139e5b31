"""Whether a write fits."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from quotatree.core.costs.charge import Charge
from quotatree.core.ledger.account import largest
from quotatree.core.ledger.budget import Budget
from quotatree.core.ledger.holds import HOLD_SECONDS, Hold, Ref
from quotatree.core.ledger.totals import Ledger
from quotatree.core.quotas.quota import Limit, Quota

_NAMED_CONTAINERS = 10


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

    def requested(self, quota: Quota) -> Iterator[tuple[Limit, int]]:
        """Yield each limit of a quota that this uses more of, with how much more."""
        old, new = self.old, self.new
        rescoped = old and quota.is_project and old.traits != new.traits
        before = old.amounts if old and quota.covers(old.traits) and not rescoped else {}
        for limit in quota.limits:
            if (more := new.amounts.get(limit.key, 0) - before.get(limit.key, 0)) > 0:
                yield limit, more


class Growth(NamedTuple):
    """One limit that a write would use more of. The three amounts add up to the total after it."""

    limit: Limit
    requested: int
    used: int  # By stored objects.
    held: int = 0

    @property
    def total(self) -> int:
        return self.used + self.held + self.requested

    @property
    def exceeds(self) -> bool:
        return self.total > self.limit.hard

    @property
    def exceeds_without_holds(self) -> bool:
        return self.requested > 0 and self.used + self.requested > self.limit.hard


class Breach(NamedTuple):
    """Why one budget cannot take a write."""

    budget: Budget
    final: bool  # False if only holds are in the way, so that asking again may help.
    growths: Sequence[Growth] = ()
    unspecified: str = ""


@dataclass(slots=True)
class Verdict:
    breaches: list[Breach] = field(default_factory=list)
    fitting: list[tuple[Budget, Growth]] = field(default_factory=list)

    @property
    def refusals(self) -> list[Breach]:
        return [b for b in self.breaches if b.final and b.budget.quota.enforcing]

    @property
    def obstacles(self) -> list[Breach]:
        """The breaches that keep the write out for now, or for good."""
        return [breach for breach in self.breaches if breach.budget.quota.enforcing]

    def weigh(self, budget: Budget, growths: Iterable[Growth], *, certain: bool = True) -> None:
        """A budget that is not `certain` applies only if a held move lands."""
        exceeded = []
        for growth in growths:
            if growth.exceeds:
                exceeded.append(growth)
            else:
                self.fitting.append((budget, growth))
        if exceeded:
            final = [g._replace(held=0) for g in exceeded if certain and g.exceeds_without_holds]
            self.breaches.append(Breach(budget, bool(final), final or exceeded))


def judge(ledger: Ledger, write: Write) -> Verdict:
    """Check a write against every budget over its namespace. This changes nothing."""
    verdict = Verdict()
    for budget, certain in ledger.budgets_over(write.ref.namespace).items():
        quota = budget.quota
        if not quota.covers(write.new.traits):
            continue
        if missing := must_specify(quota, write.unspecified):
            verdict.breaches.append(Breach(budget, certain, unspecified=missing))
        else:
            growths = growths_under(ledger, quota, write, budget.used, budget.held)
            verdict.weigh(budget, growths, certain=certain)
    return verdict


def growths_under(
    ledger: Ledger, quota: Quota, write: Write, used: Mapping[str, int], held: Mapping[str, int]
) -> Iterator[Growth]:
    """Yield the limits that a write grows, given totals that may already include its object."""
    entry = ledger.account(write.ref.namespace).entry(write.ref.kind, write.ref.name)
    holds = ledger.holds_on(write.ref)
    observed = largest(quota, entry, ()) if entry else {}
    counted = largest(quota, entry, holds) if holds else observed
    for limit, requested in write.requested(quota):
        key = limit.key
        wanted, stored = write.new.amounts[key], used.get(key, 0)
        without_holds = stored + max(0, wanted - observed.get(key, 0))
        with_holds = stored + held.get(key, 0) + max(0, wanted - counted.get(key, 0))
        yield Growth(limit, requested, without_holds - requested, with_holds - without_holds)


def must_specify(quota: Quota, unspecified: Mapping[str, list[str]]) -> str | None:
    if not unspecified:
        return None
    missing = []
    for limit in quota.limits:
        if containers := sorted(unspecified.get(limit.key, ())):
            unnamed = len(containers) - _NAMED_CONTAINERS
            rest = f" and {unnamed} more" if unnamed > 0 else ""
            missing.append(f"{limit.written} for: {','.join(containers[:_NAMED_CONTAINERS])}{rest}")
    return f"must specify {'; '.join(missing)}" if missing else None
