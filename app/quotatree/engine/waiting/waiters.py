"""The *waiting list*: workloads whose controllers a quota refused or delayed, or would have."""

import math
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from quotatree.core.costs.charge import charge
from quotatree.core.quotas.quota import Quota, QuotaId
from quotatree.core.verdicts.verdict import Write
from quotatree.engine.runtime.objects import Progress, Stored, Workload
from quotatree.engine.runtime.questions import Usage
from quotatree.engine.runtime.tasks import Signal, Steps, Tasks
from quotatree.engine.watching.state import State

# Anyone can name an owner that does not exist. So once the list is this long, a namespace gets only
# so many entries, besides those that Kubernetes' own controllers have sent.
LONG_LIST, MOST_IN_A_NAMESPACE = 20_000, 100
_MOST_KEYS = 32  # Of a larger charge, only the keys that some quota limits are kept.
_MOST_REASON = 500
# A workload that got one pod and is refused the next within this time has waited all along.
_SAME_WAIT_SECONDS = 10.0
_ROUND_SECONDS = 0.25

Setback = Literal["refused", "delayed", "warned"]


@dataclass(slots=True, eq=False)
class Waiter:
    workload: Workload
    write: Write  # The last that it tried.
    setback: Setback
    quota: QuotaId
    reason: str
    since: float  # A Unix time.
    wakeable: bool  # One of Kubernetes' controllers sent it, and has tried since it was last woken.
    is_owner: bool  # Its write is a pod that its own controller has sent.
    title: str
    tried_at: float
    defaults: int  # The edition of its namespace's LimitRanges at that time.
    looked_at: float = -math.inf
    next_wake: float = -math.inf  # Its turn lasts until then, and it is not woken again before.
    expected: int = 0  # How many more writes its turn is for.
    failed_wakes: int = 0

    @property
    def namespace(self) -> str:
        return self.write.ref.namespace

    @property
    def pod_owner(self) -> Workload | None:
        return self.workload if self.is_owner else None

    @property
    def key(self) -> str:
        return key_of(self.write)


def key_of(write: Write) -> str:
    return write.owner or write.ref.name


class Waiters:
    def __init__(self, tasks: Tasks, state: State) -> None:
        self._tasks, self._state = tasks, state
        self.by_namespace: dict[str, dict[str, Waiter]] = {}
        self.counts: Counter[QuotaId] = Counter()
        self.changes = self._length = 0
        self._added = Signal()
        self._woken: dict[tuple[str, str], Waiter] = {}
        self._left: OrderedDict[tuple[str, str], tuple[float, Waiter]] = OrderedDict()

    def __iter__(self) -> Iterator[Waiter]:
        return (each for own in list(self.by_namespace.values()) for each in list(own.values()))

    def has(self, waiter: Waiter) -> bool:
        return self.by_namespace.get(waiter.namespace, {}).get(waiter.key) is waiter

    def workload_of(self, waiter: Waiter) -> Stored[Progress] | None:
        """Return a waiter's workload, if a watch shows it and it wants any pod."""
        workloads = self._state.workloads
        if not workloads.watches(waiter.workload):
            return None
        found = workloads.find(waiter.namespace, waiter.workload)
        return found if found and found.value and found.value.wanted != 0 else None

    def name(self, waiter: Waiter) -> None:
        """Give a waiter the title that its user knows, as a ReplicaSet has its Deployment's."""
        if self.workload_of(waiter):
            waiter.title = self._state.workloads.known_as(waiter.namespace, waiter.workload).title

    # Coming and going

    def note(self, question: Usage, setback: Setback, quota: Quota, reason: str) -> None:
        workload, write, tasks = question.workload, question.write, self._tasks
        if workload is None:
            return
        slot = write.ref.namespace, key_of(write)
        old = self.by_namespace.get(slot[0], {}).get(slot[1])
        if old and old.is_owner and question.pod_owner is None:
            return  # Someone else has named this owner. Its controller still needs its wake.
        waiter = Waiter(
            workload,
            self._trimmed(write),
            setback,
            quota.origin,
            f"{quota.label}: {reason}"[:_MOST_REASON],
            tasks.unix_time,
            question.caller.is_controller and setback != "warned",
            question.pod_owner is not None,
            workload.title,
            tasks.now,
            self._state.limit_ranges.edition(write.ref.namespace),
        )
        self._woken.pop(slot, None)
        left_at, left = self._left.pop(slot, (-math.inf, None))
        if earlier := old or (left if left_at > tasks.now - _SAME_WAIT_SECONDS else None):
            waiter.since, waiter.title = earlier.since, earlier.title
            waiter.looked_at, waiter.next_wake = earlier.looked_at, earlier.next_wake
        self.name(waiter)
        if self.put(waiter) and not earlier:
            fields = {"namespace": slot[0], "workload": waiter.title, "quota": quota.label}
            tasks.log("info", "a workload is waiting", outcome=setback, **fields)

    def put(self, waiter: Waiter) -> bool:
        """Return False if its namespace's list is full."""
        own = self.by_namespace.setdefault(waiter.namespace, {})
        old = own.get(waiter.key)
        is_full = len(own) >= MOST_IN_A_NAMESPACE and self._length >= LONG_LIST
        if is_full and old is None and not (waiter.is_owner or waiter.wakeable):
            return False
        own[waiter.key] = waiter
        if not old or old.quota != waiter.quota:
            self._count(waiter, +1)
            self._count(old, -1)
        if not old or _saved_part(old) != _saved_part(waiter):
            self.changes += 1
        self._tasks.give(self._added)
        return True

    def admitted(self, write: Write) -> None:
        slot, now = (write.ref.namespace, key_of(write)), self._tasks.now
        if woken := self._woken.get(slot):
            woken.expected -= 1
        if waiter := self.by_namespace.get(slot[0], {}).get(slot[1]):
            self.drop(waiter)
            self._left[slot] = now, waiter
            while next(iter(self._left.values()))[0] < now - _SAME_WAIT_SECONDS:
                self._left.popitem(last=False)

    def drop(self, waiter: Waiter) -> None:
        if self.has(waiter):
            own = self.by_namespace[waiter.namespace]
            del own[waiter.key]
            if not own:
                del self.by_namespace[waiter.namespace]
            self._count(waiter, -1)

    # Turns

    def in_turn(self, waiters: Iterable[Waiter], first: Callable[[Waiter], bool]) -> list[Waiter]:
        """Order each tree's waiters by age, after those that go `first`. The trees take turns."""
        taken: Counter[str] = Counter()
        turns, roots = {}, {}
        for waiter in sorted(waiters, key=lambda waiter: (not first(waiter), waiter.since)):
            if waiter.namespace not in roots:
                roots[waiter.namespace] = self._state.ledger.tree.lineage(waiter.namespace)[-1]
            taken[roots[waiter.namespace]] += 1
            turns[waiter] = taken[roots[waiter.namespace]]
        return sorted(turns, key=turns.__getitem__)

    def give_turn(self, waiter: Waiter, writes: int, until: float) -> None:
        waiter.expected, waiter.next_wake = writes, until
        self._woken[waiter.namespace, waiter.key] = waiter

    def having_their_turn(self) -> Iterable[Waiter]:
        now, woken = self._tasks.now, self._woken.items()
        self._woken = {slot: w for slot, w in woken if w.expected > 0 and w.next_wake > now}
        return self._woken.values()

    def repeat(self, work: Callable[[], Steps[None]], may_act: Callable[[], bool]) -> Steps[None]:
        """Do some work on the list round after round, while it has anyone on it."""
        while True:
            if not self.by_namespace:
                yield from self._tasks.sleep(math.inf, self._added)
            yield from self._tasks.sleep(_ROUND_SECONDS)
            try:
                if may_act():
                    yield from work()
            except Exception as error:
                self._state.report_error(error)

    def _count(self, waiter: Waiter | None, sign: int) -> None:
        if waiter:
            self.changes += 1
            self._length += sign
            self.counts[waiter.quota] += sign
            if not self.counts[waiter.quota]:
                del self.counts[waiter.quota]
            self._state.ledger.touched.quotas.add(waiter.quota)

    def _trimmed(self, write: Write) -> Write:
        cost = write.new
        if len(cost.amounts) > _MOST_KEYS:
            over = self._state.ledger.budgets_over(write.ref.namespace)
            limited = sorted({key for b in over for key in b.quota.keys_among(cost.amounts)})
            cost = charge({key: cost.amounts[key] for key in limited[:_MOST_KEYS]}, cost.traits)
        unspecified = {key: names[:1] for key, names in write.unspecified.items()}
        return replace(write, new=cost, unspecified=unspecified)


def _saved_part(waiter: Waiter) -> object:
    """Return what a successor needs to wake a waiter, and so what makes a new save worth while."""
    return waiter.write.new, waiter.wakeable, waiter.setback, waiter.defaults
