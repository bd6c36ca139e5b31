"""Holds: writes that were admitted and that no watch has shown yet."""

from typing import Generic, NamedTuple, TypeVar

import msgspec

from quotatree.core.costs.charge import Amounts, Charge, charge, raise_to
from quotatree.core.costs.scopes import Traits

# The API server gives a write up 34 s after it began, which is before we reviewed it.
HOLD_SECONDS = 35.0

# A client that keeps trying one name makes a hold each time. Only this many are kept apart.
_KEPT_APART = 8
_NO_OBJECT = "*"  # No object has this uid, so a hold with it ends only when its time is up.

T = TypeVar("T")


class Ref(NamedTuple):
    kind: str
    namespace: str
    name: str


class Hold(msgspec.Struct, Generic[T], frozen=True):
    value: T
    uid: str
    after: int  # The version that an update replaces, or 0 for a create.
    deadline: float
    owner: str = ""  # The controller object that the write was made for, if any.

    def settled_by(self, uid: str, version: int) -> bool:
        """Whether this version of the object is the held write, or rules it out.

        An update is a compare-and-swap, so any later version does. For a create only its own
        uid does: another object of that name may be an old one that a slow watch still shows.
        """
        return version > self.after if self.after else uid == self.uid

    def settled_by_deletion(self, uid: str, last_version: int) -> bool:
        return uid == self.uid or 0 < self.after <= last_version

    def repeats(self, other: "Hold[T]") -> bool:
        return (self.uid, self.after, self.value) == (other.uid, other.after, other.value)


def condensed(holds: list[Hold[Charge]]) -> list[Hold[Charge]]:
    """Merge the older of one object's many holds into holds that cost no less and last as long."""
    if len(holds) <= 2 * _KEPT_APART:
        return holds
    older, newer = holds[:-_KEPT_APART], holds[-_KEPT_APART:]
    largest: dict[Traits, Amounts] = {}
    deadlines: dict[Traits, float] = {}
    for hold in older:
        traits = hold.value.traits
        raise_to(largest.setdefault(traits, {}), hold.value.amounts)
        deadlines[traits] = max(hold.deadline, deadlines.get(traits, hold.deadline))
    merged = (Hold(charge(largest[t], t), _NO_OBJECT, 0, deadlines[t]) for t in largest)
    return [*merged, *newer]
