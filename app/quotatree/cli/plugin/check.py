"""`check`: would these manifests fit, taken together?"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager

from quotatree.cli.plugin.demands import Demand, Demands, HiddenError, Manifest, of_new_namespace
from quotatree.cli.plugin.inventory import Inventory
from quotatree.cli.plugin.screen import Cell, Screen, remarks, styled
from quotatree.cli.plugin.view import Standing, View
from quotatree.cluster.errors import SetupError
from quotatree.cluster.kubectl import Kubectl, in_parallel
from quotatree.core import Json, keys, names
from quotatree.core.charge import Amounts, add
from quotatree.core.placement import is_namespace_name
from quotatree.core.quantity import QuantityError
from quotatree.core.quota import Quota, QuotaId, read_quota
from quotatree.core.validation import problems_with, quoted
from quotatree.core.verdict import must_specify

_NO_ROOM = re.compile(
    r"(exceeded|failed) (hierarchical |project )?quota|pods will fit(?!.*\(warn only\))"
)
_UNCOUNTED = ("daemonsets.apps", "cronjobs.batch", "replicationcontrollers")


def report(kubectl: Kubectl, objects: list[Json]) -> Json:
    inventory = Inventory(kubectl)
    unique: dict[object, Manifest] = {}
    for index, obj in enumerate(objects):
        manifest = Manifest(inventory.kind_of(obj), obj)
        if not (manifest.name or obj["metadata"].get("generateName")):
            raise SetupError(f"a {obj['kind']} has no metadata.name")
        if manifest.namespace and not is_namespace_name(manifest.namespace):
            raise SetupError(f"{manifest}: {quoted(manifest.namespace)} is not a namespace's name")
        unique[manifest.kind, manifest.namespace, manifest.name or index] = manifest
    manifests = list(unique.values())
    try:
        return _Together(View(kubectl), inventory, manifests).report()
    except HiddenError as error:
        return _one_by_one(kubectl, manifests, str(error))


@contextmanager
def _reading(manifest: Manifest) -> Iterator[None]:
    """No server has validated these manifests, so any field may be missing or of the wrong type."""
    try:
        yield
    except QuantityError as error:
        raise SetupError(f"{manifest}: {quoted(error.value)} {error}") from error
    except KeyError as error:
        raise SetupError(f"{manifest} has no field {error}") from error
    except (TypeError, ValueError, AttributeError) as error:
        raise SetupError(f"{manifest} has a field of the wrong type: {error}") from error


class _Together:
    """Lays the manifests over the cluster as the user sees it, and adds up what they ask for."""

    def __init__(self, view: View, inventory: Inventory, manifests: list[Manifest]) -> None:
        self._view, self._inventory, self._manifests = view, inventory, manifests
        self._new_namespaces: list[str] = []
        self._natives: dict[QuotaId, Standing] = {}
        self._members: dict[QuotaId, set[str]] = {}  # As the stored status counted them.
        self._stored: dict[QuotaId, Standing] = {}

    def report(self) -> Json:
        self._lay_over()
        asked: dict[QuotaId, Amounts] = {}
        quotas: dict[QuotaId, Quota] = {}
        problems = []
        for source, demand in self._demands():
            for quota in self._quotas_over(demand.namespace):
                if quota.covers(demand.charge.traits):
                    quotas[quota.id] = quota
                    add(asked.setdefault(quota.id, {}), demand.charge.amounts, demand.times)
                    if quota.enforcing and (missing := must_specify(quota, demand.unspecified)):
                        problems.append(f"{source}: {quota.label}: {missing}")
        for quota_id, budget in self._view.ledger.budgets.items():
            if budget.quota.project is not None and budget.members - self._members.get(
                quota_id, budget.members
            ):
                quotas[quota_id] = budget.quota  # A namespace that joins brings its ResourceQuotas.
        rows = [
            row
            for _, quota in sorted(quotas.items())
            for row in self._rows(quota, asked.get(quota.id, {}))
        ]
        uncounted = [str(manifest) for manifest in self._manifests if manifest.kind in _UNCOUNTED]
        return {
            "fits": not problems and not any(row["over"] and row["enforcing"] for row in rows),
            "checked": "together",
            "objects": len(self._manifests),
            "limits": rows,
            "problems": problems,
            "notes": [f"the pods of {manifest} are not counted" for manifest in uncounted],
        }

    def _lay_over(self) -> None:
        view = self._view
        placed = [manifest for manifest in self._manifests if manifest.kind == keys.NAMESPACES]
        used = {m.namespace for m in self._manifests if m.namespace} | {m.name for m in placed}
        for name in used:
            view.look_up(name, must_exist=False)
        self._members = {
            quota_id: set(budget.members) for quota_id, budget in view.ledger.budgets.items()
        }
        for manifest in placed:
            old = view.namespaces.get(manifest.name, {}).get("metadata")
            self._new_namespaces += [] if old else [manifest.name]
            with _reading(manifest):  # Applying keeps the labels that the manifest does not name.
                metadata = manifest.obj["metadata"]
                merged = {
                    f: (old or {}).get(f, {}) | (metadata.get(f) or {})
                    for f in ("labels", "annotations")
                }
                view.put_namespace({"metadata": metadata | merged})
        sets_quotas = bool(placed) or any(m.kind == keys.RESOURCE_QUOTAS for m in self._manifests)
        for name in sorted(used):
            natives = view.natives(name)
            if blind := view.blind_spots(view.look_up(name)):
                raise HiddenError(blind[0].partition(",")[0])
            if natives is None:
                raise HiddenError(f'you may not read the ResourceQuotas in "{name}"')
            if sets_quotas and not view.sees_projects:
                raise HiddenError("you may not read ProjectQuotas")
            self._natives |= {standing.quota.id: standing for standing in natives}
        self._stored = view.standings | self._natives
        for manifest in self._manifests:
            if manifest.kind in (*names.API_VERSIONS, keys.RESOURCE_QUOTAS):
                self._lay_quota(manifest)

    def _lay_quota(self, manifest: Manifest) -> None:
        with _reading(manifest):
            if problems := problems_with(manifest.kind, manifest.obj):
                raise SetupError(f"{manifest}: {problems[0]}")
            if manifest.kind == keys.RESOURCE_QUOTAS:
                quota = read_quota(manifest.kind, manifest.obj)
                self._natives[quota.id] = Standing(quota, {}, {})
            else:
                self._view.put_quota(manifest.kind, manifest.obj)

    def _quotas_over(self, namespace: str) -> list[Quota]:
        natives = [s for quota_id, s in self._natives.items() if quota_id.namespace == namespace]
        return [standing.quota for standing in (*natives, *self._view.over(namespace))]

    def _demands(self) -> Iterator[tuple[str, Demand]]:
        demands = Demands(self._view.kubectl, self._inventory, self._manifests)
        for name in self._new_namespaces:
            yield from ((f"Namespace {name}", demand) for demand in of_new_namespace(name))
        for manifest in self._manifests:
            limited = frozenset(
                kind for quota in self._quotas_over(manifest.namespace) for kind in quota.kinds
            )
            with _reading(manifest):
                found = list(demands.of(manifest, limited))
            yield from ((str(manifest), demand) for demand in found)

    def _rows(self, quota: Quota, asked: Amounts) -> Iterator[Json]:
        stored, budget = self._stored.get(quota.id), self._view.ledger.budgets.get(quota.id)
        members = budget.members if budget else {quota.id.namespace}
        counted = self._members.get(quota.id, members)
        if stored and stored.quota.same_sums(quota) and quota.keys <= stored.used.keys():
            used = dict(stored.used)
            add(used, self._count(quota, counted - members), -1)
            # What moves into a tree is never refused. What joins a project can be.
            add(used if quota.project is None else asked, self._count(quota, members - counted))
        elif budget and not self._view.sees_all_namespaces:
            raise HiddenError(
                f"you may not list namespaces, so the use of {quota.label} is unknown"
            )
        else:
            used = dict.fromkeys(quota.keys, 0) | self._count(quota, members)
        for limit in quota.limits:
            if more := asked.get(limit.key, 0):
                after = used[limit.key] + more
                figures = {"asked": limit.show(more), "after": limit.show(after)}
                yield (
                    Standing(quota, used, {}).row(limit)
                    | figures
                    | {"over": more > 0 and after > limit.hard}
                )

    def _count(self, quota: Quota, namespaces: set[str]) -> Amounts:
        usage = self._inventory.usage(quota, namespaces - {*self._new_namespaces})
        if usage is None:
            raise HiddenError(f"you may not list all that {quota.label} counts")
        return usage


def _one_by_one(kubectl: Kubectl, manifests: list[Manifest], why: str) -> Json:
    def dry_run(manifest: Manifest) -> list[str]:
        verb = "apply" if manifest.name else "create"
        done = kubectl.run(verb, "--dry-run=server", "-f", "-", stdin=json.dumps(manifest.obj))
        found = [
            line
            for line in done.stderr.splitlines()
            if _NO_ROOM.search(line) and "only warns" not in line
        ]
        if done.returncode and not found:
            raise SetupError(f"{manifest}: {' '.join(done.stderr.split())}")
        return [
            f"{manifest}: {line.rpartition('denied the request: ')[2].removeprefix('Warning: ')}"
            for line in found
        ]

    problems = [problem for found in in_parallel(dry_run, manifests) for problem in found]
    return {
        "fits": not problems,
        "checked": "one by one",
        "objects": len(manifests),
        "limits": [],
        "problems": problems,
        "notes": [
            f"{why}, so the objects were checked one by one with "
            "server dry runs; together they may not fit"
        ],
    }


def draw(screen: Screen, report: Json) -> None:
    rows: list[list[Cell]] = [
        [
            *(
                row["quota"] + remarks(row),
                row["key"],
                row["used"],
                row["asked"],
                row["after"],
                row["hard"],
            ),
            styled("over", "red") if row["over"] else "",
        ]
        for row in report["limits"]
    ]
    if rows:
        screen.table(["QUOTA", "KEY", "USED", "ASKED", "AFTER", "LIMIT", ""], rows)
    outcome = styled("Fits", "green") if report["fits"] else styled("Does not fit", "red")
    outcome.append(f": {report['objects']} object(s), checked {report['checked']}.")
    screen.lines([*(styled(problem, "red") for problem in report["problems"]), outcome])
