"""`describe`: every limit that binds one namespace."""

from quotatree.cli.plugin.screen import Cell, Screen, bar, remarks, styled
from quotatree.cli.plugin.view import Reported, View
from quotatree.core import Json
from quotatree.core.quotas.quota import Limit

_HEAVIEST = 5


def report(view: View, name: str) -> Json:
    lineage = view.look_up(name)
    tree = view.ledger.tree
    notes, project, natives = view.blind_spots(lineage), tree.project(name), view.natives(name)
    if natives is None:
        notes.append(f'you may not read the ResourceQuotas in "{name}", so more limits may apply')
    if project and not view.read_project(project):
        notes.append(f'you may not read ProjectQuotas, so project "{project}" may have caps')
    if lineage[-1] not in view.unreadable and (flaw := tree.flaw(name)):
        notes.append(flaw[1])
    reports = [*(natives or ()), *view.over(name)]
    notes += [trouble for reported in reports for trouble in reported.troubles()]
    trees = [reported for reported in reports if not reported.quota.is_project]
    limits = sorted(
        ((s, x) for s in trees for x in s.quota.limits),
        key=lambda pair: (pair[1].key, _left(*pair)),
    )
    rows, seen = [], set()
    for reported, limit in limits:
        group = (limit.key, reported.quota.scope)
        tightest = reported.quota.enforcing and group not in seen
        rows.append(reported.row(limit) | {"tightest": tightest})
        if tightest:
            seen.add(group)
    return {
        "namespace": name,
        "ancestors": lineage[1:],
        "project": project,
        "complete": not view.blind_spots(lineage) and natives is not None,
        "limits": rows,
        "projectCaps": [s.row(x) for s in reports if s.quota.is_project for x in s.quota.limits],
        "heaviest": [
            {"quota": reported.quota.label, **share}
            for reported in trees
            for share in (reported.status.get("heaviestNamespaces") or [])[:_HEAVIEST]
        ],
        "notes": notes,
    }


def _left(reported: Reported, limit: Limit) -> int:
    return limit.hard - reported.used.get(limit.key, 0)


def _cells(row: Json) -> list[Cell]:
    quota = row["quota"] + remarks(row)
    mark = styled("tightest" if row.get("tightest") else "", "bold")
    return [row["key"], bar(row), row["used"] or "?", row["hard"], row["left"] or "?", quota, mark]


def draw(screen: Screen, report: Json) -> None:
    path = " > ".join([*reversed(report["ancestors"]), report["namespace"]])
    screen.lines(
        [
            f"Namespace: {path}",
            *([f"Project:   {report['project']}"] if report["project"] else []),
            "",
        ]
    )
    if report["limits"]:
        screen.table(
            ["KEY", "", "USED", "LIMIT", "LEFT", "QUOTA", ""], list(map(_cells, report["limits"]))
        )
    else:
        screen.lines(
            [
                "No limit applies."
                if report["complete"]
                else "None of the quotas that you may read applies."
            ]
        )
    if report["projectCaps"]:
        screen.lines(["", "What the project's ResourceQuotas may add up to:"])
        screen.table(
            ["KEY", "", "ALLOCATED", "CAP", "LEFT", "QUOTA", ""],
            list(map(_cells, report["projectCaps"])),
        )
    if report["heaviest"]:
        screen.lines(["", "Who uses the most:"])
        shares = [
            [
                share["quota"],
                share["namespace"],
                ", ".join(f"{key}={n}" for key, n in share["used"].items()),
            ]
            for share in report["heaviest"]
        ]
        screen.table(["QUOTA", "NAMESPACE", "USES"], shares)
