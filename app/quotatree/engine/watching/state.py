"""What a replica knows of the cluster: the ledger, and the caches that feed it."""

import math
from collections import Counter
from collections.abc import Collection
from typing import Any

from quotatree.core import Json
from quotatree.core.costs import keys
from quotatree.core.costs.rules import DEVICE_CLASSES, Rules
from quotatree.core.guard_rails import Delegation
from quotatree.core.ledger.placement import is_namespace_name
from quotatree.core.ledger.totals import Ledger
from quotatree.core.quotas.quota import Quota, QuotaId
from quotatree.engine.runtime.calls import Read, Served
from quotatree.engine.runtime.effects import Changed, Log
from quotatree.engine.runtime.objects import (
    BINDINGS,
    LIMIT_RANGES,
    OWN_SECRET,
    OWN_WEBHOOKS,
    QUOTA_KINDS,
    WORKLOAD_WATCHES,
    Snapshot,
    Webhooks,
)
from quotatree.engine.runtime.tasks import Signal, Steps, Task, Tasks
from quotatree.engine.watching import claims, stores
from quotatree.engine.watching.cache import Cache, Store
from quotatree.engine.watching.causes import Causes
from quotatree.engine.watching.delegation import BindingStore, Leads
from quotatree.engine.watching.limit_ranges import LimitRanges
from quotatree.engine.watching.vacancies import Vacancies
from quotatree.engine.watching.workloads import Workloads

_LISTED_ONE_BY_ONE = 20  # For more namespaces than this, one list of the whole cluster is cheaper.
_FED_AT_ONCE = 50  # Namespaces whose ResourceQuotas are taken in one step.
_MADE_FOR_WORKLOADS = (
    keys.PODS,
    keys.VOLUME_CLAIMS,
    "replicasets.apps",
    "controllerrevisions.apps",
)


def guarded_by(quota: Quota | None) -> frozenset[str]:
    """Return the kinds that a quota must see every create of.

    Namespaces are always among them, since a new one may be joining the quota.
    """
    return quota.kinds | {keys.NAMESPACES} if quota and quota.enforcing else frozenset()


class State:
    def __init__(
        self,
        tasks: Tasks,
        minor: int,
        excluded: Collection[str],
        delegation: Delegation | None,
    ) -> None:
        self._tasks = tasks
        self._changed = Changed()
        self.shifted = Signal()  # Given when the circumstances change, which is rare.
        self.ledger = ledger = Ledger()
        ledger.postpone_links()
        self.suspect = False  # An error of ours may have spoilt the totals.
        self.errors = 0
        self.manifests: dict[QuotaId, Json] = {}
        self._causes = Causes(ledger, lambda: self.loaded)
        self.namespaces = stores.Namespaces(
            ledger, self._causes, excluded, lambda n: self._changed.labels.add(n)
        )
        self.natives = stores.NativeQuotas(ledger, lambda n: self._changed.mirrors.add(n))
        self.secret = stores.Single[Json](self.shift)
        self.webhooks = stores.Single[Webhooks](self.shift)
        self.rules = Rules(minor)  # Whoever parses an object prices it by these.
        self.discounts = claims.Discounts(ledger)
        self.workloads = Workloads(tasks, ledger)
        self.vacancies = Vacancies(tasks, ledger, self.workloads, self._is_listing_pods)
        self.limit_ranges = LimitRanges(
            lambda name: self._changed.limit_ranges.add(name),
            lambda name: self._changed.sources.add(name),
        )
        self.raises_end_at = math.inf  # No raise ends before this Unix time.
        self._device_classes = stores.DeviceClasses(lambda: self.set_version(self.rules.minor))
        self.caches: dict[str, Cache] = {}
        self._running: dict[str, Task] = {}  # What keeps each cache, or empties one that is gone.
        self._may_list = False
        self._limits_on: Counter[str] = Counter()  # How many quotas limit each kind.
        self._guards_on: Counter[str] = Counter()  # How many enforcing quotas rely on each kind.
        # No verdict at all can be given without these.
        self._structure = [
            self._watch(keys.NAMESPACES, self.namespaces),
            self._watch(keys.RESOURCE_QUOTAS, self.natives),
            *(self._watch(n, stores.Quotas(k, self._set_quota)) for n, k in QUOTA_KINDS.items()),
        ]
        self.leads: Leads | None = None
        if delegation:
            bindings = BindingStore(lambda name: self._changed.labels.add(name))
            rails = self.namespaces.guard_rails
            self.leads = Leads(delegation, ledger.tree, rails, bindings.by_namespace)
            self._structure.append(self._watch(BINDINGS, bindings))
        self._own = [self._watch(OWN_SECRET, self.secret), self._watch(OWN_WEBHOOKS, self.webhooks)]
        # No verdict rests on this one.
        self.limit_range_cache = Cache(
            tasks, LIMIT_RANGES, self.limit_ranges, self.shift, self.report_error
        )
        self._run(LIMIT_RANGES, self.limit_range_cache.run())
        self.set_version(minor)

    def begin_listing(self) -> None:
        """Let the caches start, which wait for this."""
        self._may_list = True
        self.shift()

    # Trust

    @property
    def loaded(self) -> bool:
        """Whether everything has been listed. A limited kind that fails holds up only itself."""
        return (
            not self.ledger.links_postponed
            and all(cache.loaded for cache in (*self._structure, *self._own))
            and all(cache.loaded or cache.failure for cache in self.every_cache())
        )

    def every_cache(self) -> list[Cache]:
        """Return those that verdicts rest on, and those of workloads and LimitRanges."""
        return [*self.caches.values(), *self.workloads.caches.values(), self.limit_range_cache]

    @property
    def current(self) -> bool:
        """False once a watch of namespaces or quotas has given no sign of life for long."""
        return all(cache.current for cache in self._structure)

    @property
    def usable(self) -> bool:
        """Whether a verdict may rest on what we know of namespaces and quotas."""
        return not self.suspect and all(cache.usable for cache in self._structure)

    def can_count(self, kind: str) -> bool:
        cache = self.caches.get(kind)
        return cache is not None and cache.served is Served.YES and cache.usable

    def is_coherent(self, kind: str) -> bool:
        """Whether the totals of a kind are of objects that existed together, as a refusal needs."""
        return not (self.caches[kind].mixed or self.caches[keys.NAMESPACES].mixed)

    @property
    def limited(self) -> frozenset[str]:
        """The kinds whose creates must be reviewed, but for ResourceQuotas, which always are."""
        return frozenset(
            kind for kind in self._limits_on if self.caches[kind].served is not Served.UNCOUNTABLE
        )

    @property
    def guarded(self) -> frozenset[str]:
        """The kinds that an enforcing quota relies on. All others go on while we are down."""
        return frozenset(self._guards_on)

    def shift(self) -> None:
        self._changed.circumstances = True
        self._tasks.note_change()
        self._tasks.give(self.shifted)

    def report_error(self, error: Exception) -> None:
        """Say that our own code failed. No verdict is given until the ledger is recounted."""
        self.errors += 1
        self.suspect = True
        self._tasks.effects.append(
            Log("error", "internal error; counting all use again", {}, error)
        )
        self.shift()

    def take_changes(self) -> Changed | None:
        changed, touched = self._changed, self.ledger.touched
        if touched.namespaces:
            changed.labels |= touched.namespaces
            touched.namespaces = set()
        elif not (
            changed.circumstances or changed.labels or changed.mirrors or changed.limit_ranges
        ):
            return None
        self._changed = Changed()
        return changed

    # Live reads

    def know_namespace(self, name: str | None) -> Steps[None]:
        """Read a namespace and its ancestors live, as far as the watch has not shown them."""
        found: dict[str, Snapshot] = {}
        placed = self.ledger.tree.placed
        while name and name not in placed and name not in found and is_namespace_name(name):
            found[name] = snapshot = yield from self._tasks.call(Read(keys.NAMESPACES, "", name))
            labelled = snapshot.items[0].value if snapshot.items else None
            name = labelled.placement.parent if labelled else None
        # They are taken together, so that no verdict sees a child without its ancestors.
        for snapshot in found.values():
            self.caches[keys.NAMESPACES].feed(snapshot)

    def know_native_quotas(self, namespaces: Collection[str]) -> Steps[None]:
        """List these namespaces' ResourceQuotas live, and put what is new in the ledger."""
        few = len(namespaces) <= _LISTED_ONE_BY_ONE
        for scope in sorted(namespaces) if few else [""]:
            version, items = yield from self._tasks.call(Read(keys.RESOURCE_QUOTAS, scope))
            found: dict[str, list[Any]] = {name: [] for name in ([scope] if few else namespaces)}
            for item in items:
                found.get(item.namespace, []).append(item)
            for count, (name, own) in enumerate(found.items(), 1):
                stored = [(name, quota) for quota in self.natives.by_namespace.get(name, ())]
                self.caches[keys.RESOURCE_QUOTAS].feed(Snapshot(version, own), stored)
                if count % _FED_AT_ONCE == 0:
                    yield from self._tasks.sleep(0)

    # Following the cluster's version and the quotas

    def set_version(self, minor: int) -> None:
        """Charge as this version of Kubernetes does, with the DeviceClasses that there are now."""
        old, new = self.rules, Rules(minor, self._device_classes.names())
        if new.claims_are_requests and DEVICE_CLASSES not in self.caches:
            self._watch(DEVICE_CLASSES, self._device_classes)
        if new == old:
            return
        self.rules = new
        affected = [*QUOTA_KINDS, keys.DEVICE_CLAIMS, keys.RESOURCE_QUOTAS]
        if new.minor != old.minor:
            affected.append(keys.PODS)
        for kind in affected:
            if kind in self.caches:
                self.caches[kind].read_again()

    def _store_for(self, kind: str) -> Store:
        if kind == keys.PODS:
            return claims.Pods(self._tasks, self.ledger, self.discounts)
        if kind == keys.DEVICE_CLAIMS:
            return claims.DeviceClaims(self.ledger, self.discounts)
        return stores.Charges(self.ledger, kind)

    def _watch(self, kind: str, store: Store) -> Cache:
        cache = self.caches[kind] = Cache(self._tasks, kind, store, self.shift, self.report_error)
        self._run(kind, cache.run())
        return cache

    def _watch_workloads_if_needed(self) -> None:
        caches, needed = (
            self.workloads.caches,
            any(k in self._limits_on for k in _MADE_FOR_WORKLOADS),
        )
        if needed == bool(caches):
            return
        for name, kind in WORKLOAD_WATCHES.items():
            if needed:
                store = self.workloads.stores[kind]
                caches[kind] = Cache(self._tasks, name, store, self.shift, self.report_error)
                steps = caches[kind].run()
                self._run(name, self._after_the_pods(steps) if kind == "ReplicaSet" else steps)
            else:
                self._run(name, self._empty(caches.pop(kind)))

    def _after_the_pods(self, steps: Steps[None]) -> Steps[None]:
        """A ReplicaSet that wants no pod is kept only if the ledger shows that it has some."""
        while (pods := self.caches.get(keys.PODS)) and not (pods.loaded or pods.failure):
            yield from self._tasks.sleep(math.inf, self.shifted)
        yield from steps

    def _is_listing_pods(self) -> bool:
        return keys.PODS not in self.caches or self.caches[keys.PODS].mixed

    def _run(self, kind: str, steps: Steps[None]) -> None:
        if kind in self._running:
            self._tasks.cancel(self._running[kind])
        self._running[kind] = self._tasks.start(self._once_begun(steps))

    def _once_begun(self, steps: Steps[None]) -> Steps[None]:
        while not self._may_list:
            yield from self._tasks.sleep(math.inf, self.shifted)
        yield from steps

    def _empty(self, cache: Cache) -> Steps[None]:
        yield from cache.sweep(lambda _: False)
        del self._running[cache.kind]

    def _set_quota(self, quota_id: QuotaId, quota: Quota | None, manifest: Json | None) -> None:
        old = budget.quota if (budget := self.ledger.budgets.get(quota_id)) else None
        self.ledger.touched.quotas.add(quota_id)
        if manifest:
            self.manifests[quota_id] = manifest
        else:
            self.manifests.pop(quota_id, None)
        quota = quota and quota.at(self._tasks.unix_time)
        if quota and quota.raises:
            self.raises_end_at = min(self.raises_end_at, *(each.until for each in quota.raises))
        if quota == old:
            return
        if quota_id.namespace:
            self._changed.labels.add(quota_id.namespace)
            self._changed.mirrors.add(quota_id.namespace)
            self.ledger.touch_projects_under(quota_id.namespace)
        self._count_guards(quota, old)
        self._count_limits(quota, +1)
        self._count_limits(old, -1)
        self._watch_workloads_if_needed()
        if quota:
            with self._causes.of_editing(quota_id):
                self.ledger.put_quota(quota, in_slices=True)
        else:
            self.ledger.drop_quota(quota_id, in_slices=True)
        if self.ledger.is_linking:
            self.shift()

    def end_raises(self) -> None:
        self.raises_end_at = math.inf
        for quota in [b.quota for b in self.ledger.budgets.values() if b.quota.raises]:
            self._set_quota(quota.id, quota, self.manifests[quota.id])

    def _count_guards(self, quota: Quota | None, old: Quota | None) -> None:
        """List a kind again when it gets its first enforcing limit.

        Until then its writes could be stored without a review, so no hold stands for those that
        the watch has yet to show.
        """
        now_guarded, was_guarded = guarded_by(quota), guarded_by(old)
        if now_guarded == was_guarded:
            return
        counted_already = set(self._limits_on)
        if old and old.is_project:
            counted_already.add(keys.RESOURCE_QUOTAS)
        for kind in sorted((now_guarded & counted_already) - self.guarded):
            if self.caches[kind].loaded:
                self.caches[kind].require(None)
        self._guards_on += Counter(now_guarded)
        self._guards_on -= Counter(was_guarded)
        self.shift()

    def _count_limits(self, quota: Quota | None, sign: int) -> None:
        """Start watching each kind that gets its first limit, and stop when it loses its last."""
        for kind in sorted(quota.kinds - {keys.RESOURCE_QUOTAS, keys.NAMESPACES}) if quota else ():
            self._limits_on[kind] += sign
            if not self._limits_on[kind]:
                del self._limits_on[kind]
                self._run(kind, self._empty(self.caches.pop(kind)))
                self.shift()
            elif kind not in self.caches:
                self._watch(kind, self._store_for(kind))
                self.shift()
