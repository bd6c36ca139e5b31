"""What the guarantees would keep after changes that the ledger does not have yet.

A change climbs the tree as the ledger's own do, so trying one costs its depth.
"""

from collections.abc import Mapping

from quotatree.core.ledger.account import Sums, covered
from quotatree.core.ledger.budget import NONE_KEPT, Budget, Kept
from quotatree.core.ledger.guarantees import Promise, Slot, promises_of
from quotatree.core.ledger.view import LedgerView
from quotatree.core.quotas.quota import Quota

Place = tuple[str, Slot]  # A namespace, and a selection with a key.


class Outlook:
    def __init__(self, ledger: LedgerView) -> None:
        self._ledger = ledger
        self.more_below: dict[Place, Kept] = {}  # How much more is kept for the descendants.
        self._largest: dict[Place, Promise | None] = {}  # Where it differs from the ledger's.
        self._added: dict[Place, list[Promise]] = {}
        self._moved: tuple[str, str | None] | None = None
        self._walked: dict[str, dict[Slot, Kept]] = {}

    def lineage(self, name: str) -> list[str]:
        found = self._ledger.tree.lineage(name)
        if self._moved is None or self._moved[0] not in found:
            return found
        moved, parent = self._moved
        above = self._ledger.tree.lineage(parent) if parent else []
        return list(dict.fromkeys([*found[: found.index(moved) + 1], *above]))

    def add(self, quota: Quota) -> None:
        """Count an HRQ's guarantees as unused, beside those that the ledger has for it."""
        for promise in promises_of(quota, self._ledger.out_of_reach(quota)):
            place = promise.namespace, promise.slot
            self._added.setdefault(place, []).append(promise)
            self._set(place, [promise, self._guarantee(place)])

    def replace(self, quota: Quota, used: Mapping[str, int]) -> None:
        """Put an HRQ, whose tree has this use, in place of the ledger's."""
        home, stored = quota.id.namespace, self._ledger.budgets.get(quota.id)
        out_of_reach = self._ledger.out_of_reach
        candidates = promises_of(quota, used, stored.vacant if stored else {}, out_of_reach(quota))
        slots = {promise.slot for promise in candidates}
        for budget in self._ledger.hrqs_in([home]):
            if budget.quota.id == quota.id:
                slots.update(promise.slot for promise in promises_of(budget.quota, {}))
            elif budget not in self._ledger.linking:
                candidates += promises_of(
                    budget.quota, budget.used, budget.vacant, out_of_reach(budget.quota)
                )
        for slot in slots:
            rivals = [promise for promise in candidates if promise.slot == slot]
            self._set((home, slot), [*rivals, *self._added.get((home, slot), ())])

    def move(self, name: str, parent: str | None, sums: Sums | None = None) -> None:
        """Give a namespace another parent. An outlook takes one move.

        With the `sums` of its subtree, the use of the guarantees above it changes too.
        """
        slots = {*self._walk(name), *self._ledger.guarantees_in(name)}
        slots.update(slot for at, slot in (*self.more_below, *self._largest) if at == name)
        taken_along = {slot: self._unused((name, slot)) for slot in slots}
        for slot, kept in taken_along.items():
            self._pass_up((name, slot), NONE_KEPT.plus(kept, -1))
        self._add_use_above(name, sums or {}, -1)
        self._moved = name, parent
        self._add_use_above(name, sums or {}, +1)
        for slot, kept in taken_along.items():
            self._pass_up((name, slot), kept)

    def below(self, place: Place) -> Kept:
        """Return what an HRQ in a namespace would keep for the guarantees further down."""
        return self._stored_below(place).plus(self.more_below.get(place, NONE_KEPT))

    def keys_below(self, quota: Quota) -> Mapping[str, object]:
        """Return the keys that are guaranteed below an HRQ, or at least those that it limits."""
        stored = self._ledger.budgets.get(quota.id)
        if stored and stored.quota.same_sums(quota):
            return stored.kept or {}
        return {key: None for _, key in self._walk(quota.id.namespace)}

    def keeping_more(self, name: str, than: Mapping[Place, Kept]) -> list[Budget]:
        """Return the HRQs above a namespace that keep more now, or would if nothing were in use.

        `than` is an earlier copy of `more_below`.
        """
        above, grown = self.lineage(name)[1:], []
        for place, kept in self.more_below.items():
            more = kept.plus(than.get(place, NONE_KEPT), -1)
            if (more.stored > 0 or more.promised > 0) and place[0] in above:
                grown += self._keepers(place)
        return list(dict.fromkeys(grown))

    def _add_use_above(self, name: str, sums: Sums, sign: int) -> None:
        for ancestor in self.lineage(name)[1:] if sums else ():
            for slot, guarantee in self._ledger.guarantees_in(ancestor).items():
                if promise := self._guarantee((ancestor, slot)):
                    more = sign * covered(guarantee.budget.quota, sums).get(guarantee.key, 0)
                    self._set((ancestor, slot), [promise._replace(used=promise.used + more)])

    def _keepers(self, place: Place) -> list[Budget]:
        name, (selection, key) = place
        return [
            budget
            for budget in self._ledger.budgets_in([name])
            if budget.quota.selection == selection and budget.quota.limits_on({key: None})
        ]

    def _set(self, place: Place, candidates: list[Promise | None]) -> None:
        before = self._unused(place)
        promises = (each for each in candidates if each)
        self._largest[place] = max(promises, key=lambda each: each.amount, default=None)
        self._pass_up(place, self._unused(place).plus(before, -1))

    def _pass_up(self, place: Place, change: Kept) -> None:
        name, slot = place
        for ancestor in self.lineage(name)[1:]:
            if change == NONE_KEPT:
                return
            above = ancestor, slot
            before = self._unused(above) if self._guarantee(above) else None
            self.more_below[above] = self.more_below.get(above, NONE_KEPT).plus(change)
            if before is not None:
                change = self._unused(above).plus(before, -1)

    def _guarantee(self, place: Place) -> Promise | None:
        if place in self._largest:
            return self._largest[place]
        name, slot = place
        found = self._ledger.guarantees_in(name).get(slot)
        if found is None:
            return None
        return Promise(name, slot, found.amount, found.budget.taken(found.key) + found.out_of_reach)

    def _unused(self, place: Place) -> Kept:
        below, promise = self.below(place), self._guarantee(place)
        if promise is None:
            return below
        left = promise.amount - promise.used
        return below.or_more(left, left, promise.amount)

    def _stored_below(self, place: Place) -> Kept:
        name, slot = place
        if guarantee := self._ledger.guarantees_in(name).get(slot):
            return guarantee.inner
        for budget in self._keepers(place):
            if budget not in self._ledger.linking:
                return budget.kept_of(slot[1])
        return self._walk(name).get(slot, NONE_KEPT)

    def _walk(self, name: str) -> dict[Slot, Kept]:
        """Add up the nearest guarantees below a namespace. Only a new key or a move needs this."""
        if name not in self._walked:
            found = self._walked[name] = {}
            below = set(self._ledger.tree.subtree(name)[1:])
            for member in below:
                for slot, guarantee in self._ledger.guarantees_in(member).items():
                    above = guarantee.above and guarantee.above.budget.quota.id.namespace
                    if above not in below and name in self._ledger.tree.lineage(member):
                        found[slot] = found.get(slot, NONE_KEPT).plus(guarantee.unused)
        return self._walked[name]
