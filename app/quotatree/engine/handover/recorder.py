"""Makes sure that the Lease's record covers every write before it is admitted.

The invariant: whichever record a successor finds, each admitted write is among its holds, or was
seen stored at one of its versions, or was paid for out of one of its allowances. The record found
may be the last one acknowledged or any that was sent since, so a write is paid for in all of them.
"""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any

from quotatree.core.costs.charge import Amounts, Charge, add, charge
from quotatree.core.costs.scopes import Traits
from quotatree.core.ledger.account import Account
from quotatree.core.ledger.holds import HOLD_SECONDS, Hold, Ref
from quotatree.core.ledger.totals import namespace_ref
from quotatree.core.verdicts.verdict import owner_uid
from quotatree.engine.admitted.borrowers import Borrowers
from quotatree.engine.admitted.in_flight import Blindness, InFlight, Reserve
from quotatree.engine.handover import record
from quotatree.engine.handover.allowances import Allowances, Demand, Slot, suffices
from quotatree.engine.handover.record import BlindRow, HoldRow, Record, ReserveRow
from quotatree.engine.runtime.calls import Served
from quotatree.engine.runtime.objects import QUOTA_KINDS
from quotatree.engine.runtime.tasks import NotDecidingError, Signal, Steps, Tasks, Wait
from quotatree.engine.watching.state import State

_MOST_NAMED = 500  # About this many holds fit in a record with their names.
_LONGEST_LIFE = 2 * HOLD_SECONDS  # No leader writes more, so a record that does is not believed.
_MOST_UNACKNOWLEDGED = 8  # After more failed writes, all their allowances count as spent.
_LOW_WRITES = 4  # An allowance is renewed early once it has room for fewer writes than this.


class Recorder:
    def __init__(
        self, tasks: Tasks, state: State, in_flight: InFlight, borrowers: Borrowers
    ) -> None:
        self._tasks, self._state = tasks, state
        self._in_flight, self._borrowers = in_flight, borrowers
        self._demand = Demand(self._pods_to_come)
        self.is_due = False  # A write is waiting for the next record, or soon will be.
        self.became_due = Signal()
        self._left: list[Allowances] = [{}]  # What remains under each record that may be stored.
        self._written = self._acknowledged = 0  # These count records.
        self._closed = False
        self._progress = Signal()

    # For reviews

    def cover(self, ref: Ref, hold: Hold[Any], *, borrows: bool = False) -> Steps[None]:
        """Return once a successor would know of a new hold, and of the loans made for it."""
        cost = hold.value if isinstance(hold.value, Charge) and not borrows else None
        if cost:
            self._demand.note(ref.namespace, cost, hold.owner, self._tasks.now)
        needed = self._written + 1
        while self._acknowledged < needed:
            if cost and self._spend((ref.namespace, cost.traits), cost):
                return
            if self._written < needed:
                self._fall_due()
            yield Wait(signals=(self._progress,))
            if self._closed:
                raise NotDecidingError

    def _spend(self, slot: Slot, cost: Charge) -> bool:
        for allowances in self._left:
            if not (slot in allowances and suffices(allowances[slot], cost.amounts)):
                return False
        for allowances in self._left:
            add(allowances[slot], cost.amounts, -1)
        if not suffices(allowances[slot], cost.amounts, _LOW_WRITES):
            self._fall_due()
        return True

    def _pods_to_come(self, namespace: str, owner: str) -> int:
        workloads = self._state.workloads
        workload = workloads.behind(namespace, owner_uid(owner))
        want = workloads.want(namespace, workload) if workload else None
        return want.missing if want else 0

    def _fall_due(self) -> None:
        self.is_due = True
        self._tasks.give(self.became_due)

    # For the Lease

    def write(self, deciding_for: float) -> str:
        """Return the next record. The leader may go on deciding under it for this many seconds."""
        ledger, now = self._state.ledger, self._tasks.now
        allowances = self._demand.grant(ledger, now) if deciding_for else {}
        if len(self._left) > _MOST_UNACKNOWLEDGED:
            self._left = [{}]
        self._left.append(allowances)
        self._written, self.is_due = self._written + 1, False
        reserved = [
            ReserveRow(
                r.namespace, self._left_of(r.deadline), dict(r.charge.amounts), r.charge.traits
            )
            for r in self._in_flight.reserves
        ]
        life = deciding_for + HOLD_SECONDS
        reserved += [ReserveRow(slot[0], life, left, slot[1]) for slot, left in allowances.items()]
        root_of = cache(lambda name: ledger.tree.lineage(name)[-1])
        return record.pack(self._ever_shorter(reserved), root_of)

    def _ever_shorter(self, reserved: list[ReserveRow]) -> Iterator[Record]:
        """First fewer holds are named, and then no loan is."""
        versions = {
            kind: version
            for kind, each in self._state.caches.items()
            if (version := each.handed_on) is not None
            and (each.served is Served.YES or kind in QUOTA_KINDS)
        }
        blind, loans = self._blind(), list(self._state.ledger.loans)
        borrowers = list(self._borrowers.known)
        for most_named in (_MOST_NAMED, _MOST_NAMED // 8, 0):
            holds, sums = self._open_holds(most_named)
            yield Record(holds, versions, sums + reserved, blind, loans, borrowers)
        surging = sorted({(loan.namespace, "") for loan in loans})
        yield Record(holds, versions, sums + reserved, blind, surging=surging)

    def acknowledge(self) -> None:
        """The last record is stored. Each replaces one version, so no earlier one can land now."""
        self._acknowledged, self._left = self._written, self._left[-1:]
        self._tasks.give(self._progress)

    def inherit(self, found: Record, read_at: float) -> None:
        """Keep all the room that a record says may be taken. It was read at this time."""
        tree = self._state.ledger.tree

        def deadline(part: HoldRow | ReserveRow | BlindRow) -> float:
            return read_at + min(part.seconds_left, _LONGEST_LIFE)

        holds = []
        for held in found.holds:
            value = charge(held.amounts, held.traits) if held.traits else held.placement
            holds.append((held.ref, Hold(value, held.uid, held.after, deadline(held), held.owner)))
        reserves = [
            Reserve(each.namespace, charge(each.amounts, each.traits), deadline(each))
            for each in found.reserved
        ]
        blindness = None
        if blind := found.blind:
            below = blind.tops and frozenset(n for top in blind.tops for n in tree.subtree(top))
            blindness = Blindness(below or None, deadline(blind))
        self._in_flight.inherit(holds, reserves, blindness)
        self._borrowers.inherit(found.loans, found.borrowers, [name for name, _ in found.surging])

    def close(self) -> None:
        """Make the reviews that wait for a record start over."""
        self._closed = True
        self._tasks.give(self._progress)

    def _left_of(self, deadline: float) -> float:
        """Round up to tenths of a second, which take little room."""
        return max(0, (deadline - self._tasks.now) * 10 // 1 + 1) / 10

    def _open_holds(self, most_named: int) -> tuple[list[HoldRow], list[ReserveRow]]:
        """Name as many holds as fit. Those of the namespaces with the most are summed instead."""
        ledger = self._state.ledger
        holds = [
            HoldRow(
                namespace_ref(name),
                h.uid,
                h.after,
                self._left_of(h.deadline),
                "",
                h.value,
                {},
                None,
            )
            for name, moves in ledger.tree.held.items()
            for h in moves
        ]
        reserved: list[ReserveRow] = []
        for namespace, account in sorted(
            ledger.accounts_in_flight.items(), key=lambda x: len(x[1].holds)
        ):
            if len(holds) + len(account.holds) > most_named:
                reserved += self._sums(namespace, account)
                continue
            for (kind, name), on_object in account.holds.items():
                for hold in on_object:
                    ref, left = Ref(kind, namespace, name), self._left_of(hold.deadline)
                    cost = dict(hold.value.amounts), hold.value.traits
                    holds.append(HoldRow(ref, hold.uid, hold.after, left, hold.owner, None, *cost))
        return holds, reserved

    def _sums(self, namespace: str, account: Account) -> list[ReserveRow]:
        holds = [hold for on_object in account.holds.values() for hold in on_object]
        sums: dict[Traits, Amounts] = {}
        for cost, times in Counter(hold.value for hold in holds).items():
            add(sums.setdefault(cost.traits, {}), cost.amounts, times)
        left = self._left_of(max((hold.deadline for hold in holds), default=0))
        return [ReserveRow(namespace, left, amounts, traits) for traits, amounts in sums.items()]

    def _blind(self) -> BlindRow | None:
        blindness, tree = self._in_flight.blindness, self._state.ledger.tree
        if blindness is None:
            return None
        tops = None
        if (namespaces := blindness.namespaces) is not None:
            # One that is moving may have left its parent by the time that a successor looks.
            tops = sorted(
                name
                for name in namespaces
                if name in tree.held
                or name not in tree.placed
                or tree.placed[name].parent not in namespaces
                or tree.flaw(name)
            )
        return BlindRow(tops, self._left_of(blindness.deadline))
