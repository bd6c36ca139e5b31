"""What quotas would do to a running workload, were they enforced. Each is judged by itself."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from quotatree.core.forecasts import workloads
from quotatree.core.forecasts.hints import ways_out_of_pools
from quotatree.core.forecasts.next_pods import Sender
from quotatree.core.forecasts.rollouts import Rollout, more_pods, shortage, slow_rollout
from quotatree.core.ledger.room import QuotaRoom

NEXT_POD = "nextPod"  # It would not even get a pod in place of one that it has.
WANTED_PODS = "wantedPods"  # Those that it wants now, or in a run, do not all fit.
UPDATE = "update"
AUTOSCALER = "autoscaler"
ONE_MORE = "oneMore"  # It has all that it asks for, but could not be scaled up.
_WORST_FIRST = (NEXT_POD, WANTED_PODS, UPDATE, AUTOSCALER, ONE_MORE)


class Risk(NamedTuple):
    namespace: str
    workload: str
    cause: str
    reason: str
    breaks: bool  # It goes short of pods even if it is never updated or scaled.

    def __str__(self) -> str:
        outcome = " will not get its next pod" if self.cause == NEXT_POD else ""
        return f"{self.workload} in {self.namespace}{outcome}: {self.reason}"


def risk_of(sender: Sender, rooms: Sequence[QuotaRoom]) -> Risk | None:
    """Return the worst that these quotas do to a CronJob, or to a workload that has pods."""
    if not (sender.now.running or (sender.kind == workloads.CRON_JOBS and sender.now.wanted)):
        return None
    for cause, reason, rollout in _shortages(sender, rooms):
        reasons = "; ".join([reason, *ways_out_of_pools(rollout, rooms)])
        breaks = cause in (NEXT_POD, WANTED_PODS)
        return Risk(sender.namespace, sender.owner or sender.title, cause, reasons, breaks)
    return None


def _shortages(sender: Sender, rooms: Sequence[QuotaRoom]) -> Iterator[tuple[str, str, Rollout]]:
    """Yield each cause, the worst first, with its reason and the pods that do not fit."""
    now = sender.now
    one, freed = Rollout(now.pod, 1, rules=now.rules), now.running[:1]
    another, instead = more_pods(one, rooms), more_pods(one, rooms, freed)
    if another and instead and not instead.pods:
        yield NEXT_POD, another.reason, one
    if now.wanted > len(now.running) and (lacks := shortage(now, rooms)):
        when = "in a run, " if sender.kind == workloads.CRON_JOBS else ""
        yield WANTED_PODS, when + lacks[0], now
    slowdown = slow_rollout(replace(now, replaces_pods=True), rooms)
    if slowdown and slowdown.stalls:
        yield UPDATE, f"at its next update, {slowdown.problem}", one
    if sender.widest.wanted > now.wanted and (lacks := shortage(sender.widest, rooms)):
        yield AUTOSCALER, f"at its autoscaler's maximum, {lacks[0]}", sender.widest
    if another and not another.pods:
        yield ONE_MORE, f"a replacement fits, but one more does not: {another.reason}", one


def one_for_each_workload(risks: Iterable[Risk]) -> list[Risk]:
    """Return them with the worst first. An operator's object may have a risk for each part."""
    worst: dict[tuple[str, str], Risk] = {}
    for risk in sorted(risks, key=lambda risk: (_WORST_FIRST.index(risk.cause), risk)):
        worst.setdefault((risk.namespace, risk.workload), risk)
    return list(worst.values())
