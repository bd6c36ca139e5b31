"""A quota with its running totals."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

import msgspec

from quotatree.core.costs.charge import Amounts, add
from quotatree.core.ledger.vacancies import Vacancy
from quotatree.core.quotas.quota import Quota


class BrokenTotalError(Exception):
    """A running total cannot be right. The fault is ours, and the ledger must be recounted."""


class Kept(msgspec.Struct, frozen=True):
    """An amount of guaranteed room that is not in use, by three ways to count use."""

    stored: int = 0  # Only stored objects and vacancies use room.
    with_holds: int = 0
    promised: int = 0  # Nothing uses room.

    def plus(self, other: "Kept", sign: int = 1) -> "Kept":
        return Kept(
            self.stored + sign * other.stored,
            self.with_holds + sign * other.with_holds,
            self.promised + sign * other.promised,
        )

    def or_more(self, stored: int, with_holds: int, promised: int) -> "Kept":
        """Return the larger of two amounts, by each way to count."""
        return Kept(
            max(self.stored, stored), max(self.with_holds, with_holds), max(self.promised, promised)
        )


NONE_KEPT = Kept()


class Cause(StrEnum):
    """Why the room that a budget keeps is not all there. Each is the reason in a condition."""

    OVERCOMMITTED = "Overcommitted"
    ROOM_TAKEN = "RoomTaken"
    LIMIT_LOWERED = "LimitLowered"
    MOVED_IN = "NamespaceMovedIn"


@dataclass(slots=True, eq=False)
class Budget:
    """`used` is what the members' observed objects cost, and `held` what may yet come on top."""

    quota: Quota
    used: Amounts = field(default_factory=dict)
    held: Amounts = field(default_factory=dict)
    vacant: Amounts = field(default_factory=dict)  # What the members' vacancies keep.
    unfilled: Amounts = field(default_factory=dict)  # The part of that which no hold stands for.
    members: set[str] = field(default_factory=set)
    refusals: Counter[str] = field(default_factory=Counter)  # By "deny" and "warn".
    # These are by a key as it is written, and "deny" or "warn". Each child cap has its own.
    refusals_by_key: dict[tuple[str, str], int] = field(default_factory=dict)
    postings: int = 0  # Tells a reader who took a pause whether the totals moved meanwhile.
    kept: dict[str, Kept] | None = None  # For the guarantees further down, by key.
    guarantees: "dict[str, Guarantee] | None" = None  # Its own, by key, if they are in force.
    causes: dict[str, Cause] = field(default_factory=dict)  # What last took kept room, by key.

    def kept_of(self, key: str) -> Kept:
        return self.kept.get(key, NONE_KEPT) if self.kept else NONE_KEPT

    def total(self, key: str) -> int:
        return self.used.get(key, 0) + self.held.get(key, 0)

    def taken(self, key: str) -> int:
        """Return what counts as use of a guarantee."""
        return self.used.get(key, 0) + self.vacant.get(key, 0)

    def taken_with_holds(self, key: str) -> int:
        return self.total(key) + self.unfilled.get(key, 0)

    @property
    def totals(self) -> Amounts:
        return {key: self.total(key) for key in self.used.keys() | self.held.keys()}

    def post(self, amounts: Mapping[str, int], sign: int, *, used: bool) -> None:
        totals = self.used if used else self.held
        self.postings += 1
        for key in self.quota.keys_among(amounts):
            totals[key] = total = totals.get(key, 0) + sign * amounts[key]
            if total < 0:
                raise BrokenTotalError(f"{self.quota.label} has a total below zero")
        if self.guarantees:
            self._settle_guarantees()

    def land(self, amounts: Mapping[str, int]) -> None:
        """Count as used what was held."""
        self.postings += 1
        for key in self.quota.keys_among(amounts):
            self.used[key] = self.used.get(key, 0) + amounts[key]
            self.held[key] = self.held.get(key, 0) - amounts[key]
            if self.held[key] < 0:
                raise BrokenTotalError(f"{self.quota.label} has a total below zero")
        if self.guarantees:
            self._settle_guarantees()

    def post_vacancy(self, vacancy: Vacancy, sign: int, *, certain: bool) -> None:
        """A budget that applies only if a held move lands gives no 403 for a vacancy."""
        self.postings += 1
        add(self.unfilled, vacancy.amounts(self.quota, with_holds=True), sign)
        if certain:
            add(self.vacant, vacancy.amounts(self.quota), sign)
        self.vacant = {key: amount for key, amount in self.vacant.items() if amount}
        self.unfilled = {key: amount for key, amount in self.unfilled.items() if amount}
        self._settle_guarantees()

    def count_refusal(self, written_keys: Iterable[str]) -> None:
        """Count one request that these keys had no room for, even if the quota only warns."""
        enforcement = "deny" if self.quota.enforcing else "warn"
        self.refusals[enforcement] += 1
        entries = [(key, enforcement) for key in written_keys]
        if any(entry not in self.refusals_by_key for entry in entries):
            self._forget_refusals_of_former_keys()
        for entry in entries:
            self.refusals_by_key[entry] = self.refusals_by_key.get(entry, 0) + 1

    def _forget_refusals_of_former_keys(self) -> None:
        """Without this, a user could add counts for ever by editing a quota's keys."""
        limited = {limit.written for limit in self.quota.limits}
        counts = self.refusals_by_key.items()
        self.refusals_by_key = {(key, how): n for (key, how), n in counts if key in limited}

    def forget_totals(self) -> None:
        self.used, self.held, self.vacant, self.unfilled = {}, {}, {}, {}
        self.guarantees = None

    def _settle_guarantees(self) -> None:
        for guarantee in (self.guarantees or {}).values():
            guarantee.settle()


@dataclass(slots=True, eq=False)
class Guarantee:
    """One key's guarantee in one namespace, with what it keeps in the budgets above.

    Guarantees further down come out of it, so it keeps the larger of its unused part and theirs.
    """

    budget: Budget
    key: str
    amount: int
    above: "Guarantee | None"  # The nearest of the same key and selection.
    keepers: list[Budget]  # Those up to `above`. It passes the amount on to the rest.
    out_of_reach: int = 0  # The part that a child cap keeps its subtree from using.
    inner: Kept = NONE_KEPT  # What the guarantees further down keep.
    unused: Kept = NONE_KEPT

    @property
    def usable(self) -> int:
        return self.amount - self.out_of_reach

    def settle(self) -> None:
        """Pass a change of use on, as far up as it makes a difference."""
        node: Guarantee | None = self
        while node:
            usable, budget, key = node.usable, node.budget, node.key
            unused = node.inner.or_more(
                usable - budget.taken(key), usable - budget.taken_with_holds(key), node.amount
            )
            if unused == node.unused:
                return
            node.keep(unused)
            node = node.above

    def keep(self, unused: Kept) -> None:
        change, self.unused = unused.plus(self.unused, -1), unused
        for budget in self.keepers:
            kept = budget.kept = budget.kept or {}
            kept[self.key] = total = kept.get(self.key, NONE_KEPT).plus(change)
            if total == NONE_KEPT:
                del kept[self.key]
        if self.above:
            self.above.inner = self.above.inner.plus(change)
