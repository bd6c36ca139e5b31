"""Lays manifests over the cluster as the user sees it, and adds up what they ask of each quota."""

from collections.abc import Iterator
from contextlib import contextmanager

from quotatree.cli.plugin.demands import Demand, Demands, HiddenError, Manifest, of_new_namespace
from quotatree.cli.plugin.inventory import Inventory
from quotatree.cli.plugin.view import Reported, View
from quotatree.cluster.errors import SetupError
from quotatree.core import Json, names
from quotatree.core.costs import keys
from quotatree.core.costs.charge import Amounts, add
from quotatree.core.costs.quantity import QuantityError
from quotatree.core.quotas.quota import Quota, QuotaId
from quotatree.core.quotas.reading import read_quota
from quotatree.core.quotas.validation import problems_with, quoted
from quotatree.core.verdicts.verdict import must_specify


class Sums:
    def __init__(self, view: View, inventory: Inventory, manifests: list[Manifest]) -> None:
        self._view, self._inventory, self._manifests = view, inventory, manifests
        self.rows: list[Json] = []
        self.problems: list[str] = []
        self.hidden: list[str] = []  # Why the rows may not be all that applies.
        self._new_namespaces: list[str] = []
        self._natives: dict[QuotaId, Reported] = {}
        self._members: dict[QuotaId, set[str]] = {}  # As the stored status counted them.
        self._stored: dict[QuotaId, Reported] = {}
        self._lay_over()
        self._add_up()

    def quotas_over(self, namespace: str) -> list[Quota]:
        natives = [s for quota_id, s in self._natives.items() if quota_id.namespace == namespace]
        return [reported.quota for reported in (*natives, *self._view.over(namespace))]

    @contextmanager
    def _reading(self, what: object) -> Iterator[None]:
        """No server may have validated a manifest, so any field may be missing or mistyped."""
        try:
            yield
        except HiddenError as error:
            self.hidden.append(str(error))
        except QuantityError as error:
            raise SetupError(f"{what}: {quoted(error.value)} {error}") from error
        except KeyError as error:
            raise SetupError(f"{what} has no field {error}") from error
        except (TypeError, ValueError, AttributeError) as error:
            raise SetupError(f"{what} has a field of the wrong type: {error}") from error

    def _lay_over(self) -> None:
        view = self._view
        placed = [manifest for manifest in self._manifests if manifest.kind == keys.NAMESPACES]
        used = {m.namespace for m in self._manifests if m.namespace} | {m.name for m in placed}
        for name in used:
            view.look_up(name, must_exist=False)
        budgets = view.ledger.budgets
        self._members = {quota_id: set(budget.members) for quota_id, budget in budgets.items()}
        for manifest in placed:
            old = view.namespaces.get(manifest.name, {}).get("metadata")
            self._new_namespaces += [] if old else [manifest.name]
            with self._reading(manifest):  # Applying keeps labels that the manifest does not name.
                metadata = manifest.obj["metadata"]
                merged = {
                    field: (old or {}).get(field, {}) | (metadata.get(field) or {})
                    for field in ("labels", "annotations")
                }
                view.put_namespace({"metadata": metadata | merged})
        hands_out = placed or any(m.kind == keys.RESOURCE_QUOTAS for m in self._manifests)
        if hands_out and not view.sees_projects:
            self.hidden.append("you may not list ProjectQuotas")
        for name in sorted(used):
            self.hidden += [spot.partition(",")[0] for spot in view.blind_spots(view.look_up(name))]
            natives = view.natives(name)
            if natives is None:
                self.hidden.append(f'you may not read the ResourceQuotas in "{name}"')
            self._natives |= {reported.quota.id: reported for reported in natives or ()}
        self._stored = view.reports | self._natives
        for manifest in self._manifests:
            if manifest.kind in (*names.API_VERSIONS, keys.RESOURCE_QUOTAS):
                self._lay_quota(manifest)

    def _lay_quota(self, manifest: Manifest) -> None:
        with self._reading(manifest):
            if problems := problems_with(manifest.kind, manifest.obj):
                raise SetupError(f"{manifest}: {problems[0]}")
            if manifest.kind == keys.RESOURCE_QUOTAS:
                quota = read_quota(manifest.kind, manifest.obj)
                self._natives[quota.id] = Reported(quota, {}, {})
            else:
                self._view.put_quota(manifest.kind, manifest.obj)

    def _add_up(self) -> None:
        asked: dict[QuotaId, Amounts] = {}
        quotas: dict[QuotaId, Quota] = {}
        for source, demand in self._demands():
            for quota in self.quotas_over(demand.namespace):
                if quota.covers(demand.charge.traits):
                    quotas[quota.id] = quota
                    add(asked.setdefault(quota.id, {}), demand.charge.amounts, demand.times)
                    if quota.enforcing and (missing := must_specify(quota, demand.unspecified)):
                        self.problems.append(f"{source}: {quota.label}: {missing}")
        for quota_id, budget in self._view.ledger.budgets.items():
            joiners = budget.members - self._members.get(quota_id, budget.members)
            if joiners and budget.quota.is_project:
                quotas[quota_id] = budget.quota  # They bring their ResourceQuotas.
        for _, quota in sorted(quotas.items()):
            with self._reading(quota.label):
                self.rows += self._rows(quota, asked.get(quota.id, {}))

    def _demands(self) -> Iterator[tuple[str, Demand]]:
        demands = Demands(self._view.kubectl, self._inventory, self._manifests)
        for name in self._new_namespaces:
            yield from ((f"Namespace {name}", demand) for demand in of_new_namespace(name))
        for manifest in self._manifests:
            quotas, found = self.quotas_over(manifest.namespace), []
            with self._reading(manifest):
                found = list(demands.of(manifest, frozenset().union(*(q.kinds for q in quotas))))
            yield from ((str(manifest), demand) for demand in found)

    def _rows(self, quota: Quota, asked: Amounts) -> Iterator[Json]:
        stored, budget = self._stored.get(quota.id), self._view.ledger.budgets.get(quota.id)
        members = budget.members if budget else {quota.id.namespace}
        counted = self._members.get(quota.id, members)
        if stored and stored.quota.same_sums(quota) and quota.keys <= stored.used.keys():
            used = dict(stored.used)
            add(used, self._count(quota, counted - members), -1)
            # What moves into a tree is never refused. What joins a project can be.
            add(used if not quota.is_project else asked, self._count(quota, members - counted))
        elif budget and not self._view.sees_all_namespaces:
            raise HiddenError(f"you may not list the namespaces under {quota.label}")
        else:
            used = dict.fromkeys(quota.keys, 0) | self._count(quota, members)
        for limit in quota.limits:
            if more := asked.get(limit.key, 0):
                after = used[limit.key] + more
                yield Reported(quota, used, {}).row(limit) | {
                    "asked": limit.show(more),
                    "after": limit.show(after),
                    "over": more > 0 and after > limit.hard,
                }

    def _count(self, quota: Quota, namespaces: set[str]) -> Amounts:
        usage = self._inventory.usage(quota, namespaces - {*self._new_namespaces})
        if usage is None:
            raise HiddenError(f"you may not list all that {quota.label} counts")
        return usage
