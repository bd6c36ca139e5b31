"""Text with styles, and the columns that it takes in a terminal.

rich has such a class too, but importing it and drawing with it took a third of a command's time.
"""

import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import groupby

from quotatree.core.text import printable

# Each style is known by a letter, and is turned on by a code.
_LETTERS = {"": " ", "bold": "b", "dim": "d", "red": "r", "green": "g", "yellow": "y"}
_CODES = {"b": 1, "d": 2, "r": 31, "g": 32, "y": 33}


class Text:
    """`styles` has a style's letter for each character. Make one with `styled`."""

    __slots__ = ("plain", "styles")

    def __init__(self, plain: str = "", styles: str = "") -> None:
        self.plain, self.styles = plain, styles

    def __len__(self) -> int:
        return len(self.plain)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Text) and (self.plain, self.styles) == (other.plain, other.styles)

    def __add__(self, other: "Text") -> "Text":
        return Text(self.plain + other.plain, self.styles + other.styles)

    def __getitem__(self, part: slice) -> "Text":
        return Text(self.plain[part], self.styles[part])

    @property
    def width(self) -> int:
        return len(self.plain) if self.plain.isascii() else sum(map(_width_of, self.plain))

    def join(self, parts: Iterable["Text"]) -> "Text":
        parts = list(parts)
        return Text(
            self.plain.join(part.plain for part in parts),
            self.styles.join(part.styles for part in parts),
        )

    def wrapped(self, width: int) -> Iterator["Text"]:
        """Break lines between words, and within a word only if it is longer than a line."""
        rest = self[: len(self.plain.rstrip())]
        while rest.width > width:
            end = _fitting(rest.plain, width)
            line = rest.plain[: end + 1].rpartition(" ")[0].rstrip() or rest.plain[:end]
            yield rest[: len(line)]
            rest = rest[len(rest) - len(rest.plain[len(line) :].lstrip()) :]
        if rest:
            yield rest

    def with_escapes(self) -> str:
        """Return it as a terminal takes it."""
        pieces, start = [], 0
        for letter, run in groupby(self.styles):
            piece = self.plain[start : start + len(list(run))]
            pieces.append(f"\x1b[{_CODES[letter]}m{piece}\x1b[0m" if letter in _CODES else piece)
            start += len(piece)
        return "".join(pieces)


def styled(text: str, style: str = "") -> Text:
    """Nothing that a user wrote can be taken as an escape afterwards."""
    plain = text if text.isprintable() else printable(text)
    return Text(plain, _LETTERS[style] * len(plain))


@cache
def _width_of(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me"):  # It is an accent on the one before.
        return 0
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1


def _fitting(text: str, width: int) -> int:
    """Return how many of the first characters fit in so many columns."""
    for count, character in enumerate(text):
        width -= _width_of(character)
        if width < 0:
            return count
    return len(text)
