"""Running totals for every quota, kept exact as objects, holds, namespaces and quotas change.

The invariant: a budget's `used` is the sum over its members of their observed charges, and
`used + held` is at least what its members can cost once every admitted write has landed.
"""

import math
from collections.abc import Callable, Iterator
from operator import countOf
from typing import Any

import msgspec

from quotatree.core.costs import keys, pods
from quotatree.core.costs.charge import Charge
from quotatree.core.ledger.account import Account, Observed, excess, post
from quotatree.core.ledger.holds import Hold, Ref, condensed
from quotatree.core.ledger.links import Links
from quotatree.core.ledger.placement import Placement
from quotatree.core.ledger.vacancies import NO_VACANCY, Vacancy


def namespace_ref(name: str) -> Ref:
    return Ref(keys.NAMESPACES, "", name)


def _owned_part(entry: Observed | None) -> object:
    return (entry.owner, entry.charge, entry.succeeded) if entry and entry.owner else None


class Ledger(Links):
    def __init__(self) -> None:
        super().__init__()
        self.ending: dict[Ref, float] = {}  # The Unix time at which each deleted pod is freed.
        # This is told of each hold that ends because a watch has shown its object.
        self.on_landed: Callable[[Ref, Hold[Any]], None] | None = None
        # This is told the namespace, and what was and is stored, when a workload's pod changes.
        self.on_owned: Callable[[str, Observed | None, Observed | None], None] | None = None
        self._namespaces: dict[str, tuple[int, int]] = {}  # Each one's version and hashed uid.

    # Reading

    def objects(self, kind: str) -> Iterator[tuple[str, str]]:
        """The observed objects of a kind. The ledger may change while this is being read."""
        for namespace, account in self.accounts.copy().items():
            for name in list(account.entries.get(kind, ())):
                yield namespace, name

    def version(self, ref: Ref) -> int | None:
        identity = self._identity(ref)
        return identity[0] if identity else None

    def _identity(self, ref: Ref) -> tuple[int, int] | None:
        if ref.kind == keys.NAMESPACES:
            return self._namespaces.get(ref.name)
        entry = self.account(ref.namespace).entry(ref.kind, ref.name)
        return (entry.version, entry.uid_hash) if entry else None

    def holds_on(self, ref: Ref) -> list[Hold[Any]]:
        if ref.kind == keys.NAMESPACES:
            return self.tree.held.get(ref.name, [])
        return self.account(ref.namespace).holds.get((ref.kind, ref.name), [])

    def holds(self) -> Iterator[tuple[Ref, Hold[Any]]]:
        for name, moves in self.tree.held.items():
            yield from ((namespace_ref(name), hold) for hold in moves)
        for namespace, account in self.accounts_in_flight.items():
            for (kind, name), holds in account.holds.items():
                yield from ((Ref(kind, namespace, name), hold) for hold in holds)

    # What the watches show

    def observe(
        self,
        ref: Ref,
        uid: str,
        version: int,
        charge: Charge,
        ends_at: float | None = None,
        owner: str = "",
        *,
        succeeded: bool = False,
    ) -> None:
        """Record a version of an object. `ends_at` is when a pod stops counting as running."""
        if ends_at is not None:
            self.ending[ref] = ends_at
        elif self.ending:
            self.ending.pop(ref, None)
        holds = self._unsettled(ref, lambda hold: hold.settled_by(uid, version))
        self._set(ref, Observed(charge, version, hash(uid), owner, succeeded), holds)

    def observe_namespace(self, name: str, uid: str, version: int, placed: Placement) -> None:
        self._namespaces[name] = version, hash(uid)
        holds = self._unsettled(namespace_ref(name), lambda hold: hold.settled_by(uid, version))
        self._place(name, placed, holds)

    def forget(self, ref: Ref, uid: str = "") -> None:
        """Record a deletion. A relist does not know the uid of what it finds gone."""
        version = self.version(ref) or 0
        holds = self._unsettled(ref, lambda hold: hold.settled_by_deletion(uid, version))
        if ref.kind == keys.NAMESPACES:
            self._namespaces.pop(ref.name, None)
            self._place(ref.name, None, holds)
        else:
            self.ending.pop(ref, None)
            self._set(ref, None, holds)

    def end_pods(self, unix_time: float) -> list[Ref]:
        """Stop charging for pods whose grace period is over. No event marks that moment."""
        over = [ref for ref, moment in self.ending.items() if moment < unix_time]
        for ref in over:
            del self.ending[ref]
            entry = self.accounts[ref.namespace].entries[ref.kind][ref.name]
            ended = msgspec.structs.replace(entry, charge=pods.ended(entry.charge))
            self._set(ref, ended, self.holds_on(ref))
        return over

    def _unsettled(self, ref: Ref, settled: Callable[[Hold[Any]], bool]) -> list[Hold[Any]]:
        remaining = []
        for hold in self.holds_on(ref):
            if not settled(hold):
                remaining.append(hold)
            elif self.on_landed:
                self.on_landed(ref, hold)
        return remaining

    # Holds and reserves

    def hold(self, ref: Ref, hold: Hold[Any]) -> bool:
        """Hold a write, and return False if what has been observed already settles it."""
        if identity := self._identity(ref):
            version, uid_hash = identity
            if version > hold.after if hold.after else uid_hash == hash(hold.uid):
                return False
        holds = [*(other for other in self.holds_on(ref) if not other.repeats(hold)), hold]
        self._set_holds(ref, holds if ref.kind == keys.NAMESPACES else condensed(holds))
        return True

    def end_holds(self, ref: Ref, due_by: float) -> None:
        """End an object's holds whose deadline is no later than this."""
        holds = self.holds_on(ref)
        if len(kept := [hold for hold in holds if hold.deadline > due_by]) < len(holds):
            self._set_holds(ref, kept)

    def reserve(self, namespace: str, charge: Charge) -> None:
        account = self._open(namespace)
        account.reserves.append(charge)
        self._post_reserve(namespace, account, charge, +1)

    def end_reserve(self, namespace: str, charge: Charge) -> None:
        account = self.accounts[namespace]
        account.reserves.remove(charge)
        self._post_reserve(namespace, account, charge, -1)

    def settle_loans(self) -> None:
        for quota_id, key in self.loans.limits():
            if budget := self.budget(quota_id):
                self.loans.settle(budget, key)
            else:
                self.loans.cancel(quota_id, key)

    def forget_admitted(self) -> None:
        """End every hold, reserve and loan. Only the leader has any, and the Lease has a copy."""
        self.on_landed = None
        for limit in self.loans.limits():
            self.loans.cancel(*limit)
        for ref, _ in list(self.holds()):
            self.end_holds(ref, math.inf)
        for namespace, account in list(self.accounts_in_flight.items()):
            for charge in list(account.reserves):
                self.end_reserve(namespace, charge)

    def _post_reserve(self, namespace: str, account: Account, charge: Charge, sign: int) -> None:
        self._file(namespace, account)
        post(account.held_sums, charge.traits, charge.amounts, sign)
        for budget in self.budgets_over(namespace):
            if budget.quota.covers(charge.traits):
                budget.post(charge.amounts, sign, used=False)

    def _set_holds(self, ref: Ref, holds: list[Hold[Any]]) -> None:
        if ref.kind == keys.NAMESPACES:
            self._place(ref.name, self.tree.placed.get(ref.name), holds)
        else:
            self._set(ref, self.account(ref.namespace).entry(ref.kind, ref.name), holds)

    # Vacancies

    def keep(self, namespace: str, workload: str, vacancy: Vacancy) -> None:
        """Replace the vacancy of the workload with this uid. One with no pods ends it."""
        account = self._open(namespace)
        old = account.vacancies.pop(workload, NO_VACANCY)
        new = vacancy._replace(held=countOf(account.filling.values(), workload))
        if new.pods:
            account.vacancies[workload] = new
        if account.vacancies:
            self.accounts_with_vacancies[namespace] = account
        else:
            self.accounts_with_vacancies.pop(namespace, None)
        self._file(namespace, account)
        for budget, certain in self.budgets_over(namespace).items():
            budget.post_vacancy(old, -1, certain=certain)
            budget.post_vacancy(new, +1, certain=certain)
            self.touched.quotas.add(budget.quota.id)

    def fill(self, pod: Ref, workload: str) -> None:
        """Let a pod's hold stand for a part of its workload's vacancy, until that hold ends."""
        self.accounts[pod.namespace].filling[pod.kind, pod.name] = workload
        self.keep(pod.namespace, workload, self.vacancy(pod.namespace, workload))

    # Keeping the totals

    def recount(self) -> None:
        """Work out every sum, link and total again from the objects, holds and quotas."""
        for account in self.accounts.values():
            account.recount()
        self._link_afresh()

    def _open(self, namespace: str) -> Account:
        return self.accounts.get(namespace) or self.accounts.setdefault(namespace, Account())

    def _file(self, namespace: str, account: Account) -> None:
        """Note whether an account holds anything, and close it if it is empty."""
        if account.holds or account.reserves:
            self.accounts_in_flight[namespace] = account
        else:
            self.accounts_in_flight.pop(namespace, None)
            if not (account.entries or account.vacancies):
                del self.accounts[namespace]

    def _set(self, ref: Ref, entry: Observed | None, holds: list[Hold[Charge]]) -> None:
        """Replace what is known of one object, and move every total by the difference.

        The facts are stored before any total moves, so that a recount can mend a failure here.
        """
        kind, namespace, name = ref
        account = self._open(namespace)
        entries = account.entries.setdefault(kind, {})
        old_entry, old_holds = entries.get(name), account.holds.pop((kind, name), [])
        if entry:
            entries[name] = entry
        else:
            entries.pop(name, None)
        if not entries:
            del account.entries[kind]
        if holds:
            account.holds[kind, name] = holds
        self._file(namespace, account)
        if entry and not old_entry and len(old_holds) == 1 and old_holds[0].value is entry.charge:
            self._post_landing(namespace, account, entry)
        else:
            if entry is not old_entry:
                self._post_entries(namespace, account, old_entry, entry)
            if old_holds:
                self._post_holds(ref, account, old_entry, old_holds, -1)
        if holds:
            self._post_holds(ref, account, entry, holds, +1)
        elif account.filling and (workload := account.filling.pop((kind, name), None)):
            self.keep(namespace, workload, self.vacancy(namespace, workload))
        if self.on_owned and _owned_part(old_entry) != _owned_part(entry):
            self.on_owned(namespace, old_entry, entry)

    def _post_landing(self, namespace: str, account: Account, entry: Observed) -> None:
        """Nearly every create is stored just as it was held, so its charge moves in one step."""
        traits, amounts = entry.charge.traits, entry.charge.amounts
        account.count_owned(entry, +1)
        post(account.sums, traits, amounts, +1)
        post(account.held_sums, traits, amounts, -1)
        for budget, certain in self.budgets_over(namespace).items():
            if certain and budget.quota.covers(traits):
                budget.land(amounts)
                self.touched.quotas.add(budget.quota.id)

    def _post_entries(
        self, namespace: str, account: Account, old: Observed | None, new: Observed | None
    ) -> None:
        account.count_owned(old, -1)
        account.count_owned(new, +1)
        if (old and old.charge) is not (new and new.charge):
            if old:
                self._post_charge(namespace, account, old.charge, -1)
            if new:
                self._post_charge(namespace, account, new.charge, +1)

    def _post_charge(self, namespace: str, account: Account, charge: Charge, sign: int) -> None:
        post(account.sums, charge.traits, charge.amounts, sign)
        for budget, certain in self.budgets_over(namespace).items():
            if budget.quota.covers(charge.traits):
                budget.post(charge.amounts, sign, used=certain)
                self.touched.quotas.add(budget.quota.id)

    def _post_holds(
        self,
        ref: Ref,
        account: Account,
        entry: Observed | None,
        holds: list[Hold[Charge]],
        sign: int,
    ) -> None:
        account.post_holds((ref.kind, ref.name), entry, holds, sign)
        for budget in self.budgets_over(ref.namespace):
            if ref.kind in budget.quota.kinds:
                budget.post(excess(budget.quota, entry, holds), sign, used=False)

    def _place(self, name: str, placed: Placement | None, holds: list[Hold[Placement]]) -> None:
        if (placed, holds) != (self.tree.placed.get(name), self.tree.held.get(name, [])):
            self.tree.place(name, placed, holds)
            self.child_caps.update(name)
            self._relink(below := self.tree.subtree(name))
            # Even with no usage moved, a cycle or a missing parent may have come or gone.
            self.touched.quotas.update(budget.quota.id for budget in self.hrqs_in(below))
