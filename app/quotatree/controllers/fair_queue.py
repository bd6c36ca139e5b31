"""A queue in which one tenant's backlog does not delay another's."""

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)


class FairQueue(Generic[K]):
    """Takes turns among trees, within a tree among its children, and so on down."""

    def __init__(self) -> None:
        self._turns: OrderedDict[Hashable, FairQueue[K] | tuple[K]] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._turns)

    def put(self, item: K, path: Sequence[str]) -> None:
        """`path` leads from a root down to the namespace that the item belongs to."""
        if not path:
            self._turns[item,] = (item,)
            return
        below = self._turns.get(path[0])
        if not isinstance(below, FairQueue):
            below = self._turns[path[0]] = FairQueue()
        below.put(item, path[1:])

    def take(self) -> K:
        name, first = self._turns.popitem(last=False)
        if not isinstance(first, FairQueue):
            return first[0]
        item = first.take()
        if first:
            self._turns[name] = first
        return item
