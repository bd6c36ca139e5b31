"""The verdict of `check`, for people."""

from quotatree.cli.plugin.check.findings import cited
from quotatree.cli.plugin.screen import Cell, Screen, remarks, sharing, without_repeats
from quotatree.cli.plugin.text import styled
from quotatree.cli.plugin.units import Units, amounts_of
from quotatree.core import Json


def draw(screen: Screen, report: Json) -> None:
    units = Units(amounts_of(report["limits"]))
    rows: list[list[Cell]] = [
        [
            row["quota"] + remarks(row),
            row["key"],
            *(units.of(row, name) for name in ("used", "asked", "after", "hard")),
            styled(f"over by {units.show(row['key'], row['overBy'])}", "red")
            if row["over"]
            else "",
            sharing(row, units),
        ]
        for row in report["limits"]
    ]
    if rows:
        header = ["QUOTA", "KEY", "USED", "ASKED", "AFTER", "LIMIT", "", ""]
        screen.table(header, without_repeats(rows, 0))
    overflows = [
        f"{cited(row['tippedBy'])} overfills {row['quota']}: the files need "
        f"{row['key']}={units.show(row['key'], row['overBy'])} more than there is room for"
        for row in report["limits"]
        if row["over"] and row["enforcing"]
    ]
    unknown = [f"Not known: {cited(each)}: {each['reason']}" for each in report["unknown"]]
    outcome = styled("Fits", "green")
    if not report["fits"]:
        outcome = styled("Does not fit", "red")
    elif unknown:
        outcome = styled("Fits as far as can be told", "yellow")
    screen.lines(
        [
            *(styled(text, "red") for text in (*overflows, *report["problems"])),
            *(styled(text, "yellow") for text in unknown),
            outcome + styled(f": {report['objects']} object(s)."),
        ]
    )
