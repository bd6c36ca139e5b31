"""Running totals for every quota, kept exact as objects, holds, namespaces and quotas change.

The invariant: a budget's `used` is the sum over its members of their observed charges, and
`used + held` is at least what its members can cost once every admitted write has landed.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from quotatree.core.costs import keys, pods
from quotatree.core.costs.charge import Amounts, Charge, add
from quotatree.core.costs.scopes import Traits
from quotatree.core.ledger.account import Account, Budget, Observed, excess
from quotatree.core.ledger.holds import Hold, Owners, Ref
from quotatree.core.ledger.placement import Placement
from quotatree.core.ledger.tree import Tree
from quotatree.core.quotas.quota import Quota, QuotaId

# The budgets over a namespace, nearest first. False marks one that applies only if a held move
# lands; it carries the namespace's whole usage as `held`.
Over = Mapping[Budget, bool]
_Links = frozenset[tuple[Budget, bool]]
_NOWHERE: Over = {}
_EMPTY = Account()


class Ledger:
    def __init__(self) -> None:
        self.tree = Tree()
        self.budgets: dict[QuotaId, Budget] = {}
        self.owners = Owners()
        self.changed: set[QuotaId] = set()  # Whose totals or members changed. The reader clears it.
        self._accounts: dict[str, Account] = {}
        self._holding: set[str] = set()
        self._ending: dict[Ref, float] = {}
        self._namespace_versions: dict[str, int] = {}
        self._over: dict[str, Over] = {}
        self._in_namespace: dict[str, list[Budget]] = {}
        self._in_project: dict[str, list[Budget]] = {}

    # Reading

    def account(self, namespace: str) -> Account:
        return self._accounts.get(namespace, _EMPTY)

    def budgets_over(self, namespace: str) -> Over:
        return self._over.get(namespace, _NOWHERE)

    def hrqs_in(self, namespaces: Iterable[str]) -> list[Budget]:
        return [budget for name in namespaces for budget in self._in_namespace.get(name, ())]

    def project_quotas(self, projects: Iterable[str | None]) -> list[Budget]:
        return [budget for name in projects for budget in self._in_project.get(name or "", ())]

    def members_of(self, quota: Quota) -> set[str]:
        """The namespaces that a quota would cover, were it in the ledger."""
        tree = self.tree
        if not quota.is_project:
            return set(tree.subtree(quota.id.namespace))
        labelled = (name for name, at in tree.placed.items() if at.project == quota.members.name)
        return {follower for name in labelled for follower in tree.subtree(name, same_project=True)}

    def objects(self, kind: str) -> Iterator[tuple[str, str]]:
        """The observed objects of a kind. The ledger may change while this is being read."""
        for namespace, account in self._accounts.copy().items():
            for name in list(account.entries.get(kind, ())):
                yield namespace, name

    def version(self, ref: Ref) -> int | None:
        if ref.kind == keys.NAMESPACES:
            return self._namespace_versions.get(ref.name)
        entry = self.account(ref.namespace).entry(ref.kind, ref.name)
        return entry.version if entry else None

    def holds_on(self, ref: Ref) -> list[Hold[Any]]:
        if ref.kind == keys.NAMESPACES:
            return self.tree.held.get(ref.name, [])
        return self.account(ref.namespace).holds.get((ref.kind, ref.name), [])

    def holds(self) -> Iterator[tuple[Ref, Hold[Any]]]:
        for name, moves in self.tree.held.items():
            yield from ((Ref(keys.NAMESPACES, "", name), hold) for hold in moves)
        for namespace in self._holding:
            for (kind, name), holds in self._accounts[namespace].holds.items():
                yield from ((Ref(kind, namespace, name), hold) for hold in holds)

    # Objects and namespaces

    def observe(
        self, ref: Ref, uid: str, version: int, charge: Charge, ends_at: float | None = None
    ) -> None:
        """Record a version of an object. `ends_at` is when a pod stops counting as running."""
        if ends_at is not None:
            self._ending[ref] = ends_at
        elif self._ending:
            self._ending.pop(ref, None)
        holds = self._unsettled(ref, lambda hold: hold.settled_by(uid, version))
        self._set(ref, Observed(charge, version), holds)

    def observe_namespace(self, name: str, uid: str, version: int, placed: Placement) -> None:
        self._namespace_versions[name] = version
        holds = self._unsettled(
            Ref(keys.NAMESPACES, "", name), lambda h: h.settled_by(uid, version)
        )
        self._place(name, placed, holds)

    def forget(self, ref: Ref, uid: str = "") -> None:
        """Record a deletion. A relist does not know the uid of what it finds gone."""
        version = self.version(ref) or 0
        holds = self._unsettled(ref, lambda hold: hold.settled_by_deletion(uid, version))
        if ref.kind == keys.NAMESPACES:
            self._namespace_versions.pop(ref.name, None)
            self._place(ref.name, None, holds)
        else:
            self._ending.pop(ref, None)
            self._set(ref, None, holds)

    def end_pods(self, unix_time: float) -> None:
        """Stop charging for pods whose grace period is over. No event marks that moment."""
        for ref in [ref for ref, moment in self._ending.items() if moment < unix_time]:
            del self._ending[ref]
            entry = self._accounts[ref.namespace].entries[ref.kind][ref.name]
            self._set(ref, Observed(pods.ended(entry.charge), entry.version), self.holds_on(ref))

    def hold(self, ref: Ref, hold: Hold[Any]) -> None:
        if hold.after and (self.version(ref) or 0) > hold.after:
            return  # The write will conflict, and be reviewed again.
        if hold.owner:
            self.owners.held(hold.owner, ref.name)
        self._set_holds(ref, [*(h for h in self.holds_on(ref) if not h.repeats(hold)), hold])

    def expire(self, ref: Ref, hold: Hold[Any], live_version: int | None) -> None:
        """End an overdue hold, unless a live read shows a version that the watch has not."""
        cached = self.version(ref)
        if live_version is not None and (cached is None or cached < live_version):
            return
        self.owners.lapsed(hold.owner, ref.name)
        self._set_holds(ref, [other for other in self.holds_on(ref) if other is not hold])

    def _unsettled(self, ref: Ref, settled: Callable[[Hold[Any]], bool]) -> list[Hold[Any]]:
        remaining = []
        for hold in self.holds_on(ref):
            if settled(hold):
                self.owners.landed(hold.owner)
            else:
                remaining.append(hold)
        return remaining

    def _set_holds(self, ref: Ref, holds: list[Hold[Any]]) -> None:
        if ref.kind == keys.NAMESPACES:
            self._place(ref.name, self.tree.placed.get(ref.name), holds)
        else:
            self._set(ref, self.account(ref.namespace).entry(ref.kind, ref.name), holds)

    def _set(self, ref: Ref, entry: Observed | None, holds: list[Hold[Charge]]) -> None:
        """Replace what is known of one object, and move every total by the difference."""
        kind, namespace, name = ref
        account = self._accounts.get(namespace) or self._accounts.setdefault(namespace, Account())
        entries = account.entries.setdefault(kind, {})
        old_entry, old_holds = entries.get(name), account.holds.pop((kind, name), [])
        recharged = (old_entry and old_entry.charge) is not (entry and entry.charge)
        if recharged or holds or old_holds:
            self._post(ref, account, old_entry, old_holds, -1, recharged=recharged)
            self._post(ref, account, entry, holds, +1, recharged=recharged)
        if entry:
            entries[name] = entry
        else:
            entries.pop(name, None)
        if not entries:
            del account.entries[kind]
        if holds:
            account.holds[kind, name] = holds
            self._holding.add(namespace)
        elif not account.holds:
            self._holding.discard(namespace)
            if not account.entries:
                del self._accounts[namespace]

    def _post(
        self,
        ref: Ref,
        account: Account,
        entry: Observed | None,
        holds: list[Hold[Charge]],
        sign: int,
        *,
        recharged: bool,
    ) -> None:
        charge = entry.charge if entry and recharged else None
        if charge:
            account.post(charge, sign)
        elif not holds:
            return
        for budget, certain in self.budgets_over(ref.namespace).items():
            quota = budget.quota
            if charge and quota.covers(charge.traits):
                budget.post(charge.amounts, sign, used=certain)
                self.changed.add(quota.id)
            if holds and ref.kind in quota.kinds:
                budget.post(excess(quota, entry, holds), sign, used=False)

    def _place(self, name: str, placed: Placement | None, holds: list[Hold[Placement]]) -> None:
        if (placed, holds) != (self.tree.placed.get(name), self.tree.held.get(name, [])):
            self.tree.place(name, placed, holds)
            self._relink([name])

    # Quotas

    def put_quota(self, quota: Quota) -> None:
        self.changed.add(quota.id)
        old = self.budgets.get(quota.id)
        if old and old.quota.same_sums(quota):
            old.quota = quota  # New limits on the same sums: nothing to count again.
            return
        self.drop_quota(quota.id)
        budget = self.budgets[quota.id] = Budget(quota)
        if old:
            budget.refusals = old.refusals
        index, key = self._index_of(quota)
        index[key] = sorted([*index.get(key, ()), budget], key=lambda other: other.quota.id)
        self._relink(self._roots_of(quota))

    def drop_quota(self, quota_id: QuotaId) -> None:
        budget = self.budgets.pop(quota_id, None)
        if budget is None:
            return
        index, key = self._index_of(budget.quota)
        index[key].remove(budget)
        if not index[key]:
            del index[key]
        self._relink(self._roots_of(budget.quota))

    def _index_of(self, quota: Quota) -> tuple[dict[str, list[Budget]], str]:
        if not quota.is_project:
            return self._in_namespace, quota.id.namespace
        return self._in_project, quota.members.name

    def _roots_of(self, quota: Quota) -> list[str]:
        if not quota.is_project:
            return [quota.id.namespace]
        labelled = [
            name for name, at in self.tree.placed.items() if at.project == quota.members.name
        ]
        return [*labelled, *self.tree.held]

    # Which budgets apply where

    def _walk(self, name: str) -> Over:
        tree = self.tree
        certain = self.hrqs_in(tree.lineage(name))
        if self._in_project:
            certain += self.project_quotas([tree.project(name)])
        over = dict.fromkeys(certain, True)
        if tree.held:
            possible = self.hrqs_in(tree.possible_lineage(name))
            for budget in possible + self.project_quotas(
                tree.possible_projects(tree.options(name))
            ):
                over.setdefault(budget, False)
        return over

    def _relink(self, roots: list[str]) -> None:
        """Work out the budgets over these subtrees again, and move their usage to match.

        Namespaces that gain and lose the same budgets are summed first and moved as one.
        """
        found: dict[str | None, Over] = {}
        moves: dict[tuple[_Links, _Links], list[str]] = {}
        last: tuple[Over, Over, list[str]] = (_NOWHERE, _NOWHERE, [])
        for name in (
            name for root in roots if root not in found for name in self.tree.subtree(root)
        ):
            placed = self.tree.placed.get(name)
            new = None
            if placed and not (
                placed.project or name in self.tree.held or name in self._in_namespace
            ):
                new = found.get(placed.parent)
            found[name] = new = self._walk(name) if new is None else new
            old = self._over.pop(name, _NOWHERE)
            if new:
                self._over[name] = new
            if old is not last[0] or new is not last[1]:
                lost, gained = old.items() - new.items(), new.items() - old.items()
                last = (old, new, moves.setdefault((frozenset(lost), frozenset(gained)), []))
            last[2].append(name)
        for (lost_links, gained_links), namespaces in moves.items():
            if lost_links or gained_links:
                self._move(namespaces, lost_links, gained_links)
        # Even with no usage moved, a cycle or a missing parent may have come or gone.
        self.changed.update(budget.quota.id for budget in self.hrqs_in(filter(None, found)))

    def _move(self, namespaces: list[str], lost: _Links, gained: _Links) -> None:
        sums: dict[Traits, Amounts] = {}
        for name in namespaces:
            for traits, amounts in self.account(name).sums.items():
                add(sums.setdefault(traits, {}), amounts)
        holding = [self._accounts[name] for name in self._holding.intersection(namespaces)]
        for sign, links in ((-1, lost), (+1, gained)):
            for budget, certain in links:
                for traits, amounts in sums.items():
                    if budget.quota.covers(traits):
                        budget.post(amounts, sign, used=certain)
                for account in holding:
                    budget.post(account.held(budget.quota), sign, used=False)
                if certain and sign > 0:
                    budget.members.update(namespaces)
                elif certain:
                    budget.members.difference_update(namespaces)
                self.changed.add(budget.quota.id)
