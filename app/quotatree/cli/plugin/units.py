"""Writes amounts for people, with one unit for each key. Reports themselves stay exact."""

from collections.abc import Iterable

from quotatree.core import Json
from quotatree.core.costs import keys, quantity
from quotatree.core.costs.quantity import ONE

_SIZES = {"": 1, "Mi": 2**20, "Gi": 2**30}
_LONGEST = 10  # An amount that would take more characters than this keeps its exact form.
# The fields of a limit's row that decide its unit, as far as it has them.
_FIELDS = ("hard", "used", "guaranteed", "asked", "after")


class Units:
    def __init__(self, amounts: Iterable[Json]) -> None:
        """`amounts` are all that will be printed together, each as quantities by key."""
        self._largest: dict[str, int] = {}
        for each in amounts:
            for key, amount in each.items():
                name, size = keys.canonical(key), abs(quantity.parse(amount)) // ONE
                self._largest[name] = max(size, self._largest.get(name, 0))

    def show(self, key: str, amount: str) -> str:
        unit = self._unit(key)
        return _written(_nearest(quantity.parse(amount), unit), unit, amount)

    def of(self, row: Json, field: str, absent: str = "?") -> str:
        """Write a field of a limit's row. Only the limit itself is shown as equal to the limit."""
        if row[field] is None:
            return absent
        unit, size = self._unit(row["key"]), quantity.parse(row[field])
        hard, parts = quantity.parse(row["hard"]), _nearest(size, unit)
        if row["hard"] and size != hard:
            if field == "left":  # More room is never promised than there is.
                parts = min(parts, _below(size // _SIZES[unit] + 1, unit))
            if parts == _nearest(hard, unit):
                parts = _below(parts, unit) if size < hard else parts + _step(parts, unit)
        return _written(parts, unit, row[field])

    def listed(self, amounts: Json) -> str:
        return ", ".join(f"{key}={self.show(key, amount)}" for key, amount in amounts.items())

    def _unit(self, key: str) -> str:
        """Bytes are in Gi, however a quota spells them, unless even the largest is below 1Gi."""
        if not keys.is_in_bytes(key):
            return ""
        return "Gi" if self._largest.get(keys.canonical(key), 0) >= _SIZES["Gi"] else "Mi"


def amounts_of(rows: Iterable[Json]) -> list[Json]:
    """Return the amounts in the rows of some limits, as `Units` takes them."""
    return [{row["key"]: row.get(field)} for row in rows for field in _FIELDS]


# Below, `parts` are thousandths of a unit.


def _step(parts: int, unit: str) -> int:
    """Bytes are shown to a tenth from one whole unit up. All else has three decimals."""
    return ONE // 10 if unit and abs(parts) >= ONE else 1


def _nearest(size: int, unit: str) -> int:
    step = _step(size // _SIZES[unit], unit)
    return (2 * size + step * _SIZES[unit]) // (2 * step * _SIZES[unit]) * step


def _below(parts: int, unit: str) -> int:
    """Return the largest amount that can be shown, and is less than this one."""
    return parts - 1 - (parts - 1) % _step(parts - 1, unit)


def _written(parts: int, unit: str, exact: str) -> str:
    """Only zero is written as zero, so an amount that is too small keeps its exact form."""
    if not quantity.parse(exact):
        return "0"
    number = quantity.in_unit(parts, "", up=False)
    return number + unit if number and len(number + unit) <= _LONGEST else exact
