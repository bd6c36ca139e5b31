"""Which objects a quota's `scopes` and `scopeSelector` take in."""

from functools import lru_cache
from typing import NamedTuple

from quotatree.core import Json
from quotatree.core.costs import keys

PRIORITY_CLASS = "PriorityClass"
ATTRIBUTES_CLASS = "VolumeAttributesClass"

KIND_OF_SCOPE = {
    "BestEffort": keys.PODS,
    "NotBestEffort": keys.PODS,
    "Terminating": keys.PODS,
    "NotTerminating": keys.PODS,
    "CrossNamespacePodAffinity": keys.PODS,
    PRIORITY_CLASS: keys.PODS,
    ATTRIBUTES_CLASS: keys.VOLUME_CLAIMS,
}


class Requirement(NamedTuple):
    name: str
    operator: str = "Exists"
    values: frozenset[str] = frozenset()


Scope = frozenset[Requirement]
UNSCOPED: Scope = frozenset()


class Traits(NamedTuple):
    """All that a scope can ask about an object."""

    kind: str
    facts: frozenset[tuple[str, str]] = frozenset()  # Scope names, each with a class or "".
    scope: Scope = UNSCOPED  # A ResourceQuota's own scope.


def scope_of(spec: Json) -> Scope:
    """Read both ways to write a scope into one form, so that equal scopes compare equal."""
    expressions = (spec.get("scopeSelector") or {}).get("matchExpressions") or ()
    return frozenset(Requirement(name) for name in spec.get("scopes") or ()) | frozenset(
        Requirement(e.get("scopeName", ""), e.get("operator", ""), frozenset(e.get("values") or ()))
        for e in expressions
    )


@lru_cache(maxsize=4096)
def matches(scope: Scope, traits: Traits) -> bool:
    return all(_meets(requirement, traits) for requirement in scope)


def _meets(requirement: Requirement, traits: Traits) -> bool:
    if KIND_OF_SCOPE.get(requirement.name) != traits.kind:
        return False
    classes = {value for name, value in traits.facts if name == requirement.name}
    match requirement.operator:
        case "Exists":
            return bool(classes)
        case "DoesNotExist":
            return not classes
        case "In":
            return bool(classes & requirement.values)
        case "NotIn":
            # A claim that is changing class has several, and one outside the list is enough.
            return not classes or bool(classes - requirement.values)
    return False


def describe(scope: Scope) -> list[str]:
    """Write each requirement as `BestEffort` or `PriorityClass In high,low`."""
    return sorted(
        name if operator == "Exists" else f"{name} {operator} {','.join(sorted(values))}".strip()
        for name, operator, values in scope
    )
