"""The namespaces and quotas that the user may read, and a record of what they may not."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Self
from urllib.parse import quote

from quotatree.cli.plugin.asking import NoAnswerError, ask, in_batches
from quotatree.cli.plugin.kubectl import Kubectl, in_parallel
from quotatree.cli.plugin.reported import Reported, reported_by
from quotatree.cli.plugin.standing import standing_in
from quotatree.cluster import resources
from quotatree.cluster.errors import ApiError, SetupError
from quotatree.core import Json, names
from quotatree.core.copies import Source
from quotatree.core.costs import keys
from quotatree.core.costs.charge import Amounts, add
from quotatree.core.costs.rules import DEFAULT_RULES, Rules
from quotatree.core.inquiry import Inquiry
from quotatree.core.ledger.budget import Budget
from quotatree.core.ledger.placement import Placement, is_namespace_name, placement_of
from quotatree.core.ledger.totals import Ledger
from quotatree.core.quotas.fields import status_of
from quotatree.core.quotas.quota import QuotaId
from quotatree.core.quotas.reading import read_quota

_TREE_KINDS = (names.HRQS, names.HNC_HRQS)


class UserView:
    """The ledger here holds no objects. It says which quota covers which namespace.

    It is filled by `ask`, from the service, or by `read_all` and `look_up`, from the cluster.
    """

    def __init__(self, kubectl: Kubectl) -> None:
        self.kubectl = kubectl
        self.ledger = Ledger()
        self.rules, self.project_label = DEFAULT_RULES, names.DEFAULT_PROJECT_LABEL
        self.namespaces: dict[str, Json] = {}
        self.reports: dict[QuotaId, Reported] = {}
        self.unreadable: set[str] = set()  # Namespaces that the user may not get.
        self.hidden: set[str] = set()  # Namespaces whose HRQs the user may not list.
        self.forbidden: dict[str, str] = {}  # Those that the service kept back, and for what right.
        self.partial: set[str] = set()  # Those of which it kept back some descendants.
        self.still_used: dict[str, Json] = {}  # By each namespace that is being deleted.
        self.vacancies: dict[str, Json] = {}  # By the uid of their workloads.
        self.sources: dict[str, list[Source]] = {}  # The LimitRanges that each passes down.
        self.sees_all_namespaces = self.sees_projects = False
        self.unlisted: list[str] = []  # The kinds that `read_all` was forbidden to list.
        self._own_limits: dict[str, Json] = {}
        self._cap_totals: dict[QuotaId, Json] = {}  # A child cap has no status to read them from.
        self._looked_at: set[str] = set()
        self._listed_in_each = list(_TREE_KINDS)

    def ask(self, inquiry: Inquiry) -> Json:
        """Take in what the service tells this user, and return its answer."""
        answer = ask(self.kubectl, inquiry)
        self.forbidden |= answer["forbidden"]
        self.partial.update(answer["partial"])
        self.still_used |= answer["terminating"]
        self.vacancies |= {each["uid"]: each for each in answer["vacancies"]}
        self._own_limits |= answer.get("ownLimits") or {}
        for name, sources in (answer.get("sources") or {}).items():
            self.sources[name] = [Source(*each) for each in sources]
        if "rules" in answer:
            minor, classes = answer["rules"]
            self.rules = Rules(minor, frozenset(map(tuple, classes)))
            self.project_label = answer["projectLabel"]
        for name, at in answer["namespaces"].items():
            labels = {names.PARENT: at["parent"], self.project_label: at["project"]}
            self.namespaces.setdefault(name, {"metadata": {"name": name, "labels": labels}})
            self.ledger.observe_namespace(name, "", 0, Placement(**at))
        for quota in answer["quotas"]:
            quota["metadata"]["labels"] = {self.project_label: quota["project"]}
            self._recall_exceptions(quota)
            self.put_quota(quota["resource"], quota)
        self._cap_totals |= {QuotaId(*cap): totals for cap, totals in answer["childCaps"]}
        self._looked_at.update(answer["namespaces"])
        return answer

    def _recall_exceptions(self, quota: Json) -> None:
        """Each answer may name only some of the children that `eachChild` excepts."""
        metadata, each_child = quota["metadata"], quota["spec"].get(names.EACH_CHILD)
        known = self.reports.get(
            QuotaId(quota["resource"], metadata["namespace"], metadata["name"])
        )
        if each_child and known:
            each_child["except"] = [*known.quota.excepted, *(each_child.get("except") or ())]

    def read_all(self) -> Self:
        """Read every namespace and quota, where the user may list them in the whole cluster."""
        kinds = names.PROJECT_QUOTAS, *_TREE_KINDS
        paths = [resources.NAMESPACES.path(), *(resources.QUOTAS[kind].path() for kind in kinds)]
        lists = in_parallel(self.kubectl.items, paths)
        by_kind = zip((keys.NAMESPACES, *kinds), lists, strict=True)
        self.unlisted = [kind for kind, found in by_kind if found is None]
        namespaces, projects, *trees = lists
        self.sees_all_namespaces, self.sees_projects = namespaces is not None, projects is not None
        self._listed_in_each = [kind for kind in _TREE_KINDS if kind in self.unlisted]
        labels = (status_of(quota).get("projectLabel") for quota in projects or ())
        self.project_label = next(filter(None, labels), self.project_label)
        for namespace in namespaces or ():
            self.put_namespace(namespace)
        for kind, found in zip(kinds, (projects, *trees), strict=True):
            for manifest in found or ():
                self.put_quota(kind, manifest)
        return self

    def complete(self, namespaces: list[str]) -> list[str]:
        """Have the service fill in these subtrees, if the user cannot. Return any notes."""
        if self.sees_all_namespaces and not self._listed_in_each:
            return []
        try:
            for some in in_batches(namespaces):
                self.ask(Inquiry(some, descendants=True))
        except NoAnswerError as error:
            return [f"{error}, so only what you may read yourself is shown"]
        return [
            f'some namespaces under "{name}" are hidden from you' for name in sorted(self.partial)
        ]

    def led(self) -> list[str]:
        """Return the top of each subtree that the user leads, if the service can tell."""
        try:
            return list(self.ask(Inquiry(led=True))["led"])
        except NoAnswerError:
            return []

    def ask_for_own_use(self, namespaces: Iterable[str]) -> list[str]:
        """Ask what those that are terminating or under a child cap use. No status says that.

        Return any notes.
        """
        placed, caps = self.ledger.tree.placed, self.ledger.child_caps.certain_in
        unknown = [
            name
            for name in namespaces
            if (name in placed and placed[name].terminating)
            or any(cap.quota.id not in self._cap_totals for cap in caps(name))
        ]
        try:
            for some in in_batches(unknown):
                self.ask(Inquiry(some, terminating=True))
        except NoAnswerError as error:
            return [f"{error}, so the use of capped children and terminating namespaces is unknown"]
        return []

    def put_namespace(self, namespace: Json) -> None:
        name = namespace["metadata"]["name"]
        self.namespaces[name] = namespace
        self.ledger.observe_namespace(name, "", 0, placement_of(namespace, self.project_label))

    def put_quota(self, kind: str, manifest: Json) -> None:
        quota = read_quota(kind, manifest, self.project_label, self.rules)
        self.reports[quota.id] = reported_by(quota, manifest)
        self.ledger.put_quota(self.reports[quota.id].quota)
        for name in self.reports[quota.id].status.get("excludedNamespaces") or ():
            self.ledger.observe_namespace(name, "", 0, Placement())

    def read_project(self, name: str) -> bool:
        """Return whether the project's caps can be seen. A tenant may get just its own by name."""
        if self.sees_projects:
            return True
        try:
            found = self.kubectl.get(
                resources.QUOTAS[names.PROJECT_QUOTAS].path(name=quote(name, safe=""))
            )
        except ApiError as error:
            if error.code != 403:
                raise
            return False
        if found:
            self.put_quota(names.PROJECT_QUOTAS, found)
        return found is not None

    def look_up(self, name: str, *, must_exist: bool = True) -> list[str]:
        """Read a namespace, its ancestors and their quotas, if allowed. Return the lineage."""
        tree = self.ledger.tree
        while not self.sees_all_namespaces:
            top = tree.lineage(name)[-1]
            if top in self.namespaces or top in self.unreadable or not is_namespace_name(top):
                break
            try:
                found = self.kubectl.get(resources.NAMESPACES.path(name=top))
            except ApiError as error:
                if error.code != 403:
                    raise
                self.unreadable.add(top)
                break
            if found is None:
                break
            self.put_namespace(found)
        if must_exist and name not in self.namespaces and name not in self.unreadable:
            raise SetupError(f'namespace "{name}" does not exist')
        self.read_quotas(tree.lineage(name))
        return tree.lineage(name)

    def read_quotas(self, namespaces: Iterable[str]) -> None:
        fresh = set(filter(is_namespace_name, namespaces)) - self._looked_at
        self._looked_at |= fresh
        asked = [(kind, name) for kind in self._listed_in_each for name in fresh]
        answers = in_parallel(
            lambda ask: self.kubectl.items(resources.QUOTAS[ask[0]].path(ask[1])), asked
        )
        for (kind, name), found in zip(asked, answers, strict=True):
            if found is None and kind == names.HRQS:  # Our roles grant both kinds together.
                self.hidden.add(name)
            for manifest in found or ():
                self.put_quota(kind, manifest)

    def blind_spots(self, namespaces: Iterable[str]) -> list[str]:
        """Say where limits may apply that the user cannot see."""
        notes = []
        for name in namespaces:
            if name in self.hidden:
                notes.append(f'you may not read the quotas in "{name}", so more limits may apply')
            if name in self.unreadable:
                notes.append(
                    f'you may not read namespace "{name}", so it may '
                    "have ancestors with more limits"
                )
        return notes

    def over(self, namespace: str) -> list[Reported]:
        """The HRQs, child caps and ProjectQuotas over a namespace, nearest first."""
        return list(map(self.report_of, self.ledger.budgets_over(namespace)))

    def budgets(self) -> dict[QuotaId, Budget]:
        """Those of the quotas, and of the child caps that they give."""
        return self.ledger.budgets | self.ledger.child_caps.by_id

    def report_of(self, budget: Budget) -> Reported:
        quota = budget.quota
        if not quota.is_child_cap:
            return self.reports[quota.id]
        return reported_by(quota, {"status": self._cap_totals.get(quota.id)})

    def all_reports(self) -> dict[QuotaId, Reported]:
        return {key: self.report_of(budget) for key, budget in self.budgets().items()}

    def natives(self, namespace: str) -> list[Reported]:
        """The namespace's own ResourceQuotas, without the mirror, as the service gave them."""
        found = []
        for obj in self._own_limits.get(namespace, {}).get(keys.RESOURCE_QUOTAS, ()):
            quota = read_quota(keys.RESOURCE_QUOTAS, obj, rules=self.rules)
            vacant = self.kept_for(self.vacancies, quota.id)
            found.append(replace(reported_by(quota, obj), vacant=vacant))
        return found

    def kept_for(self, workloads: Iterable[str], quota: QuotaId) -> Amounts:
        """Return what a quota keeps for the workloads with these uids."""
        total: Amounts = {}
        for uid in self.vacancies.keys() & workloads:
            for keeper, amounts in self.vacancies[uid]["keeps"]:
                if QuotaId(*keeper) == quota:
                    add(total, amounts)
        return total

    def limit_ranges(self, namespace: str) -> list[Json]:
        return list(self._own_limits.get(namespace, {}).get("limitranges", ()))

    def require(self, namespace: str) -> None:
        """Fail unless the service has told of this namespace."""
        if right := self.forbidden.get(namespace):
            standing = standing_in(self.kubectl, namespace)
            if not standing.is_absent:
                advice = standing.leads or "; check the name, or give that of a namespace of yours"
                raise SetupError(
                    f'you may not see the room in "{namespace}": that needs {right}{advice}'
                )
        if namespace not in self.namespaces:
            raise SetupError(f'namespace "{namespace}" does not exist')
