"""The limits of the ResourceQuota that mirrors a namespace's HRQs."""

from collections.abc import Iterable

from quotatree.core.costs import keys
from quotatree.core.costs.charge import Amounts
from quotatree.core.quotas.quota import Quota


def mirrored_limits(hrqs: Iterable[Quota]) -> Amounts:
    """Return the lowest limit for each key, as written, of those unscoped and enforcing.

    Each has its raises and its surge, so that the mirror refuses nothing that the HRQ admits.
    """
    hard: Amounts = {}
    for quota in hrqs:
        if quota.enforcing and not quota.is_scoped:
            for limit in quota.limits:
                most = limit.hard + limit.surge
                hard[limit.written] = min(most, hard.get(limit.written, most))
    hard.pop(keys.NAMESPACE_COUNT, None)  # Kubernetes cannot count it.
    return hard
