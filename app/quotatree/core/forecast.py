"""How many of a workload's pods will fit."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from quotatree.core import Json, pods
from quotatree.core.charge import Amounts, Charge, add
from quotatree.core.quota import Quota
from quotatree.core.verdict import must_specify


class Room(NamedTuple):
    quota: Quota
    used: Mapping[str, int]


@dataclass(frozen=True, slots=True)
class Rollout:
    pod: Json  # With defaults applied.
    wanted: int
    running: Sequence[Charge] = ()  # The pods that it already has.
    replaces_pods: bool = False  # The template changed.
    rolling: tuple[int, int] | None = None  # maxSurge and maxUnavailable.


class Fit(NamedTuple):
    pods: int
    reason: str


def tightest(pod: Json, rooms: Iterable[Room], freed: Sequence[Charge] = ()) -> Fit | None:
    """Return how many such pods fit once the `freed` ones are gone, or None if any number does."""
    cost, unspecified = pods.pod_charge(pod), pods.unspecified(pod)
    fits = []
    for quota, used in rooms:
        if not quota.covers(cost.traits):
            continue
        label = quota.label if quota.enforcing else f"{quota.label} (warn only)"
        if missing := must_specify(quota, unspecified):
            fits.append(Fit(0, f"{label}: {missing}"))
            continue
        returned: Amounts = {}
        for charge in freed:
            if quota.covers(charge.traits):
                add(returned, charge.amounts)
        for limit in quota.limits:
            if each := cost.amounts.get(limit.key):
                taken = max(0, used.get(limit.key, 0) - returned.get(limit.key, 0))
                left = max(0, limit.hard - taken)
                reason = (
                    f"{label} has {limit.written}={limit.show(left)} left of "
                    f"{limit.show(limit.hard)}, and each pod needs {limit.show(each)}"
                )
                fits.append(Fit(left // each, reason))
    return min(fits, key=lambda fit: fit.pods, default=None)


def forecast(rollout: Rollout, rooms: Sequence[Room]) -> list[str]:
    """Return warnings if the pods will not all fit, or if their rollout is short of room."""
    wanted, running = rollout.wanted, rollout.running
    extra = tightest(rollout.pod, rooms)
    if extra is None:
        return []
    fit = Fit(len(running) + extra.pods, extra.reason)
    if rollout.replaces_pods:
        fit = tightest(rollout.pod, rooms, running) or fit
    surge, unavailable = rollout.rolling or (0, 0)
    warnings = []
    if fit.pods < wanted:
        warnings.append(f"only {fit.pods} of {wanted} pods will fit: {fit.reason}")
        if surge:
            warnings.append(f"a rolling update has no room to surge (maxSurge is {surge})")
    elif rollout.replaces_pods and running and surge:
        # Old pods go only as maxUnavailable allows; until then the new ones need room beside them.
        beside = max(0, extra.pods - max(0, wanted - len(running)))
        if beside < surge:
            may_stop = max(0, len(running) - (wanted - unavailable))
            first = tightest(rollout.pod, rooms, running[:may_stop]) or extra
            effect = "it will stall" if first.pods == 0 else "it will be slower"
            warnings.append(
                f"all {wanted} pods fit, but the rolling update has room to surge by {beside} of "
                f"{surge} pods, so {effect}: {extra.reason}"
            )
    return warnings
