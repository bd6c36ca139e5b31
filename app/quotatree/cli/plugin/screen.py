"""Text for a terminal or a pipe. Nothing that a user wrote is taken as markup or an escape."""

import io
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from quotatree.cli.plugin.text import Text, styled
from quotatree.cli.plugin.units import Units
from quotatree.core import Json

Cell = str | Text

_BAR_WIDTH = 20
_PIPE_WIDTH = 120
_NARROWEST = 20  # Text is wrapped to no fewer columns than this, however far it is indented.
_LONG_CELL = 32  # In a table that is too wide, a longer cell ends its line.
_GAP = "  "
_INDENT = "    "
_SHARING = {
    "guaranteed": "guaranteed",
    "short": "short",
    "kept": "kept",
    "keptForWorkloads": "kept for workloads",
    "surge": "surge",
    "lent": "lent",
}


def _text(cell: Cell) -> Text:
    return styled(cell) if isinstance(cell, str) else cell


def bar(row: Json) -> Text:
    """Draw a limit's row. A bar is empty only with no use, and full only with no room."""
    percent = row["percent"]
    if percent is None:
        return styled("?" * _BAR_WIDTH, "dim")
    least = 0 if row["used"] == "0" else 1
    filled = min(_BAR_WIDTH, max(percent * _BAR_WIDTH // 100, least))
    colour = "green"
    if row["hard"] is not None and percent > 90:
        colour = "red" if percent >= 100 else "yellow"
    return styled("█" * filled, colour) + styled("░" * (_BAR_WIDTH - filled), "dim")


def listed(amounts: Json) -> str:
    return ", ".join(f"{key}={amount}" for key, amount in amounts.items())


def remarks(row: Json) -> str:
    """What must be known about a limit's quota besides its name."""
    said = [*row["scopes"], *([] if row["enforcing"] else ["warn only"])]
    return f" ({', '.join(said)})" if said else ""


def sharing(row: Json, units: Units, *, kept: str = "kept") -> str:
    """What a limit's row has to say of guarantees, surge and raises. `kept` words the kept room."""
    words = _SHARING | {"kept": kept}
    said = [f"{units.of(row, name)} {word}" for name, word in words.items() if row[name]]
    for each in row["raises"]:
        said.append(f"+{units.show(row['key'], each['add'])} until {each['until']}")
    return ", ".join(said)


def without_repeats(rows: Sequence[Sequence[Cell]], *columns: int) -> list[list[Cell]]:
    """Empty each cell of these columns that says the same as the one above it."""
    found = [list(row) for row in rows]
    for above, row in zip(rows, found[1:], strict=False):
        for column in columns:
            if row[column] == above[column]:
                row[column] = ""
    return found


class Line(NamedTuple):
    """A line of a tree. Its cells are aligned with the other lines', unless it is a heading."""

    stem: str  # The branches that pass in front of whatever has to go below it.
    cells: list[Cell]
    is_heading: bool = False


def heading(lead: str, namespace: str, aside: str, stem: str) -> Line:
    name = styled(lead) + styled(namespace, "bold")
    return Line(stem, [name, styled(f"({aside})" if aside else "", "dim")], is_heading=True)


class Row:
    def __init__(self) -> None:
        self.line = Text()
        self.width = 0  # That of the line.
        self.below: list[Text] = []  # The cells that did not fit on the line.


def _in_columns(rows: Sequence[Sequence[Cell]], width: int) -> list[Row]:
    """Pad cells into columns. From the first that does not fit, a row's cells go below it."""
    found, start = [Row() for _ in rows], 0
    for index, column in enumerate(zip_longest(*rows, fillvalue="")):
        next_start = start
        for row, cells, cell in zip(found, rows, map(_text, column), strict=True):
            if not cell:
                continue
            end = start + cell.width
            if row.below or end > width:
                row.below.append(cell)
            else:
                row.line += styled(" " * (start - row.width)) + cell
                row.width = end
                if index + 1 < len(cells):
                    next_start = max(next_start, end + len(_GAP))
        start = next_start
    return found


def _broken(row: Sequence[Cell]) -> Iterator[list[Cell]]:
    """Break a row after each long cell, so that no column has to be as wide as that."""
    part: list[Cell] = []
    for cell in row[:-1]:
        part.append(cell)
        if _text(cell).width > _LONG_CELL:
            yield part
            part = [""] * len(part)
    yield [*part, row[-1]]


def _shows_styles() -> bool:
    """Of the consoles of Windows, only its Terminal takes escapes without being set up for them."""
    is_able = os.environ.get("TERM") != "dumb" and (os.name != "nt" or "WT_SESSION" in os.environ)
    return sys.stdout.isatty() and is_able and not os.environ.get("NO_COLOR")


class Screen:
    def __init__(self) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # As kubectl writes, whatever the locale.
        self._width = shutil.get_terminal_size().columns if sys.stdout.isatty() else _PIPE_WIDTH
        self._shows_styles = _shows_styles()

    def lines(self, lines: Iterable[Cell]) -> None:
        texts = map(_text, lines)
        print("\n".join(x.with_escapes() if self._shows_styles else x.plain for x in texts))

    def table(self, header: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
        titles = [styled(title, "bold") for title in header]
        laid_out = self.fitted([titles, *rows])
        if laid_out[0].below or any(len(row.below) > 1 for row in laid_out):
            laid_out = self.fitted([titles, *(part for row in rows for part in _broken(row))])
        self.lines(line for row in laid_out for line in self.lines_of(row))

    def tree(self, lines: Sequence[Line]) -> None:
        rows = iter(self.fitted([line.cells for line in lines if not line.is_heading]))
        printed: list[Text] = []
        for line in lines:
            row = self.fitted([line.cells])[0] if line.is_heading else next(rows)
            printed += self.lines_of(row, line.stem + _INDENT)
        self.lines(printed)

    def paragraph(self, text: Cell) -> None:
        self.lines(self._wrapped(_text(text)))

    def fitted(self, rows: Sequence[Sequence[Cell]]) -> list[Row]:
        return _in_columns(rows, self._width)

    def lines_of(self, row: Row, indent: str = _INDENT) -> list[Text]:
        """Nothing is ever cut, as in kubectl's own tables."""
        below = self._wrapped(styled(_GAP).join(row.below), indent) if row.below else []
        return [row.line, *below] if row.line else below

    def notes(self, notes: Sequence[str]) -> None:
        said = [styled(f"Note: {note}", "yellow") for note in dict.fromkeys(notes)]
        if said:
            self.lines(["", *(line for note in said for line in self._wrapped(note))])

    def _wrapped(self, text: Text, indent: str = "") -> list[Text]:
        lines = text.wrapped(max(self._width - len(indent), _NARROWEST))
        return [styled(indent) + line for line in lines]
