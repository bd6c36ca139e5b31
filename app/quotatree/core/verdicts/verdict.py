"""Whether a write fits."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from quotatree.core.costs import keys, pools
from quotatree.core.costs.charge import Amounts, Charge
from quotatree.core.ledger.account import largest
from quotatree.core.ledger.books import Over
from quotatree.core.ledger.budget import Budget
from quotatree.core.ledger.guarantees import Headroom, headroom_in
from quotatree.core.ledger.holds import HOLD_SECONDS, Hold, Ref
from quotatree.core.ledger.room import Room, fits
from quotatree.core.ledger.vacancies import NO_VACANCY, Share, Vacancy
from quotatree.core.ledger.view import LedgerView
from quotatree.core.quotas.quota import Limit, Quota
from quotatree.core.text import first_few

_NAMED_CONTAINERS = 10


class Write(msgspec.Struct, frozen=True):
    """A create, or an update from `old`, that awaits a verdict."""

    ref: Ref
    uid: str
    new: Charge
    old: Charge | None = None
    after: int = 0
    owner: str = ""
    unspecified: Mapping[str, list[str]] = {}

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
        for limit in quota.limits_on(new.amounts):
            if (more := new.amounts[limit.key] - before.get(limit.key, 0)) > 0:
                yield limit, more


def owner_uid(owner: str) -> str:
    """The owner of a write or a hold is a kind, a namespace and a uid, with slashes between."""
    return owner.rpartition("/")[2]


def held_pods(
    ledger: LedgerView, namespace: str, owners: Container[str], but: str
) -> Iterator[tuple[Ref, Hold[Charge]]]:
    """Yield each pod that is admitted and not yet seen stored, with its latest hold.

    `owners` are the uids of those whose pods are wanted, and `but` names a pod to leave out.
    """
    for (kind, name), holds in ledger.account(namespace).holds.items():
        if kind == keys.PODS and name != but and owner_uid(holds[-1].owner) in owners:
            yield Ref(kind, namespace, name), holds[-1]


class Growth(NamedTuple):
    """One limit that a write would use more of, with its room before the write."""

    limit: Limit
    requested: int
    stored: Room  # If only stored objects use room.
    with_holds: Room

    @property
    def held(self) -> int:
        return self.with_holds.used - self.stored.used

    @property
    def total(self) -> int:
        return self.with_holds.used + self.requested

    @property
    def guaranteed(self) -> bool:
        """Whether the write is within a guarantee that the budget keeps."""
        return 0 < self.requested <= self.stored.own

    @property
    def kept_from_it(self) -> int:
        """What the guarantees of others keep from the write. Its own guarantee goes before them."""
        return 0 if self.requested <= self.with_holds.own else self.with_holds.kept

    @property
    def is_kept_for_it(self) -> bool:
        """Whether the write is within its workload's vacancy."""
        return 0 < self.requested <= self.with_holds.own_vacancy

    @property
    def kept_for_workloads(self) -> int:
        """What the vacancies of other workloads keep from the write."""
        goes_first = self.is_kept_for_it or self.requested <= self.with_holds.own
        return 0 if goes_first else self.with_holds.vacant

    @property
    def exceeds(self) -> bool:
        return not fits(self.with_holds, self.requested)

    @property
    def exceeds_without_holds(self) -> bool:
        return self.requested > 0 and not fits(self.stored, self.requested)


def growth_of(limit: Limit, requested: int, used: int, held: int = 0) -> Growth:
    """The three amounts add up to the total after the write."""
    stored = Room(limit.hard, used, 0, 0, 0, limit.surge)
    with_holds = Room(limit.hard, used + held, 0, 0, 0, limit.surge) if held else stored
    return Growth(limit, requested, stored, with_holds)


def _beside_vacancies(growth: Growth, budget: Budget, own: Vacancy) -> Growth:
    def beside(room: Room, totals: Amounts, share: Share) -> Room:
        others = max(0, totals.get(key, 0) - share.in_all)
        return room._replace(vacant=others, own_vacancy=share.for_the_next_pod)

    quota, key = budget.quota, growth.limit.key
    return growth._replace(
        stored=beside(growth.stored, budget.vacant, own.share(quota, key)),
        with_holds=beside(
            growth.with_holds, budget.unfilled, own.share(quota, key, with_holds=True)
        ),
    )


def _beside_guarantees(
    growth: Growth, budget: Budget, headroom: Headroom, vacancy: Vacancy
) -> Growth:
    key, stored, with_holds = growth.limit.key, growth.stored, growth.with_holds
    kept, (own, own_with_holds) = budget.kept_of(key), headroom
    if vacancy.pods:  # It counts as use of the guarantee, but not for its own workload.
        own += vacancy.share(budget.quota, key).in_all
        own_with_holds += vacancy.share(budget.quota, key, with_holds=True).in_all
    # A stored object of this name makes the write add less, or more, than it asks for.
    replaced = budget.used.get(key, 0) - stored.used
    # That object may have been deleted unseen, and its room may now be kept for others. And a
    # hold from an earlier try may be older than the guarantees. So neither earns the write room.
    return growth._replace(
        stored=stored._replace(
            kept=kept.stored - max(0, headroom.stored), own=max(0, max(0, own) + replaced)
        ),
        with_holds=with_holds._replace(
            kept=kept.with_holds - max(0, headroom.with_holds),
            own=max(0, own_with_holds + min(0, replaced)),
        ),
    )


def _beside_loans(growth: Growth, lent: int) -> Growth:
    return growth._replace(
        stored=growth.stored._replace(lent=lent), with_holds=growth.with_holds._replace(lent=lent)
    )


class Breach(NamedTuple):
    """Why one budget cannot take a write."""

    budget: Budget
    final: bool  # False if only holds are in the way, so that asking again may help.
    growths: Sequence[Growth] = ()
    unspecified: Mapping[str, list[str]] = {}  # As in `Write`, if the quota limits any of it.
    hint: str = ""

    @property
    def limits(self) -> Sequence[Limit]:
        """Those that the write is refused for."""
        if self.unspecified:
            return self.budget.quota.limits_on(self.unspecified)
        return [growth.limit for growth in self.told]

    @property
    def told(self) -> Sequence[Growth]:
        """The growths as a message gives them. A final refusal rests on stored objects alone."""
        if not self.final:
            return self.growths
        decisive = (growth for growth in self.growths if growth.exceeds_without_holds)
        return [each._replace(with_holds=each.stored) for each in decisive]


class Borrowed(NamedTuple):
    """The part of a write that fits only as a loan."""

    budget: Budget
    key: str
    amount: int
    borrower: str  # The uid of its Deployment.
    size: int  # That of the Deployment with this write, but without its loans.


@dataclass(slots=True)
class Verdict:
    over: Over = field(default_factory=dict)  # The budgets over the write's namespace.
    vacancy: Vacancy = NO_VACANCY  # That of the write's workload.
    pods: int = 1  # A whole Job's pods are judged together.
    breaches: list[Breach] = field(default_factory=list)
    fitting: list[tuple[Budget, Growth]] = field(default_factory=list)
    loans: list[Borrowed] = field(default_factory=list)
    _headroom: dict[str, dict[Budget, Headroom]] = field(default_factory=dict)  # By key.

    @property
    def refusals(self) -> list[Breach]:
        return [b for b in self.breaches if b.final and b.budget.quota.enforcing]

    @property
    def obstacles(self) -> list[Breach]:
        """The breaches that keep the write out for now, or for good."""
        return [breach for breach in self.breaches if breach.budget.quota.enforcing]

    def weigh(
        self, ledger: LedgerView, budget: Budget, growths: Iterable[Growth], *, certain: bool
    ) -> None:
        """A budget that is not `certain` applies only if a held move lands."""
        exceeded = []
        for growth in growths:
            if budget.vacant or budget.unfilled:
                growth = _beside_vacancies(growth, budget, self.vacancy)
            if budget.kept and growth.limit.key in budget.kept:
                headroom = self._headroom_in(growth.limit.key).get(budget, Headroom())
                growth = _beside_guarantees(growth, budget, headroom, self.vacancy)
            exceeds = growth.exceeds
            if exceeds and growth.limit.surge:
                growth = _beside_loans(growth, ledger.lent(budget, growth.limit.key))
                exceeds = growth.exceeds
            if exceeds:
                exceeded.append(growth)
            else:
                self.fitting.append((budget, growth))
        if exceeded:
            final = certain and any(growth.exceeds_without_holds for growth in exceeded)
            self.breaches.append(Breach(budget, final, exceeded))

    def _headroom_in(self, key: str) -> dict[Budget, Headroom]:
        if key not in self._headroom:
            certain = (budget for budget, is_certain in self.over.items() if is_certain)
            self._headroom[key] = headroom_in(certain, key)
        return self._headroom[key]


def judge(
    ledger: LedgerView, write: Write, vacancy: Vacancy = NO_VACANCY, *, skip_roomy: bool = False
) -> Verdict:
    """Check a write against every budget over its namespace. This changes nothing.

    With `skip_roomy`, `fitting` leaves out the roomy budgets, which saves most of the work.
    """
    verdict = Verdict(ledger.budgets_over(write.ref.namespace), vacancy)
    for budget, certain in verdict.over.items():
        quota = budget.quota
        if not quota.covers(write.new.traits):
            continue
        if must_specify(quota, write.unspecified):
            verdict.breaches.append(Breach(budget, certain, unspecified=write.unspecified))
        elif not (skip_roomy and _is_roomy(budget, write.new)):
            growths = growths_under(ledger, quota, write, budget.used, budget.held)
            verdict.weigh(ledger, budget, growths, certain=certain)
    for index, breach in enumerate(verdict.breaches):
        if (pool := breach.budget.quota.pool) and write.ref.kind == keys.PODS:
            hint = pools.way_out(pools.wishes_in(write.new.traits.facts), pool)
            verdict.breaches[index] = breach._replace(hint=hint)
    return verdict


def _is_roomy(budget: Budget, cost: Charge) -> bool:
    """Whether a budget is too far from its limits to refuse a write, delay it or warn of it.

    All kept room counts against the write. So do the holds and the write twice, since a sender
    in doubt may take half of the room.
    """
    amounts = cost.amounts
    for limit in budget.quota.limits_on(amounts):
        key = limit.key
        most = budget.used.get(key, 0) + 2 * (budget.held.get(key, 0) + amounts[key])
        if budget.kept and (kept := budget.kept.get(key)):
            most += max(kept.stored, kept.with_holds)
        if budget.vacant or budget.unfilled:
            most += max(budget.vacant.get(key, 0), budget.unfilled.get(key, 0))
        if is_nearly_full(most, limit):
            return False
    return True


def is_nearly_full(total: int, limit: Limit) -> bool:
    return total * 10 > limit.hard * 9


def growths_under(
    ledger: LedgerView, quota: Quota, write: Write, used: Mapping[str, int], held: Mapping[str, int]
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
        yield growth_of(limit, requested, without_holds - requested, with_holds - without_holds)


def must_specify(quota: Quota, unspecified: Mapping[str, list[str]]) -> str | None:
    if quota.keys.isdisjoint(unspecified):
        return None
    missing = []
    for limit in quota.limits_on(unspecified):
        if containers := sorted(unspecified.get(limit.key, ())):
            missing.append(f"{limit.written} for: {first_few(containers, _NAMED_CONTAINERS, ',')}")
    return f"must specify {'; '.join(missing)}" if missing else None
