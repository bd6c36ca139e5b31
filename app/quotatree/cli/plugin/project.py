"""`project`: a project's caps, and how they are split among its namespaces."""

from quotatree.cli.plugin.inventory import Inventory, MissingRightError
from quotatree.cli.plugin.reported import Reported
from quotatree.cli.plugin.screen import Cell, Screen, bar, remarks
from quotatree.cli.plugin.text import styled
from quotatree.cli.plugin.units import Units, amounts_of
from quotatree.cli.plugin.view import UserView
from quotatree.cluster.errors import SetupError
from quotatree.core import Json
from quotatree.core.costs import keys
from quotatree.core.costs.charge import Charge
from quotatree.core.costs.pricing import charge_of
from quotatree.core.quotas.validation import quoted
from quotatree.core.verdicts.native import unbounded_keys


def report(view: UserView, name: str | None, namespace: str | None) -> Json:
    if namespace and not name:
        lineage = view.look_up(namespace)
        name = view.ledger.tree.project(namespace)
        if name is None:
            raise SetupError(
                "; ".join([f'namespace "{namespace}" is in no project', *view.blind_spots(lineage)])
            )
    if not (view.read_project(name) if name else view.sees_projects):
        raise SetupError("you may not list projectquotas at the cluster scope, or get this one")
    reports = [
        reported
        for quota_id, reported in sorted(view.reports.items())
        if reported.quota.is_project and name in (None, reported.quota.members.name, quota_id.name)
    ]
    if name and not reports:
        raise SetupError(f"no ProjectQuota governs project {quoted(name)}")
    inventory, notes, projects = Inventory(view.kubectl, view.rules), [], []
    for reported in reports:
        quota, members = reported.quota, _members(view, inventory, reported)
        notes += reported.troubles()
        if members is None:
            notes.append(
                f"you may not read every member, so {quota.label} shows only those in its status"
            )
            members = _members_in_status(reported.status)
        caps = [reported.row(limit) for limit in quota.limits]
        projects.append(
            {
                "project": quota.members.name,
                "quota": quota.id.name,
                "caps": caps,
                "namespaces": members,
            }
        )
    return {"projects": projects, "notes": notes}


def _members(view: UserView, inventory: Inventory, reported: Reported) -> list[Json] | None:
    quota = reported.quota
    members = view.ledger.budgets[quota.id].members
    if not view.sees_all_namespaces:
        return None
    try:
        found = inventory.objects_in(keys.RESOURCE_QUOTAS, members)
    except MissingRightError:
        return None
    allocations: dict[str, list[Charge]] = {member: [] for member in sorted(members)}
    for obj in found:
        allocations[obj["metadata"]["namespace"]].append(charge_of(keys.RESOURCE_QUOTAS, obj))
    rows = []
    for member, charges in allocations.items():
        total = quota.sum(charges)
        allocated = {x.written: x.show(total[x.key]) for x in quota.limits if x.key in total}
        rows.append(
            {
                "namespace": member,
                "allocated": allocated,
                "unbounded": unbounded_keys(quota, charges, view.ledger.quotas_over(member)),
            }
        )
    return rows


def _members_in_status(status: Json) -> list[Json]:
    allocated = {
        share["namespace"]: share["used"] for share in status.get("largestAllocations") or ()
    }
    unbounded = {
        entry["namespace"]: entry["keys"] for entry in status.get("unboundedNamespaces") or ()
    }
    return [
        {
            "namespace": name,
            "allocated": allocated.get(name, {}),
            "unbounded": unbounded.get(name, []),
        }
        for name in sorted({*allocated, *unbounded})
    ]


def draw(screen: Screen, report: Json) -> None:
    if not report["projects"]:
        screen.lines(["There is no ProjectQuota."])
    for index, project in enumerate(report["projects"]):
        caps = project["caps"]
        title = (
            f"Project {project['project']}, ProjectQuota "
            f"{project['quota']}{remarks(caps[0]) if caps else ''}"
        )
        if index:
            screen.lines([""])
        screen.paragraph(styled(title, "bold"))
        units = Units([*amounts_of(caps), *(each["allocated"] for each in project["namespaces"])])
        totals: list[list[Cell]] = [
            [row["key"], bar(row), *(units.of(row, field) for field in ("hard", "used", "left"))]
            for row in caps
        ]
        screen.table(["KEY", "", "CAP", "ALLOCATED", "LEFT"], totals)
        capped = [row["key"] for row in caps]
        rows: list[list[Cell]] = []
        for member in project["namespaces"]:
            cells = (
                styled("unbounded", "red")
                if key in member["unbounded"]
                else units.show(key, member["allocated"].get(key, "0"))
                for key in capped
            )
            rows.append([member["namespace"], *cells])
        screen.lines([""])
        screen.table(["NAMESPACE", *capped], rows)
