"""A quota with its running totals."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from quotatree.core.costs.charge import Amounts
from quotatree.core.quotas.quota import Quota


class BrokenTotalError(Exception):
    """A running total cannot be right. The fault is ours, and the ledger must be recounted."""


@dataclass(slots=True, eq=False)
class Budget:
    """`used` is what the members' observed objects cost, and `held` what may yet come on top."""

    quota: Quota
    used: Amounts = field(default_factory=dict)
    held: Amounts = field(default_factory=dict)
    members: set[str] = field(default_factory=set)
    refusals: Counter[str] = field(default_factory=Counter)  # By "deny" and "warn".
    postings: int = 0  # Tells a reader who took a pause whether the totals moved meanwhile.

    def total(self, key: str) -> int:
        return self.used.get(key, 0) + self.held.get(key, 0)

    def post(self, amounts: Mapping[str, int], sign: int, *, used: bool) -> None:
        totals = self.used if used else self.held
        self.postings += 1
        for key in self.quota.keys:
            if key in amounts:
                totals[key] = total = totals.get(key, 0) + sign * amounts[key]
                if total < 0:
                    raise BrokenTotalError(f"{self.quota.label} has a total below zero")
