"""The most that a subtree has used, as Prometheus has recorded it, and where that record ends."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from quotatree.cli.plugin.arguments import written
from quotatree.cli.plugin.prometheus import Prometheus, literal
from quotatree.cluster.errors import SetupError
from quotatree.core.costs import keys
from quotatree.core.costs.charge import Amounts
from quotatree.core.costs.quantity import ONE

_MOMENTS = 744  # Data is looked for at this many moments, which is each hour of a month.
_ENOUGH_PERCENT = 90  # A restart of Prometheus or a short outage is not worth a note.


class Peaks(NamedTuple):
    seconds: int  # How far back they were looked for.
    amounts: Amounts  # This and the next are by canonical key.
    percent_with_data: dict[str, int]

    def notes(self, namespace: str, shown: list[str], limited: Collection[str]) -> Iterator[str]:
        """`limited` are the keys that an HRQ in or above the namespace limits now."""
        period = written(self.seconds)
        missing = [key for key in shown if key not in self.amounts]
        if unlimited := [key for key in missing if key not in limited]:
            yield (
                f"Prometheus has no peak of {', '.join(unlimited)}, since a key is recorded only "
                f'while an HRQ in or above "{namespace}" limits it; apply the HRQ that -o yaml '
                "prints, which only warns, and audit again after a month"
            )
        if unseen := [key for key in missing if key in limited]:
            yield (
                f"Prometheus has no peak of {', '.join(unseen)} from the last {period}, although "
                "an HRQ limits that now; audit again once it has been scraped for a while"
            )
        partial: dict[int, list[str]] = {}
        for key in shown:
            percent = self.percent_with_data.get(key, 0)
            if key in self.amounts and percent < _ENOUGH_PERCENT:
                partial.setdefault(percent, []).append(key)
        for percent, some in partial.items():
            yield (
                f"Prometheus has data on {', '.join(some)} for {percent or '<1'}% of the last "
                f"{period}, so it may have missed a higher peak"
            )


def read(prometheus: Prometheus, namespace: str, seconds: int) -> Peaks:
    if not prometheus.query(f"count(last_over_time(quotatree_quotas[{seconds}s]))"):
        raise SetupError(
            f"Prometheus at {prometheus.address} has none of quotatree's private series from the "
            f"last {written(seconds)}; have it scrape them (see docs/monitoring.md), or leave "
            "out --prometheus"
        )
    series = f"quotatree_subtree_usage{{namespace={literal(namespace)}}}"
    step = max(1, seconds // _MOMENTS)
    highest = f"max by (resource) (max_over_time({series}[{seconds}s]))"
    moments = f"count_over_time((max by (resource) ({series}))[{seconds}s:{step}s])"

    def by_key(expression: str, scale: float) -> dict[str, int]:
        found: dict[str, int] = {}
        for labels, value in prometheus.query(expression):
            # One HRQ may write `cpu`, and another `requests.cpu`.
            key = keys.canonical(labels["resource"])
            found[key] = max(round(value * scale), found.get(key, 0))
        return found

    return Peaks(seconds, by_key(highest, ONE), by_key(moments, 100 * step / seconds))
