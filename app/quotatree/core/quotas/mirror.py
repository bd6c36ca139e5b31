"""The limits of the ResourceQuota that mirrors a namespace's HRQs."""

from collections.abc import Iterable

from quotatree.core.costs.charge import Amounts
from quotatree.core.quotas.quota import Quota


def mirrored_limits(hrqs: Iterable[Quota]) -> Amounts:
    """Return the lowest limit for each key, as written, of those unscoped and enforcing."""
    hard: Amounts = {}
    for quota in hrqs:
        if quota.enforcing and not quota.scope:
            for limit in quota.limits:
                hard[limit.written] = min(limit.hard, hard.get(limit.written, limit.hard))
    return hard
