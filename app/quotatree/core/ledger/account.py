"""The charges of one namespace, and the running totals of one quota."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import msgspec

from quotatree.core.costs.charge import Amounts, Charge, add, raise_to
from quotatree.core.costs.scopes import Traits
from quotatree.core.ledger.holds import Hold
from quotatree.core.quotas.quota import Quota


class Observed(msgspec.Struct, frozen=True, gc=False):
    """All that is kept of an observed object.

    It can be in no cycle, so the garbage collector is spared a pause for 150,000 of them.
    """

    charge: Charge
    version: int


@dataclass(slots=True, eq=False)
class Budget:
    """A quota with its totals. `held` is what holds add on top of `used`."""

    quota: Quota
    used: Amounts = field(default_factory=dict)
    held: Amounts = field(default_factory=dict)
    members: set[str] = field(default_factory=set)
    refusals: Counter[str] = field(default_factory=Counter)  # By "deny" and "warn".

    def total(self, key: str) -> int:
        return self.used.get(key, 0) + self.held.get(key, 0)

    def post(self, amounts: Mapping[str, int], sign: int, *, used: bool) -> None:
        totals = self.used if used else self.held
        for key in self.quota.keys:
            if key in amounts:
                totals[key] = totals.get(key, 0) + sign * amounts[key]


class Account:
    """One namespace's objects and holds, with sums that any scope can be read from."""

    __slots__ = ("entries", "holds", "sums")

    def __init__(self) -> None:
        self.entries: dict[str, dict[str, Observed]] = {}  # By kind, then name.
        self.holds: dict[tuple[str, str], list[Hold[Charge]]] = {}  # By kind and name.
        self.sums: dict[Traits, Amounts] = {}

    def entry(self, kind: str, name: str) -> Observed | None:
        entries = self.entries.get(kind)
        return entries.get(name) if entries else None

    def post(self, charge: Charge, sign: int) -> None:
        sums = self.sums.setdefault(charge.traits, {})
        for key, amount in charge.amounts.items():
            if total := sums.get(key, 0) + sign * amount:
                sums[key] = total
            else:
                sums.pop(key, None)
        if not sums:
            del self.sums[charge.traits]

    def used(self, quota: Quota) -> Amounts:
        """What the observed objects cost under a quota."""
        total: Amounts = {}
        for traits, sums in self.sums.items():
            if quota.covers(traits):
                add(total, sums)
        return total

    def held(self, quota: Quota) -> Amounts:
        """What holds add to `used`."""
        total: Amounts = {}
        for (kind, name), holds in self.holds.items():
            add(total, excess(quota, self.entry(kind, name), holds))
        return total

    def committed(self, quota: Quota) -> Amounts:
        total = self.used(quota)
        add(total, self.held(quota))
        return total


def largest(quota: Quota, entry: Observed | None, holds: Iterable[Hold[Charge]]) -> Amounts:
    """What one object costs under a quota: the larger, key by key, of observed and held."""
    amounts = dict(entry.charge.amounts) if entry and quota.covers(entry.charge.traits) else {}
    for hold in holds:
        if quota.covers(hold.value.traits):
            raise_to(amounts, hold.value.amounts)
    return amounts


def excess(quota: Quota, entry: Observed | None, holds: list[Hold[Charge]]) -> Mapping[str, int]:
    """What one object's holds add to its observed charge."""
    amounts = largest(quota, entry, holds)
    if entry and quota.covers(entry.charge.traits):
        add(amounts, entry.charge.amounts, -1)
    return amounts
