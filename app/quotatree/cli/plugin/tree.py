"""`tree`: the hierarchy, with a bar for each limit."""

from collections.abc import Iterator

from quotatree.cli.plugin.screen import (
    Cell,
    Line,
    Screen,
    bar,
    heading,
    remarks,
    sharing,
    without_repeats,
)
from quotatree.cli.plugin.text import styled
from quotatree.cli.plugin.units import Units, amounts_of
from quotatree.cli.plugin.view import UserView
from quotatree.core import Json, names
from quotatree.core.quotas.quota import QuotaId

_QUOTA_COLUMN = 4


def _shown(view: UserView, start: str | None, notes: list[str]) -> set[str]:
    """Return the namespaces to draw, and add to the notes."""
    ledger, tree = view.ledger, view.ledger.tree
    if not start and view.sees_all_namespaces:
        related = (name for name, at in tree.placed.items() if at.parent or ledger.hrqs_in([name]))
        return {member for name in related for member in tree.lineage(name)}
    starts = [start] if start else view.led()
    if not starts:
        starts = [view.kubectl.current_namespace()]
        notes.append(
            f'you may not list namespaces, so this is "{starts[0]}"; for another, run tree NAME'
        )
    notes += view.complete(starts)
    return {name for top in starts for name in (*view.look_up(top), *tree.subtree(top))}


def report(view: UserView, start: str | None) -> Json:
    ledger, tree = view.ledger, view.ledger.tree
    notes: list[str] = []
    shown = _shown(view, start, notes)
    view.read_quotas(shown)
    notes += view.blind_spots(sorted(shown))
    notes += view.ask_for_own_use(sorted(shown))
    drawn: set[str] = set()

    def node(name: str) -> Json:
        drawn.add(name)
        reports = list(map(view.report_of, ledger.budgets_in([name])))
        notes.extend(trouble for reported in reports for trouble in reported.troubles())
        placed = tree.placed.get(name)
        return {
            "namespace": name,
            "exists": name in view.namespaces or name in view.unreadable,
            "hidden": name in view.hidden or name in view.unreadable,
            "project": placed.project if placed else None,
            "terminating": bool(placed and placed.terminating),
            "stillUses": view.still_used.get(name),
            "limits": [
                s.row(limit) | {"name": _name_of(s.quota.id)}
                for s in reports
                for limit in s.quota.counted
            ],
            "children": [
                node(child) for child in sorted(shown.intersection(tree.children(name)) - drawn)
            ],
        }

    # The top of a lineage is its root, or else a member of the cycle that it ends in.
    tops = sorted({tree.lineage(name)[-1] for name in shown})
    trees = [node(top) for top in tops if top not in drawn]
    for root in trees:
        if flaw := tree.flaw(root["namespace"]):
            notes.append(flaw[1])
    return {"trees": trees, "notes": list(dict.fromkeys(notes))}


def _name_of(quota: QuotaId) -> str:
    if quota.kind == names.EACH_CHILD:
        return f"{quota.name} (eachChild)"
    return f"{quota.name} (HNC)" if quota.kind == names.HNC_HRQS else quota.name


def _amounts(node: Json) -> Iterator[Json]:
    yield from amounts_of(node["limits"])
    yield node["stillUses"] or {}
    for child in node["children"]:
        yield from _amounts(child)


def _cells(row: Json, units: Units, stem: str) -> list[Cell]:
    most = units.of(row, "hard" if row["hard"] else "guaranteed", "-")
    return [
        stem + row["key"],
        bar(row),
        "" if row["percent"] is None else f"{row['percent']:>3}%",
        f"{units.of(row, 'used')}/{most}",
        styled(row["name"] + remarks(row), "dim"),
        sharing(row, units),
    ]


def _rows(node: Json, units: Units, lead: str, indent: str) -> Iterator[Line]:
    said = [f"project {node['project']}"] if node["project"] else []
    if node["hidden"]:
        said.append("quotas hidden from you")
    if node["terminating"]:
        uses = node["stillUses"]
        said.append(f"terminating, still uses {units.listed(uses)}" if uses else "terminating")
    if not node["exists"]:
        said.append("does not exist")
    stem = indent + ("│ " if node["children"] else "  ")
    yield heading(lead, node["namespace"], ", ".join(said), stem)
    limits = [_cells(row, units, stem) for row in node["limits"]]
    yield from (Line(stem, cells) for cells in without_repeats(limits, _QUOTA_COLUMN))
    for child in node["children"]:
        last = child is node["children"][-1]
        yield from _rows(
            child,
            units,
            indent + ("└── " if last else "├── "),
            indent + ("    " if last else "│   "),
        )


def draw(screen: Screen, report: Json) -> None:
    units = Units(each for root in report["trees"] for each in _amounts(root))
    if report["trees"]:
        screen.tree([row for root in report["trees"] for row in _rows(root, units, "", "")])
    else:
        screen.lines(["No namespace has a parent or an HRQ."])
