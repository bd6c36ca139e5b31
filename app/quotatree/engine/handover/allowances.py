"""Allowances: what the leader may admit in a namespace without writing the Lease first.

A successor keeps an allowance as a reserve, so any size is safe. The size only trades writes of
the Lease against room that is out of use for a while after a crash. Since it belongs to a
namespace and not to a quota, no edit of a quota and no move can make it mean less.
"""

import math
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from quotatree.core.costs.charge import Amounts, Charge, add
from quotatree.core.costs.scopes import Traits
from quotatree.core.ledger.budget import Budget
from quotatree.core.ledger.room import left
from quotatree.core.ledger.totals import Ledger

Slot = tuple[str, Traits]  # A namespace, and the traits of what is written there.
Allowances = dict[Slot, Amounts]

_MOST_SLOTS = 128  # These take about 3 KiB of the record.
_MOST_KEYS = 32  # A charge with more is odd enough to be recorded each time.
_IDLE_SECONDS = 300.0  # This spans the pauses of a rollout.
# A namespace asks for this many like its last write, and this many times its last second's use.
_WRITES, _HEADROOM = 16, 4
# While a workload creates pods, it asks for those that it lacks, up to one burst of a controller.
_BURST, _BURST_SECONDS = 500, 2.0
_WHOLE = 1024  # Shares are counted in such parts, so that amounts stay integers.


@dataclass(slots=True)
class _Use:
    last: Charge
    at: float
    owner: str = ""  # That of the last write.
    recent: Amounts = field(default_factory=dict)  # It is halved every second.


class Demand:
    """What the namespaces that were written to last have been asking for."""

    def __init__(self, pods_to_come: Callable[[str, str], int]) -> None:
        """`pods_to_come` says how many pods an owner in a namespace still wants."""
        self._pods_to_come = pods_to_come
        self._uses: OrderedDict[Slot, _Use] = OrderedDict()
        self._halved_at = -math.inf

    def note(self, namespace: str, charge: Charge, owner: str, now: float) -> None:
        if len(charge.amounts) > _MOST_KEYS:
            return
        slot = namespace, charge.traits
        use = self._uses.pop(slot, None) or _Use(charge, now)
        if len(use.recent) > _MOST_KEYS:
            use.recent = {}
        use.last, use.at, use.owner = charge, now, owner
        add(use.recent, charge.amounts)
        self._uses[slot] = use
        if len(self._uses) > _MOST_SLOTS:
            self._uses.popitem(last=False)

    def grant(self, ledger: Ledger, now: float) -> Allowances:
        """Share out a tenth of each limit at most, and never over half of the room that is left."""
        self._age(now)
        wanted: Allowances = {}
        asked: dict[Budget, Amounts] = {}
        for slot, use in self._uses.items():
            writes = _WRITES
            if use.owner and now < use.at + _BURST_SECONDS:
                writes += min(_BURST, self._pods_to_come(slot[0], use.owner))
            wanted[slot] = amounts = {key: writes * n for key, n in use.last.amounts.items()}
            add(amounts, use.recent, _HEADROOM)
            for budget in ledger.budgets_over(slot[0]):
                if budget.quota.enforcing and budget.quota.covers(slot[1]):
                    add(asked.setdefault(budget, {}), amounts)
        granted: Allowances = {}
        for slot, amounts in wanted.items():
            if (share := min(_shares(ledger, slot, amounts, asked), default=_WHOLE)) < _WHOLE:
                amounts = {key: amount * share // _WHOLE for key, amount in amounts.items()}
            if suffices(amounts, self._uses[slot].last.amounts):
                granted[slot] = amounts
        return granted

    def _age(self, now: float) -> None:
        while self._uses and next(iter(self._uses.values())).at < now - _IDLE_SECONDS:
            self._uses.popitem(last=False)
        if now >= self._halved_at + 1:
            self._halved_at = now
            for use in self._uses.values():
                use.recent = {key: amount // 2 for key, amount in use.recent.items() if amount > 1}


def suffices(allowance: Mapping[str, int], amounts: Mapping[str, int], times: int = 1) -> bool:
    return all(allowance.get(key, 0) >= times * amount for key, amount in amounts.items())


def _shares(
    ledger: Ledger, slot: Slot, wanted: Amounts, asked: Mapping[Budget, Amounts]
) -> Iterator[int]:
    """Yield, for each limit over a slot, the part of what all ask that this one can be granted."""
    namespace, traits = slot
    for budget, room in ledger.rooms_over(namespace, with_holds=True).items():
        if budget.quota.enforcing and budget.quota.covers(traits):
            for limit in budget.quota.limits_on(wanted):
                if wanted[limit.key]:
                    spare = max(0, min(limit.hard // 10, left(room.of(limit)) // 2))
                    yield spare * _WHOLE // asked[budget][limit.key]
