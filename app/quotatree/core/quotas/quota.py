"""A quota of any kind, read from its manifest."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from quotatree.core import Json, names
from quotatree.core.costs import keys, scopes
from quotatree.core.costs.charge import Amounts, Charge
from quotatree.core.costs.rules import DEFAULT_RULES, Rules
from quotatree.core.costs.scopes import Scope, Traits
from quotatree.core.quotas.validation import spelled_out, valid_amount

MAX_KEYS = 1000  # Every verdict under a quota looks at each of its keys.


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
    hard: int

    def show(self, amount: int) -> str:
        return keys.render(self.written, amount)


@dataclass(frozen=True)
class Quota:
    id: QuotaId
    members: Members
    limits: tuple[Limit, ...]
    scope: Scope = scopes.UNSCOPED
    enforcing: bool = True

    @property
    def is_project(self) -> bool:
        return isinstance(self.members, InProject)

    @cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(limit.key for limit in self.limits)

    @cached_property
    def kinds(self) -> frozenset[str]:
        return frozenset(kind for limit in self.limits for kind in limit.kinds)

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
        return f'hierarchical quota in namespace "{self.id.namespace}": "{self.id.name}"'

    @property
    def label(self) -> str:
        """The quota in few words, for warnings."""
        if self.is_project:
            return f"ProjectQuota {self.id.name}"
        kind = {keys.RESOURCE_QUOTAS: "ResourceQuota", names.HNC_HRQS: "HNC HRQ"}.get(
            self.id.kind, "HRQ"
        )
        return f"{kind} {self.id.namespace}/{self.id.name}"

    def same_sums(self, other: "Quota") -> bool:
        """Whether the two count the same things, whatever their limits."""
        ours = (self.keys, self.kinds, self.scope, self.members)
        return ours == (other.keys, other.kinds, other.scope, other.members)

    def covers(self, traits: Traits) -> bool:
        if traits.kind not in self.kinds:
            return False
        if not self.scope:
            return True
        if self.is_project:
            return traits.scope == self.scope
        return self._matcher.matches(traits)

    def sum(self, charges: Iterable[Charge]) -> Amounts:
        """Add up the quota's own keys, over those charges that it covers."""
        total: Amounts = {}
        for charge, times in Counter(charges).items():
            if self.covers(charge.traits):
                amounts = charge.amounts
                for key in self.keys if len(self.keys) < len(amounts) else amounts:
                    if key in amounts and key in self.keys:
                        total[key] = total.get(key, 0) + times * amounts[key]
        return total


def read_quota(
    kind: str,
    obj: Json,
    project_label: str = names.DEFAULT_PROJECT_LABEL,
    rules: Rules = DEFAULT_RULES,
) -> Quota:
    """Read an HRQ or ProjectQuota. Invalid limits are left out, so that the rest still apply."""
    metadata, spec = obj["metadata"], obj.get("spec") or {}
    is_project, scope = kind == names.PROJECT_QUOTAS, scopes.scope_of(spec)
    if scope:
        rules = Rules(rules.minor)  # No ResourceClaim is in any scope, so none need be watched.
    limits = []
    for written, value in sorted((spec.get("hard") or {}).items()):
        key = spelled_out(kind, written)
        if (hard := valid_amount(key, value)) is None:
            continue
        if is_project:
            limits.append(Limit(written, keys.allocation(key), (keys.RESOURCE_QUOTAS,), hard))
        else:
            limits.append(usage_limit(written, hard, rules))
    project = (metadata.get("labels") or {}).get(project_label) or metadata["name"]
    return Quota(
        QuotaId(kind, metadata.get("namespace", ""), metadata["name"]),
        InProject(project) if is_project else InTree(metadata.get("namespace", "")),
        tuple(limits),
        scope,
        enforcing=(metadata.get("annotations") or {}).get(names.ENFORCEMENT) != "warn",
    )


def usage_limit(written: str, hard: int, rules: Rules = DEFAULT_RULES) -> Limit:
    return Limit(written, keys.canonical(written), keys.kinds_counted_by(written, rules), hard)
