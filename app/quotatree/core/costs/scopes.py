"""Which objects a quota's `scopes` and `scopeSelector` take in."""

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
    if not expressions and not spec.get("scopes"):
        return UNSCOPED
    return frozenset(map(Requirement, set(spec.get("scopes") or ()))) | frozenset(
        Requirement(e.get("scopeName", ""), e.get("operator", ""), frozenset(e.get("values") or ()))
        for e in expressions
    )


class Matcher:
    """A scope, arranged so that its size does not slow the test of an object."""

    def __init__(self, scope: Scope) -> None:
        by_name: dict[str, list[Requirement]] = {}
        for requirement in scope:
            by_name.setdefault(requirement.name, []).append(requirement)
        self._kinds = {KIND_OF_SCOPE.get(name) for name in by_name}
        self._tests = {n: _ClassTest(each) for n, each in by_name.items() if n in KIND_OF_SCOPE}

    def matches(self, traits: Traits) -> bool:
        if self._kinds and self._kinds != {traits.kind}:
            return False
        for name, test in self._tests.items():
            if not test.passes({value for fact, value in traits.facts if fact == name}):
                return False
        return True


class _ClassTest:
    """Every requirement on one scope name."""

    def __init__(self, requirements: list[Requirement]) -> None:
        operators = {requirement.operator for requirement in requirements}
        self._passes_without = operators <= {"DoesNotExist", "NotIn"}
        self._may_pass_with = operators <= {"Exists", "In", "NotIn"}
        self._ins = [each.values for each in requirements if each.operator == "In"]
        self._not_ins = [each.values for each in requirements if each.operator == "NotIn"]
        self._in_all = frozenset.intersection(*self._ins) if self._ins else None
        self._barred = frozenset[str]().union(*self._not_ins)

    def passes(self, classes: set[str]) -> bool:
        if not classes:
            return self._passes_without
        if not self._may_pass_with:
            return False
        if len(classes) == 1:
            listed = self._in_all is None or classes <= self._in_all
            return listed and not classes <= self._barred
        # A claim that is changing class has several, and any of them can meet each requirement.
        return not (
            any(map(classes.isdisjoint, self._ins)) or any(map(classes.issubset, self._not_ins))
        )


def describe(scope: Scope) -> list[str]:
    """Write each requirement as `BestEffort` or `PriorityClass In high,low`."""
    return sorted(
        name if operator == "Exists" else f"{name} {operator} {','.join(sorted(values))}".strip()
        for name, operator, values in scope
    )
