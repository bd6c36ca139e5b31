"""What one object costs."""

from collections.abc import Mapping
from weakref import WeakValueDictionary

import msgspec

from quotatree.core.costs.scopes import Traits

Amounts = dict[str, int]


class Charge(msgspec.Struct, frozen=True, eq=False, weakref=True):
    """Thousandths by canonical key. Make one with `charge`, so that equal means identical."""

    amounts: Mapping[str, int]
    traits: Traits


# The replicas of a workload all cost the same, so a large cluster has few distinct charges.
_shared: WeakValueDictionary[object, Charge] = WeakValueDictionary()


def charge(amounts: Mapping[str, int], traits: Traits) -> Charge:
    keys = sorted(amounts)
    identity = (*keys, *map(amounts.get, keys), traits)
    found = _shared.get(identity)
    if found is None:
        found = _shared[identity] = Charge(amounts, traits)
    return found


def add(total: Amounts, amounts: Mapping[str, int], times: int = 1) -> None:
    for key, amount in amounts.items():
        total[key] = total.get(key, 0) + times * amount


def raise_to(total: Amounts, amounts: Mapping[str, int]) -> None:
    """Make `total` the larger of the two, key by key."""
    for key, amount in amounts.items():
        if amount > total.get(key, -1):
            total[key] = amount
