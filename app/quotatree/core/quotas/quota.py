"""A quota of any kind, read from its manifest."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from quotatree.core import Json, names
from quotatree.core.costs import keys, quantity, scopes
from quotatree.core.costs.charge import Amounts, Charge, add
from quotatree.core.costs.scopes import Scope, Traits
from quotatree.core.quotas.validation import problem_with_limit, spelled_out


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


@dataclass(frozen=True, slots=True)
class Limit:
    written: str  # The key as the user spelled it.
    key: str  # The key in charges.
    kind: str | None  # The kind that it counts, if any.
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
        return frozenset(limit.kind for limit in self.limits if limit.kind)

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
        return (self.keys, self.scope, self.members) == (other.keys, other.scope, other.members)

    def covers(self, traits: Traits) -> bool:
        if traits.kind not in self.kinds:
            return False
        if not self.scope:
            return True
        if self.is_project:
            return traits.scope == self.scope
        return scopes.matches(self.scope, traits)

    def sum(self, charges: Iterable[Charge]) -> Amounts:
        """Add up those charges that the quota covers."""
        total: Amounts = {}
        for charge in charges:
            if self.covers(charge.traits):
                add(total, charge.amounts)
        return total


def read_quota(kind: str, obj: Json, project_label: str = names.DEFAULT_PROJECT_LABEL) -> Quota:
    """Read an HRQ or ProjectQuota. Invalid limits are left out, so that the rest still apply."""
    metadata, spec = obj["metadata"], obj.get("spec") or {}
    is_project = kind == names.PROJECT_QUOTAS
    limits = []
    for written, value in sorted((spec.get("hard") or {}).items()):
        key = spelled_out(kind, written)
        if problem_with_limit(key, value):
            continue
        hard = quantity.parse(value)
        if is_project:
            limits.append(Limit(written, keys.allocation(key), keys.RESOURCE_QUOTAS, hard))
        else:
            limits.append(usage_limit(written, hard))
    project = (metadata.get("labels") or {}).get(project_label) or metadata["name"]
    return Quota(
        QuotaId(kind, metadata.get("namespace", ""), metadata["name"]),
        InProject(project) if is_project else InTree(metadata.get("namespace", "")),
        tuple(limits),
        scopes.scope_of(spec),
        enforcing=(metadata.get("annotations") or {}).get(names.ENFORCEMENT) != "warn",
    )


def usage_limit(written: str, hard: int) -> Limit:
    return Limit(written, keys.canonical(written), keys.kind_counted_by(written), hard)
