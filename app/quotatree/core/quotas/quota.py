"""A quota of any kind, and its limits."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple
from weakref import WeakValueDictionary

from quotatree.core import names
from quotatree.core.costs import keys, pools, quantity, scopes
from quotatree.core.costs.charge import Amounts, Charge, add
from quotatree.core.costs.pools import Pool
from quotatree.core.costs.scopes import Scope, Traits
from quotatree.core.quotas.raises import Raise

_SHORT = 8  # A limit that its unit would round is given exactly, if that takes no more characters.
_FEW_KEYS = 16  # Nearly every object costs no more keys than this.
MAX_KEYS = 1000  # Each write of a quota's status holds all its keys.
MAX_KEYS_IN_A_TREE = 200_000  # These take about 65 MiB.


class QuotaId(NamedTuple):
    kind: str
    namespace: str
    name: str


@dataclass(frozen=True, slots=True)
class InTree:
    """The members of an HRQ: the namespace with this name, and its descendants."""

    name: str


@dataclass(frozen=True, slots=True)
class InProject:
    """The members of a ProjectQuota: the namespaces that have or inherit this project."""

    name: str


Members = InTree | InProject


class Limit(NamedTuple):
    written: str  # The key as the user spelled it.
    key: str  # The key in charges.
    kinds: tuple[str, ...]  # The kinds that it counts, if any.
    hard: int  # With what is `raised`.
    unit: str = ""  # The suffix that the user wrote.
    surge: int = 0
    raised: int = 0

    def show(self, amount: int) -> str:
        return keys.render(self.written, amount)

    def brief(self, amount: int) -> str:
        """Write an amount in the limit's unit. It is never rounded onto the limit, or to zero."""
        unit = self.unit
        if not unit and keys.is_in_bytes(self.written):
            unit = quantity.suffix_of(self.show(self.hard))
        exact = self.show(amount)
        rounded = quantity.in_unit(amount, unit, up=amount > self.hard)
        if amount == self.hard and quantity.parse(rounded) != amount and len(exact) <= _SHORT:
            return exact
        return rounded if rounded and len(rounded) <= len(exact) + 4 else exact


Selection = tuple[Scope, Pool]  # Which objects a quota takes in. Guarantees hold within one.


_sets_in_use: WeakValueDictionary[tuple[str, ...], frozenset[str]] = WeakValueDictionary()


def _shared(found: frozenset[str]) -> frozenset[str]:
    """Return an equal set if one is in use. Thousands of child caps have the same ones."""
    return _sets_in_use.setdefault(tuple(sorted(found)), found)


@dataclass(frozen=True)
class Quota:
    id: QuotaId
    members: Members
    limits: tuple[Limit, ...]
    scope: Scope = scopes.UNSCOPED
    enforcing: bool = True
    pool: Pool = pools.EVERYWHERE
    guarantees: tuple[Limit, ...] = ()  # The `hard` of each is what is guaranteed.
    raises: tuple[Raise, ...] = ()
    whole_jobs: bool = False
    each_child: tuple[Limit, ...] = ()
    excepted: frozenset[str] = frozenset()  # The children that `each_child` does not cap.
    contact: str = ""  # Printable text of bounded length.

    def caps_child(self, child: str) -> bool:
        return bool(self.each_child) and child not in self.excepted

    def for_child(self, child: str) -> "Quota":
        """Return the cap that this HRQ's `eachChild` puts on a child and its descendants."""
        cap = QuotaId(names.EACH_CHILD, child, f"{self.id.namespace}/{self.id.name}")
        terms = self.each_child, self.scope, self.enforcing, self.pool
        return Quota(cap, InTree(child), *terms, contact=self.contact)

    @property
    def is_child_cap(self) -> bool:
        return self.id.kind == names.EACH_CHILD

    @property
    def origin(self) -> QuotaId:
        """The object that states these limits. That of a child cap is the parent's HRQ."""
        return QuotaId(names.HRQS, *self.id.name.split("/")) if self.is_child_cap else self.id

    @property
    def selection(self) -> Selection:
        return self.scope, self.pool

    @property
    def is_scoped(self) -> bool:
        return bool(self.scope or self.pool)

    @cached_property
    def counted(self) -> tuple[Limit, ...]:
        """The limits, and the guarantees on keys that have none."""
        if not self.guarantees:
            return self.limits
        limited = {limit.key for limit in self.limits}
        return (*self.limits, *(each for each in self.guarantees if each.key not in limited))

    def at(self, unix_time: float) -> "Quota":
        """Return the quota with just those raises that have not ended, added to its limits."""
        if not self.raises:
            return self
        live = tuple(each for each in self.raises if each.until > unix_time)
        added: Amounts = {}
        for each in live:
            add(added, each.add)
        limits = tuple(
            x._replace(hard=x.hard - x.raised + added.get(x.key, 0), raised=added.get(x.key, 0))
            for x in self.limits
        )
        return replace(self, limits=limits, raises=live)

    @property
    def is_project(self) -> bool:
        return isinstance(self.members, InProject)

    @property
    def keeps_room(self) -> bool:
        """Only an HRQ keeps room for guarantees."""
        return not self.is_project and self.id.kind != keys.RESOURCE_QUOTAS

    @cached_property
    def keys(self) -> frozenset[str]:
        return _shared(frozenset(limit.key for limit in self.counted))

    @cached_property
    def surge_keys(self) -> frozenset[str]:
        return _shared(frozenset(limit.key for limit in self.limits if limit.surge))

    @cached_property
    def _limits_by_key(self) -> dict[str, list[Limit]]:
        """A key has two limits if the user has spelled it in two ways."""
        found: dict[str, list[Limit]] = {}
        for limit in self.limits:
            found.setdefault(limit.key, []).append(limit)
        return found

    def keys_among(self, amounts: Mapping[str, object]) -> Collection[str]:
        """Return the keys that both have. The work does not grow with the one that has more."""
        if len(amounts) <= _FEW_KEYS or len(amounts) <= len(self.keys):
            return self.keys.intersection(amounts)
        return [key for key in self.keys if key in amounts]

    def limits_on(self, amounts: Mapping[str, object]) -> list[Limit]:
        """Return the limits on these keys, in their order. It too depends on the one with fewer."""
        if len(self.limits) <= len(amounts):
            return [limit for limit in self.limits if limit.key in amounts]
        return sorted(limit for key in amounts for limit in self._limits_by_key.get(key, ()))

    @cached_property
    def kinds(self) -> frozenset[str]:
        limits = (*self.counted, *self.each_child)
        return _shared(frozenset(kind for limit in limits for kind in limit.kinds))

    @cached_property
    def _matcher(self) -> scopes.Matcher:
        return scopes.Matcher(self.scope)

    @property
    def title(self) -> str:
        """The quota as messages name it."""
        if self.is_project:
            return f'project quota in project "{self.members.name}": "{self.id.name}"'
        if self.id.kind == keys.RESOURCE_QUOTAS:
            return f"quota: {self.id.name}"
        _, namespace, name = self.origin
        title = f'hierarchical quota in namespace "{namespace}": "{name}"'
        return f'{title} (eachChild, for "{self.id.namespace}")' if self.is_child_cap else title

    @property
    def label(self) -> str:
        """The quota in few words, for warnings."""
        if self.is_project:
            return f"ProjectQuota {self.id.name}"
        if self.is_child_cap:
            return f"HRQ {self.id.name} (eachChild, for {self.id.namespace})"
        kind = {keys.RESOURCE_QUOTAS: "ResourceQuota", names.HNC_HRQS: "HNC HRQ"}.get(
            self.id.kind, "HRQ"
        )
        return f"{kind} {self.id.namespace}/{self.id.name}"

    def same_sums(self, other: "Quota") -> bool:
        """Whether the two count the same things, whatever their limits."""
        ours = (self.keys, self.kinds, self.selection, self.members)
        return ours == (other.keys, other.kinds, other.selection, other.members)

    def covers(self, traits: Traits) -> bool:
        if traits.kind not in self.kinds:
            return False
        wishes = self.pool and pools.wishes_in(traits.facts)
        if wishes and not pools.allow(wishes, self.pool):
            return False
        if not self.scope:
            return True
        if self.is_project:
            return traits.scope == self.scope
        return self._matcher.matches(traits)

    def starts_jobs_whole(self, pod: Traits) -> bool:
        """Whether a Job with such pods must start whole."""
        return self.whole_jobs and self.enforcing and (self.covers(pod) or not self.is_scoped)

    def sum(self, charges: Iterable[Charge]) -> Amounts:
        """Add up the quota's own keys, over those charges that it covers."""
        total: Amounts = {}
        for charge, times in Counter(charges).items():
            if self.covers(charge.traits):
                for key in self.keys_among(charge.amounts):
                    total[key] = total.get(key, 0) + times * charge.amounts[key]
        return total
