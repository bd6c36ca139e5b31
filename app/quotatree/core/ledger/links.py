"""Which budgets are over which namespace, as quotas and the tree change."""

from collections.abc import Collection, Iterable, Set
from itertools import islice

from quotatree.core.ledger.books import NOWHERE, Books, Over
from quotatree.core.ledger.budget import Budget
from quotatree.core.quotas.quota import Quota, QuotaId

_Links = frozenset[tuple[Budget, bool]]
SLICE = 500  # Linking this many namespaces takes about 3 ms.
_CHILDREN_IN_A_SLICE = 50  # So does updating the caps of this many children.


def _child_terms(quota: Quota) -> object:
    """Return all of a quota that its child caps are made from."""
    if not quota.each_child:
        return None
    return quota.each_child, quota.excepted, quota.selection, quota.enforcing, quota.contact


def _counted_alike(one: Quota, other: Quota) -> set[str]:
    """Return the keys under which both quotas count the same objects."""
    if one.selection != other.selection:
        return set()
    ones, others = ({(x.key, x.kinds) for x in quota.counted} for quota in (one, other))
    return {key for key, _ in ones & others} - {key for key, _ in ones ^ others}


def _without(over: Over, dropped: set[Budget]) -> Over:
    rest = dict(over)
    for budget in dropped:
        rest.pop(budget, None)
    return rest


class Links(Books):
    """The part of the ledger that follows quotas and namespaces, and not single objects."""

    def touch_projects_under(self, namespace: str) -> None:
        """Whether a project's member is unbounded depends on the HRQs above it."""
        if self._project_quotas:
            own = (self.tree.placed.get(name) for name in self.tree.subtree(namespace))
            projects = {self.tree.project(namespace), *(at.project for at in own if at)}
            self.touched.quotas.update(b.quota.id for b in self.project_quotas(projects))

    def postpone_links(self) -> None:
        """Have a new ledger keep only each namespace's own sums, until `make_links`.

        A budget then takes each namespace's sums once, and not each object's charge.
        """
        self.links_postponed = True

    def make_links(self) -> None:
        """Link every quota and child cap in one step."""
        self.linking.clear()
        self.update_children(list(self.child_caps.outdated))
        self.links_postponed = False
        self._link_afresh()

    def put_quota(self, quota: Quota, *, in_slices: bool = False) -> None:
        """With `in_slices`, the work for many namespaces is left to `link_more`."""
        old = self.budgets.get(quota.id)
        caps_before = _child_terms(old.quota) if old else None
        self._put_budget(quota, in_slices=in_slices)
        if caps_before != _child_terms(quota):
            self._outdate_children(quota.id.namespace, in_slices=in_slices)

    def drop_quota(self, quota_id: QuotaId, *, in_slices: bool = False) -> None:
        old = self.budgets.get(quota_id)
        self._drop_budget(quota_id)
        if old and old.quota.each_child:
            self._outdate_children(quota_id.namespace, in_slices=in_slices)

    def _outdate_children(self, parent: str, *, in_slices: bool) -> None:
        children = dict.fromkeys(self.tree.children(parent))
        if in_slices and len(children) > _CHILDREN_IN_A_SLICE:
            self.child_caps.outdated |= children
        else:
            self.update_children(children)

    def update_children(self, children: Iterable[str]) -> None:
        """Bring these children's caps up to date."""
        caps = self.child_caps.by_child
        for child in children:
            before = set(caps.get(child, ()))
            if not self.child_caps.update(child):
                if self.guarantees.by_namespace:
                    self._relink_guarantees(self.tree.subtree(child))
            elif before.issuperset(after := caps.get(child, ())):
                self._unlink(before.difference(after), self.tree.subtree(child))
            else:
                self._relink(self.tree.subtree(child))

    def _put_budget(self, quota: Quota, *, in_slices: bool) -> None:
        self.touched.quotas.add(quota.id)
        old = self.budgets.get(quota.id)
        if old and old.quota.same_sums(quota):
            # These are new limits on the same sums, so nothing is counted again.
            before, old.quota = old.quota, quota
            promises = {(q.guarantees, q.enforcing or not q.guarantees) for q in (before, quota)}
            if len(promises) > 1:
                self._relink_guarantees(self.tree.subtree(quota.members.name))
            return
        if old and old.quota.members == quota.members:
            self._count_again(old, quota)
            return
        self._drop_budget(quota.id)
        budget = self.budgets[quota.id] = Budget(quota)
        if old:
            budget.refusals, budget.refusals_by_key = old.refusals, old.refusals_by_key
        index, name = self._index(quota), quota.members.name
        index[name] = sorted([*index.get(name, ()), budget], key=lambda other: other.quota.id)
        members = self._reach(quota)
        # An edit must keep the old limits in force, so it cannot wait.
        if in_slices and not old and len(members) > SLICE:
            self.linking[budget] = [*reversed(members)]
            self._count_keys([quota.id.namespace])
        else:
            self._relink(members)

    def _count_again(self, budget: Budget, quota: Quota) -> None:
        """Give a budget a quota with other keys or scopes. Its links stay as they are."""
        known = {key: budget.used.get(key, 0) for key in _counted_alike(budget.quota, quota)}
        moving = self.tree.subtrees(self.tree.held)
        # Accounts lie in memory in about this order, and are summed twice as fast in it.
        reach = self._reach(quota)
        members = [name for name in reach if name in budget.members]
        joining = [name for name in moving if self.budgets_over(name).get(budget) is False]
        budget.quota = quota
        budget.forget_totals()
        budget.used = known
        self._move(members, frozenset(), frozenset({(budget, True)}), quota.keys.difference(known))
        self._move(joining, frozenset(), frozenset({(budget, False)}))
        self._relink_guarantees(() if quota.is_project else reach)
        self._count_keys([quota.id.namespace])

    def link_more(self) -> None:
        """Do a slice of the work that changes of quotas have left."""
        if self.linking:
            self._link_a_new_quota()
        elif self.child_caps.outdated:
            self.update_children(list(islice(self.child_caps.outdated, _CHILDREN_IN_A_SLICE)))
        else:
            self._touch_some_freed()

    def _link_a_new_quota(self) -> None:
        """Put a slice of its namespaces under a new quota.

        Until all are, its totals are too low. So it refuses nothing falsely, and is not Ready.
        """
        budget, left = next(iter(self.linking.items()))
        self._link(reversed(left[-SLICE:]))
        del left[-SLICE:]
        if not left:
            del self.linking[budget]
            self.touched.quotas.add(budget.quota.id)
            if not budget.quota.is_project:
                self._relink_guarantees(self.tree.subtree(budget.quota.members.name))

    def _drop_budget(self, quota_id: QuotaId) -> None:
        budget = self.budgets.pop(quota_id, None)
        if budget is None:
            return
        self.linking.pop(budget, None)
        index, name = self._index(budget.quota), budget.quota.members.name
        index[name].remove(budget)
        if not index[name]:
            del index[name]
        self._unlink({budget}, self._reach(budget.quota))
        self._count_keys([quota_id.namespace])

    def _unlink(self, dropped: set[Budget], subtrees: Collection[str]) -> None:
        """Take budgets off the namespaces under them. No other budget's totals change by that."""
        last_old = last_new = NOWHERE  # Siblings come in a row, and go on sharing their links.
        for name in subtrees:
            old = self._over.get(name, NOWHERE)
            if old is not last_old:
                last_old, last_new = old, _without(old, dropped)
            if last_new:
                self._over[name] = last_new
            elif old:
                del self._over[name]
                self._freed.append(name)
        self._relink_guarantees(subtrees)
        self._touch_some_freed()

    def _touch_some_freed(self) -> None:
        self.touched.namespaces.update(self._freed[-SLICE:])
        del self._freed[-SLICE:]

    def _index(self, quota: Quota) -> dict[str, list[Budget]]:
        return self._project_quotas if quota.is_project else self._hrqs

    def _reach(self, quota: Quota) -> dict[str, None]:
        """Return every namespace that a quota covers, or may once the held moves have landed."""
        held = self.tree.held if quota.is_project else ()
        return self.tree.subtrees([*self._tops(quota.members), *held])

    def _link_afresh(self) -> None:
        """Forget every link and total, and work them out from the accounts' sums."""
        self._over = {}
        for budget in (*self.budgets.values(), *self.child_caps.by_id.values()):
            budget.forget_totals()
            budget.members, budget.kept = set(), None
        self.guarantees.by_namespace.clear()
        self._relink(self.tree.subtrees([*self._hrqs, *self.tree.placed, *self.tree.held]))

    def _walk(self, name: str) -> Over:
        tree = self.tree
        certain = self.budgets_in(tree.lineage(name))
        if self._project_quotas:
            certain += self.project_quotas([tree.project(name)])
        over = dict.fromkeys(certain, True)
        if tree.held:
            projects = tree.possible_projects(tree.options(name))
            possible = self.possible_budgets_in(tree.possible_lineage(name))
            for budget in possible + self.project_quotas(projects):
                over.setdefault(budget, False)
        return over

    def _work_out(self, name: str, found: dict[str, Over]) -> Over:
        """Return the budgets over a namespace. `found` remembers those over its parent."""
        placed = self.tree.placed.get(name)
        if not (placed and placed.parent) or placed.project or name in self.tree.held:
            return self._walk(name)
        if (above := found.get(placed.parent)) is None:
            above = found[placed.parent] = self._walk(placed.parent)
        if name not in self._hrqs and name not in self.child_caps.by_child:
            return above
        own = dict.fromkeys(self.budgets_in([name]), True)
        # Its own come first, and are certain even if a cycle puts them over its parent too.
        return {**own, **above, **own}

    def _relink(self, subtrees: Collection[str]) -> None:
        """Link these namespaces again. All that are below one of them must be among them."""
        self._link(subtrees)
        self._relink_guarantees(subtrees)
        self._count_keys(subtrees)

    def _count_keys(self, namespaces: Iterable[str]) -> None:
        for name in namespaces:
            if name in self._keys_in:
                root, count = self._keys_in.pop(name)
                self.keys_in_tree[root] -= count
                if not self.keys_in_tree[root]:
                    del self.keys_in_tree[root]
            if name in self._hrqs:
                root = self.tree.lineage(name)[-1]
                if count := sum(len(budget.quota.keys) for budget in self._hrqs[name]):
                    self._keys_in[name] = root, count
                    self.keys_in_tree[root] += count

    def _link(self, namespaces: Iterable[str]) -> None:
        """Work out the budgets over these namespaces again, and move their usage to match.

        Namespaces that gain and lose the same budgets are summed first and moved as one.
        """
        if self.links_postponed:
            return
        found: dict[str, Over] = {}
        groups: dict[tuple[_Links, _Links], list[str]] = {}
        # Siblings come in a row and share their links, so most join the group of the one before.
        last_old = last_new = NOWHERE
        group: list[str] = []
        for name in namespaces:
            new = found[name] = self._work_out(name, found)
            old = self._over.pop(name, NOWHERE)
            if new:
                self._over[name] = new
            if not (old and new) and (old or new):
                self.touched.namespaces.add(name)
            if old is not last_old or new is not last_new:
                lost, gained = old.items() - new.items(), new.items() - old.items()
                group = groups.setdefault((frozenset(lost), frozenset(gained)), [])
                last_old, last_new = old, new
            group.append(name)
        for (lost_links, gained_links), members in groups.items():
            # The totals of a budget that has been dropped need no keeping.
            lost_links = frozenset(x for x in lost_links if self.budget(x[0].quota.id) is x[0])
            if lost_links or gained_links:
                self._move(members, lost_links, gained_links)

    def _relink_guarantees(self, namespaces: Iterable[str]) -> None:
        self.touched.quotas.update(b.quota.id for b in self.guarantees.relink(namespaces))

    def _move(
        self, namespaces: list[str], lost: _Links, gained: _Links, only: Set[str] | None = None
    ) -> None:
        """With `only`, stored objects are counted under just these keys."""
        sums = self.sums_of(namespaces, only)
        holding = [
            self.accounts_in_flight[name] for name in self.accounts_in_flight.keys() & namespaces
        ]
        vacancies = [
            vacancy
            for name in self.accounts_with_vacancies.keys() & namespaces
            for vacancy in self.accounts[name].vacancies.values()
        ]
        for sign, links in ((-1, lost), (+1, gained)):
            for budget, certain in links:
                for traits, amounts in sums.items():
                    if budget.quota.covers(traits):
                        budget.post(amounts, sign, used=certain)
                for account in holding:
                    budget.post(account.held(budget.quota), sign, used=False)
                for vacancy in vacancies:
                    budget.post_vacancy(vacancy, sign, certain=certain)
                if certain and sign > 0:
                    budget.members.update(namespaces)
                elif certain:
                    budget.members.difference_update(namespaces)
                budget.postings += 1
                self.touched.quotas.add(budget.quota.id)
