"""How many of a workload's pods will fit."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from quotatree.core import Json
from quotatree.core.costs import keys, pods, quantity
from quotatree.core.costs.charge import Amounts, Charge, add
from quotatree.core.costs.rules import DEFAULT_RULES, Rules
from quotatree.core.ledger.room import QuotaRoom, Room, left, withheld
from quotatree.core.quotas.quota import Limit, Quota
from quotatree.core.verdicts.messages import STATE_IT, may_have_surge, way_out_of_a_stall
from quotatree.core.verdicts.verdict import must_specify

Counted = tuple[Charge, int]  # How many of a charge come, or go if that is negative.
_Exemption = Callable[[Quota, Limit], bool]  # Picks the limits that a count leaves out.


@dataclass(frozen=True)
class Rollout:
    pod: Json  # With defaults applied.
    wanted: int
    running: Sequence[Charge] = ()  # The pods that it already has.
    replaces_pods: bool = False  # The template changed.
    rolling: tuple[int, int] | None = None  # maxSurge and maxUnavailable.
    claims: Sequence[Counted] = ()  # A StatefulSet's, with how many are missing.
    rules: Rules = DEFAULT_RULES
    beside: Sequence[Charge] = ()  # The claims that come and go with each new pod.
    beside_running: Sequence[Charge] = ()
    later: int = 0  # A Job's pods that follow those wanted now.
    may_surge: bool = True  # It is a Deployment.
    is_a_job: bool = False
    surging: int = 0  # How many of its pods are extra ones, of a rolling update that is under way.
    held_back: Sequence[Counted] = ()  # What the missing pods below a partition cost.

    @property
    def updates(self) -> bool:
        """Whether the pods that it has now make way for new ones."""
        return self.replaces_pods or self.surging > 0

    @property
    def new_pods(self) -> int:
        return self.wanted if self.replaces_pods else self.missing

    @property
    def missing(self) -> int:
        return max(0, self.wanted - len(self.running))

    @property
    def least_available(self) -> int:
        """An update stops an old pod only while the workload has more pods than this."""
        if not (self.rolling and self.updates and self.running):
            return 0
        surge, unavailable = self.rolling
        if not surge:
            unavailable = max(1, unavailable)
        if self.missing and not self.may_surge:  # It adds pods before it replaces any.
            unavailable = min(1, unavailable)
        return max(0, self.wanted - unavailable)

    @property
    def scales_old_pods(self) -> bool:
        """A Deployment that is scaled and updated at once is first scaled with its old template."""
        return self.may_surge and self.replaces_pods and bool(self.running)

    def changes(self) -> list[Counted]:
        """Return each charge that comes or goes by the end."""
        kept = self.wanted - self.new_pods
        # Of its surplus pods, a controller may stop any, so only the smallest are counted on.
        by_size = sorted(self.running, key=lambda pod: sum(pod.amounts.values()), reverse=True)
        volumes = (each for each in self.beside if each.traits.kind == keys.VOLUME_CLAIMS)
        return [
            *((cost, self.new_pods) for cost in self.costs),
            *self._old(by_size[kept:], -1),
            *((cost, self.later) for cost in (pods.ended(self.cost), *volumes)),
            *self.claims,
            *self.held_back,
        ]

    def at_first(self) -> list[Counted]:
        """Return what its controller may ask for before any pod has started or stopped."""
        old, new = 0, self.missing
        if self.scales_old_pods:
            old, new = self.missing, sum(self.rolling or ())
        elif self.replaces_pods and self.rolling:
            new += self.rolling[0]
        return [
            *((cost, min(new, self.wanted)) for cost in self.costs),
            *self._old(self.running[:1], old),
            *self.claims,
            *self.held_back,
        ]

    def while_stalled(self) -> list[Counted]:
        """Return what has come and gone, if its update cannot stop the first old pod."""
        least = self.least_available
        if not least:
            return self.changes()
        added = max(0, least - len(self.running))
        costs = self.freed(self.running[:1]) if self.scales_old_pods else self.costs
        return [*((cost, added) for cost in costs), *self._old(self.running[least:], -1)]

    def _old(self, some: Sequence[Charge], times: int) -> list[Counted]:
        return [(cost, count * times) for cost, count in Counter(self.freed(some)).items()]

    def freed(self, stopped: Sequence[Charge]) -> list[Charge]:
        return [*stopped, *list(self.beside_running) * len(stopped)]

    @cached_property
    def cost(self) -> Charge:
        return pods.pod_charge(self.pod, self.rules)

    @property
    def costs(self) -> list[Charge]:
        """A new pod, and what comes with it."""
        return [self.cost, *self.beside]

    @cached_property
    def unspecified(self) -> dict[str, list[str]]:
        return pods.unspecified(self.pod)


class Fit(NamedTuple):
    pods: int
    reason: str
    may_have_surge: bool = False  # That is said of the quota which is in the way.


class Slowdown(NamedTuple):
    problem: str
    way_out: str = ""  # Only one that stalls needs any.

    @property
    def stalls(self) -> bool:
        return bool(self.way_out)

    @property
    def parts(self) -> list[str]:
        """Each is a warning of its own, since a long warning is cut short."""
        return [self.problem, self.way_out] if self.way_out else [self.problem]

    @property
    def message(self) -> str:
        return "; ".join(self.parts)


def forecast(rollout: Rollout, rooms: Sequence[QuotaRoom]) -> list[str]:
    """Return warnings if the pods will not all fit, or if their rollout is short of room."""
    enforcing = [room for room in rooms if room.quota.enforcing]
    if warnings := shortage(rollout, enforcing):
        return warnings
    if slowdown := slow_rollout(rollout, enforcing):
        return slowdown.parts
    fit = _fit(rollout, rooms)
    if fit and fit.pods < rollout.wanted:
        return [f"{_how_many(fit, rollout)} would fit if this were enforced: {fit.reason}"]
    return []


def _how_many(fit: Fit, rollout: Rollout) -> str:
    return f"only {fit.pods} of {rollout.wanted} pods" if fit.pods else "no pod"


def starts_whole(rollout: Rollout, rooms: Sequence[QuotaRoom]) -> bool:
    traits = rollout.cost.traits
    return rollout.is_a_job and any(room.quota.starts_jobs_whole(traits) for room in rooms)


def shortage(rollout: Rollout, rooms: Sequence[QuotaRoom]) -> list[str]:
    fit = _fit(rollout, rooms)
    if fit is None or fit.pods >= rollout.wanted:
        return []
    if rollout.wanted > len(rollout.running) + 1 and starts_whole(rollout, rooms):
        none = "no new pod" if rollout.running else "no pod"
        some = f"there is room for only {fit.pods}" if fit.pods else "there is room for none"
        return [
            f"{none} will start until all {rollout.wanted} fit, since Jobs start whole here, and "
            f"{some}: {fit.reason}"
        ]
    warnings = [f"{_how_many(fit, rollout)} will fit: {fit.reason}"]
    if rollout.rolling and rollout.rolling[0] and fit.pods:
        warnings.append(
            "its rolling updates will have no room to surge, and may stall; "
            "lower its replicas, or ask for a higher limit"
        )
    return warnings


def slow_rollout(rollout: Rollout, rooms: Sequence[QuotaRoom]) -> Slowdown | None:
    """Old pods go only as maxUnavailable allows. Until then the new ones need room beside them."""
    wanted, running = rollout.wanted, rollout.running
    if not (rollout.rolling and rollout.updates and running and wanted):
        return None
    extra = more_pods(rollout, rooms, borrowing=rollout.may_surge)
    if extra is None:
        return None
    surge, least = rollout.rolling[0], rollout.least_available
    beside = max(0, extra.pods - rollout.missing)
    room = f"room for only {beside} of {surge} extra pods" if beside else "no room for an extra pod"
    message = f"the pods fit, but the rolling update has {room}"
    # Another update's loan only delays this one.
    rooms = _without_loans_of_others(rollout, rooms)
    if least and (first := _stall_at_first(rollout, rooms, least)):
        if surge and not rollout.missing:
            return _stall(rollout, f"{message}, so it will stall", extra)
        message = f"the pods fit, but no old one stops until there are {least + 1} pods"
        return _stall(rollout, f"{message}, so the update will stall", first)
    if surge and least and (last := _stall_at_last(rollout, rooms, least)):
        message = "the pods fit, but the last new one does not fit beside the last old one"
        return _stall(rollout, f"{message}, so the rolling update will stall", last)
    if beside >= surge or not rollout.replaces_pods:
        return None
    return Slowdown(f"{message}, so it will be slower: {extra.reason}")


def _stall(rollout: Rollout, message: str, fit: Fit) -> Slowdown:
    way_out = way_out_of_a_stall(surge_helps=rollout.may_surge and fit.may_have_surge)
    return Slowdown(f"{message}: {fit.reason}", f"to let the update go on, {way_out}")


def _stall_at_first(rollout: Rollout, rooms: Sequence[QuotaRoom], least: int) -> Fit | None:
    """Return the limit, if any, under which it never has more than the `least` pods.

    Under a limit of which the new pods need no more than the old ones, no later step is harder.
    """
    staying, stopped = len(rollout.running[:least]), rollout.running[least:]
    if rollout.scales_old_pods and staying < least:
        old = rollout.freed(rollout.running[:1])
        added = min([least - staying, *(fit.pods for fit in _fits(old, rooms, ()))])
        staying += added
        rooms = [_with_more_used(room, room.quota.sum(old), added) for room in rooms]
    fit = more_pods(rollout, rooms, stopped, borrowing=rollout.may_surge)
    return fit if fit and staying + fit.pods <= least else None


def _with_more_used(room: QuotaRoom, amounts: Amounts, times: int) -> QuotaRoom:
    """Return the figures once the namespace that sees them has taken more."""
    used = dict(room.used)
    add(used, amounts, times)
    own = {key: amount - times * amounts.get(key, 0) for key, amount in room.own.items()}
    return room._replace(used=used, own=own)


def _stall_at_last(rollout: Rollout, rooms: Sequence[QuotaRoom], least: int) -> Fit | None:
    """Return the limit, if any, under which larger new pods do not fit beside the last old one."""

    def needs_no_more(quota: Quota, limit: Limit) -> bool:
        return _amount(quota, limit, rollout.costs) <= _amount(quota, limit, last)

    last, stopped = rollout.freed(rollout.running[:1]), rollout.freed(rollout.running[1:])
    fits = _fits(rollout.costs, rooms, stopped, borrowing=rollout.may_surge, but=needs_no_more)
    return min((fit for fit in fits if fit.pods < least), default=None)


def _without_loans_of_others(rollout: Rollout, rooms: Sequence[QuotaRoom]) -> list[QuotaRoom]:
    """Return the figures as they will be once the other rolling updates have finished."""
    found = []
    for room in rooms:
        own = room.quota.sum(rollout.running[: rollout.surging])
        lent = {key: max(0, amount - own.get(key, 0)) for key, amount in room.lent.items()}
        found.append(room._replace(lent=lent).repaid())
    return found


def _stays_level(rollout: Rollout, quota: Quota, limit: Limit) -> bool:
    """Whether an update that adds nothing in the end can go on loans, however full the limit is.

    If an old pod may stop before its successor is there, the room that it leaves is not lent.
    """
    if not (limit.surge and rollout.may_surge and rollout.updates and rollout.rolling):
        return False
    staying = rollout.running[rollout.surging :][: rollout.wanted]
    finished = rollout.wanted * _amount(quota, limit, rollout.costs)
    return rollout.rolling[1] == 0 and finished <= _amount(quota, limit, staying)


def _amount(quota: Quota, limit: Limit, charges: Sequence[Charge]) -> int:
    return quota.sum(charges).get(limit.key, 0)


def _fit(rollout: Rollout, rooms: Sequence[QuotaRoom]) -> Fit | None:
    """Return how many of the pods can exist in the end, or None if any number can."""
    fits, rooms = [], _without_loans_of_others(rollout, rooms)
    freed = rollout.running if rollout.updates else ()
    if more := more_pods(rollout, rooms, freed, but=partial(_stays_level, rollout)):
        staying = len(rollout.running) - len(freed)
        beside = f"; it has {staying} pod(s) already" if staying else ""
        fits.append(Fit(staying + more.pods, more.reason + beside))
    if more := min(_fits([claim for claim, _ in rollout.claims], rooms, ()), default=None):
        without_claims = max(count for _, count in rollout.claims)
        fits.append(Fit(rollout.wanted - without_claims + more.pods, more.reason))
    return min(fits, default=None)


def more_pods(
    rollout: Rollout,
    rooms: Sequence[QuotaRoom],
    freed: Sequence[Charge] = (),
    *,
    borrowing: bool = False,
    but: _Exemption | None = None,
) -> Fit | None:
    """Return how many more such pods fit once the `freed` ones are gone."""
    cost, unspecified = rollout.cost, rollout.unspecified
    for quota, *_ in rooms:
        if quota.covers(cost.traits) and (missing := must_specify(quota, unspecified)):
            return Fit(0, f"{quota.label}: {missing}; {STATE_IT}")
    fits = _fits(rollout.costs, rooms, rollout.freed(freed), borrowing=borrowing, but=but)
    return min(fits, default=None)


def _fits(
    costs: Sequence[Charge],
    rooms: Sequence[QuotaRoom],
    freed: Sequence[Charge],
    *,
    borrowing: bool = False,
    but: _Exemption | None = None,
) -> Iterator[Fit]:
    for quota_room in rooms:
        quota = quota_room.quota
        needed, returned = quota.sum(costs), quota.sum(freed)
        for limit in quota.limits_on(needed):
            each = needed[limit.key]
            if each and not (but and but(quota, limit)):
                room = quota_room.of(limit, returned.get(limit.key, 0))
                most = max(0, left(room, borrowing=borrowing))
                hard = limit.hard + limit.surge if borrowing else limit.hard
                when = " once old pods have stopped" if returned.get(limit.key) else ""
                never = ", so it can never fit" if each > hard else ""
                reason = (
                    f"{quota.label} has {limit.written}={limit.brief(most)} left of "
                    f"{limit.brief(hard)}{when}{_kept_from(room, limit)}, "
                    f"and each pod needs {_exactly(limit, each)}{never}"
                )
                yield Fit(most // each, reason, may_have_surge(quota))


def _exactly(limit: Limit, amount: int) -> str:
    """Write an amount in the limit's unit, unless that would round it."""
    brief = limit.brief(amount)
    return brief if quantity.parse(brief) == amount else limit.show(amount)


def _kept_from(room: Room, limit: Limit) -> str:
    guaranteed = withheld(room._replace(vacant=0))
    amounts = {"others": guaranteed, "a workload's next pods": withheld(room) - guaranteed}
    return "".join(f" ({limit.brief(n)} is kept for {whom})" for whom, n in amounts.items() if n)
