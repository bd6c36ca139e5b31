"""`describe`: every limit that binds one namespace, and who is waiting for room."""

from collections import Counter

from quotatree.cli.plugin.keeping import Keeping
from quotatree.cli.plugin.screen import Cell, Screen, bar, remarks, sharing, without_repeats
from quotatree.cli.plugin.text import styled
from quotatree.cli.plugin.units import Units, amounts_of
from quotatree.cli.plugin.view import UserView
from quotatree.core import Json
from quotatree.core.costs import keys
from quotatree.core.costs.quantity import CEILING, parse
from quotatree.core.inquiry import Inquiry

_HEAVIEST = 5
_WAITING_ROWS = 10
_OUTCOMES = {"refused": "refused", "delayed": "delayed", "warned": "would be refused"}


def report(view: UserView, name: str) -> Json:
    answer = view.ask(Inquiry([name], waiting=True, terminating=True, own_limits=True))
    view.require(name)
    tree = view.ledger.tree
    reports = [*view.natives(name), *view.over(name)]
    notes = [flaw[1]] if (flaw := tree.flaw(name)) else []
    if name in answer["excluded"]:
        notes.append(f'"{name}" is excluded from quotatree')
    notes += dict.fromkeys(trouble for reported in reports for trouble in reported.troubles())
    trees = [reported for reported in reports if not reported.quota.is_project]
    rooms = zip(trees, Keeping(trees, view.ledger).rooms(trees, trees), strict=True)
    rows = [(each, x, each.row(x, room)) for each, room in rooms for x in each.quota.counted]
    rows.sort(key=lambda row: (row[1].key, parse(row[2]["left"]) if row[2]["left"] else CEILING))
    seen = set()
    for reported, limit, row in rows:
        group = limit.key, reported.quota.selection
        row["tightest"] = reported.quota.enforcing and bool(row["hard"]) and group not in seen
        if row["tightest"]:
            seen.add(group)
    return {
        "namespace": name,
        "ancestors": tree.lineage(name)[1:],
        "project": tree.project(name),
        "complete": True,
        "limits": [row for _, _, row in rows],
        "contacts": [
            {"quota": each.quota.label, "contact": each.quota.contact}
            for each in reports
            if each.quota.contact
        ],
        "eachChild": [
            {
                "quota": quota.label,
                "hard": {limit.written: limit.show(limit.hard) for limit in quota.each_child},
                "except": sorted(quota.excepted),
            }
            for quota in (budget.quota for budget in view.ledger.hrqs_in([name]))
            if quota.each_child
        ],
        "projectCaps": [s.row(x) for s in reports if s.quota.is_project for x in s.quota.limits],
        "heaviest": [
            {"quota": reported.quota.label, **share}
            for reported in trees
            for share in (reported.status.get("heaviestNamespaces") or [])[:_HEAVIEST]
        ],
        "keptFor": [
            {"workload": each["workload"], "pods": each["pods"]} for each in answer["vacancies"]
        ],
        "terminating": [
            {"namespace": each, "stillUses": used} for each, used in sorted(view.still_used.items())
        ],
        **{field: answer[field] for field in ("waiting", "waitingCount", "waitingGroups")},
        "notes": notes,
    }


def _units(report: Json) -> Units:
    return Units(
        [
            *amounts_of([*report["limits"], *report["projectCaps"]]),
            *(each["hard"] for each in report["eachChild"]),
            *(each["used"] for each in report["heaviest"]),
            *(each["stillUses"] for each in report["terminating"]),
        ]
    )


def _cells(row: Json, units: Units, *, has_rivals: bool) -> list[Cell]:
    none = "?" if row["hard"] else "-"
    amounts = units.of(row, "used"), units.of(row, "hard", none), units.of(row, "left", none)
    mark = styled("tightest" if has_rivals and row.get("tightest") else "", "bold")
    shared = sharing(row, units, kept="kept for others")
    return [row["key"], bar(row), *amounts, row["quota"] + remarks(row), mark, shared]


def _draw_limits(screen: Screen, rows: list[Json], units: Units, used: str, hard: str) -> None:
    header = ["KEY", "", used, hard, "LEFT", "QUOTA", "", ""]
    limits = Counter(keys.canonical(row["key"]) for row in rows if row["hard"])
    cells = [_cells(row, units, has_rivals=limits[keys.canonical(row["key"])] > 1) for row in rows]
    screen.table(header, without_repeats(cells, header.index("KEY"), header.index("QUOTA")))


def draw(screen: Screen, report: Json) -> None:
    path = " > ".join([*reversed(report["ancestors"]), report["namespace"]])
    project = [f"Project:   {report['project']}"] if report["project"] else []
    screen.paragraph(f"Namespace: {path}")
    screen.lines([*project, ""])
    units = _units(report)
    if report["limits"]:
        _draw_limits(screen, report["limits"], units, "USED", "LIMIT")
    else:
        screen.lines(["No limit applies."])
    if report["eachChild"]:
        screen.lines(["", "Each child, with its descendants, may use:"])
        caps = [
            [x["quota"], units.listed(x["hard"]), ", ".join(x["except"]) or "-"]
            for x in report["eachChild"]
        ]
        screen.table(["QUOTA", "LIMITS", "EXCEPT"], caps)
    if report["projectCaps"]:
        screen.lines(["", "What the project's ResourceQuotas may add up to:"])
        _draw_limits(screen, report["projectCaps"], units, "ALLOCATED", "CAP")
    if report["contacts"]:
        screen.lines(["", "Whom to ask:"])
        contacts = [[each["contact"], each["quota"]] for each in report["contacts"]]
        screen.table(["CONTACT", "ABOUT"], without_repeats(contacts, 0))
    if report["heaviest"]:
        screen.lines(["", "Who uses the most:"])
        shares = [[x["quota"], x["namespace"], units.listed(x["used"])] for x in report["heaviest"]]
        screen.table(["QUOTA", "NAMESPACE", "USES"], without_repeats(shares, 0))
    if report["keptFor"]:
        screen.lines(["", "Room is kept here for the next pods of:"])
        kept_for = [[each["workload"], str(each["pods"])] for each in report["keptFor"]]
        screen.table(["WORKLOAD", "PODS"], kept_for)
    if report["terminating"]:
        screen.lines(["", "Being deleted:"])
        ending = [
            [x["namespace"], units.listed(x["stillUses"]) or "-"] for x in report["terminating"]
        ]
        screen.table(["NAMESPACE", "STILL USES"], ending)
    if report["waiting"]:
        _draw_waiting(screen, report)


def _draw_waiting(screen: Screen, report: Json) -> None:
    """A long list is shown as its largest groups, each by its oldest workload."""
    count = report["waitingCount"]
    is_long = count > _WAITING_ROWS
    shown = report["waitingGroups"][:_WAITING_ROWS] if is_long else report["waiting"]
    screen.lines(["", f"Waiting for room ({count} workloads):" if is_long else "Waiting for room:"])
    rows = []
    for each in shown:
        more = each.get("count", 1) - 1
        workloads = f"{each['workload']} and {more} more" if more else each["workload"]
        why = f"{each['creating']} {_OUTCOMES[each['outcome']]} by {each['reason']}"
        rows.append([each["namespace"], workloads, each["since"], why])
    screen.table(["NAMESPACE", "WORKLOAD", "SINCE", "WHY"], without_repeats(rows, 0))
    rest = count - sum(each.get("count", 1) for each in shown)
    if rest:
        screen.lines([f"{rest} more wait elsewhere, or for other reasons; see -o json."])
