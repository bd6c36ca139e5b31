"""A report as a tree, with a small chart of each key over time."""

from collections.abc import Iterator

from quotatree.cli.plugin.report.command import owners_in
from quotatree.cli.plugin.screen import Cell, Line, Screen, heading, without_repeats
from quotatree.cli.plugin.text import styled
from quotatree.cli.plugin.units import Units
from quotatree.core import Json

_HEADER = ("", "OVER TIME", "MEAN", "PEAK", "HOURS", "LIMIT", "NEAR", "DATA", "REFUSED", "QUOTA")
_LEVELS = "▁▂▃▄▅▆▇█"
_NO_DATA = "·"


def draw(screen: Screen, report: Json) -> None:
    units = _units(report)
    lines = [Line("", [styled(title, "bold") for title in _HEADER])]
    for root in report["trees"]:
        lines += _tree(root, units, "", "")
    for project in report["projects"]:
        lines.append(Line("  ", [styled(f"project {project['project']}", "bold")], is_heading=True))
        lines += _rows(project["rows"], units, "  ")
    screen.paragraph(
        f"{report['from']} to {report['to']}, with data for {_percent(report['dataShare'])}. "
        f"Charts show the peak of each {report['hoursPerPeak']}h."
    )
    screen.lines([""])
    screen.tree(lines)


def _units(report: Json) -> Units:
    rows = (row for owner in owners_in(report) for row in owner["rows"])
    return Units(
        {row["key"]: _quantity(row[name] or 0)} for row in rows for name in ("peak", "limit")
    )


def _tree(node: Json, units: Units, lead: str, indent: str) -> Iterator[Line]:
    said = []
    if node["lastSeen"]:
        said.append(f"last seen {node['lastSeen']}")
    if node["formerParents"]:
        said.append(f"includes its time under {', '.join(node['formerParents'])}")
    if node["formerChildren"]:
        said.append(f"includes {', '.join(node['formerChildren'])} until moved away")
    stem = indent + ("│ " if node["children"] else "  ")
    yield heading(lead, node["namespace"], "; ".join(said), stem)
    yield from _rows(node["rows"], units, stem)
    for child in node["children"]:
        if child is node["children"][-1]:
            yield from _tree(child, units, indent + "└── ", indent + "    ")
        else:
            yield from _tree(child, units, indent + "├── ", indent + "│   ")


def _rows(rows: list[Json], units: Units, stem: str) -> list[Line]:
    """Those with no quota come first, so that an empty cell below a quota's name means the same."""
    told_by_quotas = [_use(row) for row in rows if row["quota"]]
    shown = (row for row in rows if row["quota"] or _use(row) not in told_by_quotas)
    cells = [_cells(row, units, stem) for row in sorted(shown, key=lambda row: row["quota"] or "")]
    return [Line(stem, each) for each in without_repeats(cells, _HEADER.index("QUOTA"))]


def _cells(row: Json, units: Units, stem: str) -> list[Cell]:
    amounts = (row[name] for name in ("mean", "peak", "resourceHours", "limit"))
    return [
        stem + row["key"],
        styled(_chart(row), "green"),
        *("" if each is None else units.show(row["key"], _quantity(each)) for each in amounts),
        _percent(row["nearShare"]),
        _percent(row["dataShare"]),
        _refusals(row),
        styled(row["quota"] or "", "dim"),
    ]


def _use(row: Json) -> tuple[object, ...]:
    return row["key"], row["resourceHours"], row["peak"], row["dataShare"]


def _chart(row: Json) -> str:
    """Draw up to the row's own peak. The lowest level means no use at all."""
    marks = []
    for peak in row["peaks"]:
        if peak is None:
            marks.append(_NO_DATA)
        elif peak <= 0:
            marks.append(_LEVELS[0])
        else:
            marks.append(_LEVELS[max(1, round(peak / row["peak"] * (len(_LEVELS) - 1)))])
    return "".join(marks)


def _refusals(row: Json) -> str:
    if row["refused"] is None:
        return ""
    warned = f" +{row['warned']} warned" if row["warned"] else ""
    return f"{row['refused']}{warned}"


def _quantity(figure: float) -> str:
    """A mean has no end of decimals, so it keeps only those among its first three digits."""
    return f"{figure:.3g}" if figure < 100 else f"{figure:.0f}"


def _percent(share: float | None) -> str:
    """Only none is 0%, and only all is 100%."""
    if share is None:
        return ""
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"
