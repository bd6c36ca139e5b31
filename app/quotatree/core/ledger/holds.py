"""Holds: writes that were admitted and that no watch has shown yet."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

# The API server gives a write up 34 s after it began, which is before we reviewed it.
HOLD_SECONDS = 35.0

# A ReplicaSet starts its pods in batches of 1, 2, 4... Three lets the first two through unslowed.
_UNPROVEN_PER_OWNER = 3

T = TypeVar("T")


class Ref(NamedTuple):
    kind: str
    namespace: str
    name: str


@dataclass(frozen=True, slots=True)
class Hold(Generic[T]):
    value: T
    uid: str
    after: int  # The version that an update replaces, or 0 for a create.
    deadline: float
    owner: str = ""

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


class Owners:
    """Each controller's creates since the last one of them that was stored.

    When another webhook refuses what we allowed, a controller tries again under a new name each
    time. Without a bound, its dead holds would use up the tree.
    """

    def __init__(self) -> None:
        self._unproven: dict[str, set[str]] = {}

    def must_wait(self, owner: str, name: str) -> bool:
        unproven = self._unproven.get(owner, ())
        return len(unproven) >= _UNPROVEN_PER_OWNER and name not in unproven

    def held(self, owner: str, name: str) -> None:
        self._unproven.setdefault(owner, set()).add(name)

    def landed(self, owner: str) -> None:
        self._unproven.pop(owner, None)

    def lapsed(self, owner: str, name: str) -> None:
        unproven = self._unproven.get(owner, set())
        unproven.discard(name)
        if not unproven:
            self._unproven.pop(owner, None)
