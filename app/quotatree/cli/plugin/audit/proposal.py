"""The arithmetic from what a subtree uses and needs to the limit of one key."""

from typing import NamedTuple

from quotatree.cli.plugin.audit import needs
from quotatree.cli.plugin.audit.needs import Need
from quotatree.core.costs import keys, quantity

_CAUSES = (needs.MISSING, needs.UPDATE, needs.CRON_JOB, needs.AUTOSCALER, needs.DAEMON_UPDATE)
_HEADROOM = 4  # A limit has a quarter more than is needed, so that the subtree can grow a little.


class Proposal(NamedTuple):
    key: str
    parts: dict[str, int]  # The use now, and what each cause adds to it.
    peak: int | None
    hard: int
    surge: int

    def exact(self, amount: int | None) -> str | None:
        return None if amount is None else keys.render(self.key, amount)

    def stated(self, amount: int) -> str:
        """Write a limit or a surge for a manifest, in the unit that it was rounded to."""
        return f"{amount // _step(self.key)}{'Gi' if keys.is_in_bytes(self.key) else ''}"


def propose(key: str, used: int, found: list[Need], peak: int | None) -> Proposal:
    """All needs are taken to come at once. A peak cannot lower that, as it may miss a rare one."""
    parts = {"now": used} | dict.fromkeys(_CAUSES, 0)
    surge = 0
    for need in found:
        amount = need.amounts.get(key, 0)
        if need.cause != needs.SURGE:
            parts[need.cause] += amount
        elif keys.PODS in keys.kinds_counted_by(key):  # Only such a key may have a surge.
            surge += amount
    most = max(sum(parts.values()), peak or 0)
    hard = _rounded_up(key, max(1, most + most // _HEADROOM))
    return Proposal(key, parts, peak, hard, _rounded_up(key, surge))


def _step(key: str) -> int:
    return quantity.parse("1Gi" if keys.is_in_bytes(key) else "1")


def _rounded_up(key: str, amount: int) -> int:
    return -(-amount // _step(key)) * _step(key)
