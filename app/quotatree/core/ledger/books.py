"""What the ledger has written down, and the ways to read it. Nothing here changes a total."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Set
from dataclasses import dataclass, field

from quotatree.core.costs import keys
from quotatree.core.costs.charge import Amounts, add
from quotatree.core.costs.quantity import ONE
from quotatree.core.costs.scopes import Traits
from quotatree.core.ledger.account import Account, Sums
from quotatree.core.ledger.budget import Budget, Guarantee
from quotatree.core.ledger.child_caps import ChildCaps
from quotatree.core.ledger.guarantees import Guarantees, Headroom, Slot, headroom_in, out_of_reach
from quotatree.core.ledger.loans import Loans
from quotatree.core.ledger.room import QuotaRoom, Room
from quotatree.core.ledger.tree import EditableTree
from quotatree.core.ledger.vacancies import NO_VACANCY, Vacancy
from quotatree.core.quotas.quota import InProject, Limit, Members, Quota, QuotaId

# The budgets over a namespace, nearest first, each with whether it is certain. One that is not
# applies only if a held move lands, and carries the namespace's whole usage as `held`.
Over = Mapping[Budget, bool]
NOWHERE: Over = {}
_EMPTY = Account()
NAMESPACE = Traits(keys.NAMESPACES)


@dataclass(slots=True)
class Touched:
    """What has changed in a ledger since its owner last looked."""

    quotas: set[QuotaId] = field(default_factory=set)  # Their use, limits or members changed.
    namespaces: set[str] = field(default_factory=set)  # They got a first quota, or lost their last.


class Books:
    def __init__(self) -> None:
        self.tree = EditableTree()
        self.budgets: dict[QuotaId, Budget] = {}
        self.touched = Touched()
        self.accounts: dict[str, Account] = {}
        self.accounts_in_flight: dict[str, Account] = {}  # Those with holds or reserves.
        self.accounts_with_vacancies: dict[str, Account] = {}
        # These are new quotas, each with the namespaces that are yet to be linked to it.
        self.linking: dict[Budget, list[str]] = {}
        # These have lost their last quota, and are yet to be named in `touched`.
        self._freed: list[str] = []
        self.links_postponed = False  # If so, no budget is over any namespace yet.
        self._over: dict[str, Over] = {}
        self._hrqs: dict[str, list[Budget]] = {}  # By namespace.
        self._project_quotas: dict[str, list[Budget]] = {}  # By project.
        self.keys_in_tree: Counter[str] = Counter()  # How many its HRQs have in all, by its root.
        self._keys_in: dict[str, tuple[str, int]] = {}  # Each namespace's root, and its own part.
        self.loans = Loans(self.account)
        self.child_caps = ChildCaps(self.tree, self._hrqs)
        self.guarantees = Guarantees(self.tree, self._hrqs, self.child_caps, self.linking)

    @property
    def is_linking(self) -> bool:
        """Whether `link_more` has anything left to do."""
        return bool(self.linking or self.child_caps.outdated or self._freed)

    def budget(self, quota_id: QuotaId) -> Budget | None:
        """Return a quota's budget, or a child cap's."""
        return self.budgets.get(quota_id) or self.child_caps.by_id.get(quota_id)

    def account(self, namespace: str) -> Account:
        return self.accounts.get(namespace, _EMPTY)

    def budgets_over(self, namespace: str) -> Over:
        return self._over.get(namespace, NOWHERE)

    def quotas_over(self, namespace: str) -> list[Quota]:
        return [budget.quota for budget, certain in self.budgets_over(namespace).items() if certain]

    def vacancy(self, namespace: str, workload: str) -> Vacancy:
        return self.account(namespace).vacancies.get(workload, NO_VACANCY)

    def rooms_over(
        self, namespace: str, *, with_holds: bool = False, workload: str = ""
    ) -> dict[Budget, QuotaRoom]:
        """Return the figures of each budget over a namespace, as that namespace sees them.

        The vacancy of the `workload` with this uid is open to it.
        """
        over, vacancy = self.budgets_over(namespace), self.vacancy(namespace, workload)
        certain = [budget for budget, is_certain in over.items() if is_certain]
        headroom = {key: headroom_in(certain, key) for b in over for key in b.kept or ()}
        rooms = {}
        for budget in over:
            kept, own = {}, {}
            for key, total in (budget.kept or {}).items():
                found = headroom[key].get(budget, Headroom())
                own[key] = found.with_holds if with_holds else found.stored
                kept[key] = (total.with_holds if with_holds else total.stored) - max(0, own[key])
            used = budget.totals if with_holds else budget.used
            lent = {key: self.lent(budget, key) for key in budget.quota.surge_keys}
            own_vacancy = vacancy.amounts(budget.quota, with_holds=with_holds)
            vacant = {
                key: amount - own_vacancy.get(key, 0)
                for key, amount in (budget.unfilled if with_holds else budget.vacant).items()
            }
            rooms[budget] = QuotaRoom(budget.quota, used, kept, own, lent, vacant, own_vacancy)
        return rooms

    def room_of(self, budget: Budget, limit: Limit) -> Room:
        """Return a limit's room by stored objects, as a namespace with no guarantee sees it."""
        used, kept = budget.used.get(limit.key, 0), budget.kept_of(limit.key).stored
        lent, vacant = self.lent(budget, limit.key), budget.vacant.get(limit.key, 0)
        return Room(limit.hard, used, kept, 0, lent, limit.surge, vacant)

    def lent(self, budget: Budget, key: str) -> int:
        return self.loans.lent(budget, key)

    def size_without_loan(
        self, budget: Budget, key: str, namespace: str, borrower: str
    ) -> int | None:
        return self.loans.size_without(budget, key, namespace, borrower)

    def hrqs_in(self, namespaces: Iterable[str]) -> list[Budget]:
        return [budget for name in namespaces for budget in self._hrqs.get(name, ())]

    def budgets_in(self, namespaces: Iterable[str]) -> list[Budget]:
        """Return each namespace's HRQs, and the child caps that its parent puts on it."""
        if not self.child_caps.by_child:
            return self.hrqs_in(namespaces)
        hrqs, caps = self._hrqs, self.child_caps.certain_in
        return [budget for name in namespaces for budget in (*hrqs.get(name, ()), *caps(name))]

    def possible_budgets_in(self, namespaces: Collection[str]) -> list[Budget]:
        """Return those too that a namespace gets if its held change lands."""
        caps = self.child_caps.by_child
        return self.hrqs_in(namespaces) + [cap for n in namespaces for cap in caps.get(n, ())]

    def out_of_reach(self, quota: Quota) -> Amounts:
        """Return the part of each of a quota's guarantees that a child cap makes unusable."""
        over = self.budgets_in(self.tree.lineage(quota.id.namespace)) if quota.guarantees else ()
        return out_of_reach(quota, (each.quota for each in over if each.quota.is_child_cap))

    def outdated_children(self, namespace: str) -> list[str]:
        """Return those at or above a namespace whose child caps are yet to follow a change."""
        outdated = self.child_caps.outdated
        lineage = self.tree.possible_lineage(namespace) if outdated else ()
        return [name for name in lineage if name in outdated]

    def guarantees_in(self, namespace: str) -> Mapping[Slot, Guarantee]:
        return self.guarantees.by_namespace.get(namespace, {})

    def project_quotas(self, projects: Iterable[str | None]) -> list[Budget]:
        found = self._project_quotas
        return [budget for name in projects for budget in found.get(name or "", ())]

    def count(self, quota: Quota, namespaces: Iterable[str]) -> Amounts:
        """Add up from scratch what these namespaces' stored objects cost under a quota."""
        used: Amounts = {}
        counts_them = quota.covers(NAMESPACE)
        for name in namespaces:
            add(used, self.account(name).used(quota))
            if counts_them:
                add(used, {keys.NAMESPACE_COUNT: ONE})
        return used

    def members_of(self, quota: Quota) -> set[str]:
        """The namespaces that a quota would cover, were it in the ledger."""
        tops = self._tops(quota.members)
        return {n for top in tops for n in self.tree.subtree(top, same_project=quota.is_project)}

    def sums_of(self, namespaces: Collection[str], only: Set[str] | None = None) -> Sums:
        """Add up their stored objects, under every key or `only` some."""
        sums: Sums = {}
        if only is None or keys.NAMESPACE_COUNT in only:
            # A namespace is counted by its links alone, so it needs no account for that.
            sums[NAMESPACE] = {keys.NAMESPACE_COUNT: len(namespaces) * ONE}
        for name in namespaces:
            for traits, amounts in self.accounts.get(name, _EMPTY).sums.items():
                if (totals := sums.get(traits)) is None:
                    totals = sums[traits] = {}
                for key in amounts if only is None else amounts.keys() & only:
                    totals[key] = totals.get(key, 0) + amounts[key]
        return sums

    def _tops(self, members: Members) -> list[str]:
        """The namespaces at the top of the subtrees that make up these members."""
        if isinstance(members, InProject):
            return [name for name, at in self.tree.placed.items() if at.project == members.name]
        return [members.name]
