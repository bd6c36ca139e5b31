"""What a forecast tells a workload to change, in the words that the refusal would use."""

from collections.abc import Sequence
from dataclasses import replace

from quotatree.core.costs import pools
from quotatree.core.forecasts.rollouts import Rollout, forecast, shortage
from quotatree.core.ledger.room import QuotaRoom


def ways_out_of_pools(rollout: Rollout, rooms: Sequence[QuotaRoom]) -> list[str]:
    """Say how to stay out of each pool that has no room for the pods."""
    # Claims count in every pool, so no choice of nodes helps if only they do not fit.
    pods_alone = replace(rollout, claims=(), beside=(), beside_running=())
    full = (room for room in rooms if room.quota.pool and shortage(pods_alone, [room]))
    wishes = pools.wishes_in(rollout.cost.traits.facts)
    hints = (pools.way_out(wishes, room.quota.pool) for room in full)
    return list(dict.fromkeys(hint for hint in hints if hint))


def contacts(rollout: Rollout, rooms: Sequence[QuotaRoom]) -> list[str]:
    """Say whom to ask about each quota that is in the way."""
    in_the_way = (room.quota for room in rooms if room.quota.contact and forecast(rollout, [room]))
    return list(dict.fromkeys(f"contact: {quota.contact}" for quota in in_the_way))
