from hypothesis import given, settings
from hypothesis import strategies as st

from quotatree.core.costs import keys
from quotatree.core.costs.scopes import (
    ATTRIBUTES_CLASS,
    KIND_OF_SCOPE,
    Matcher,
    Requirement,
    Traits,
)

CLASSES = st.frozensets(st.sampled_from("abc"))
REQUIREMENTS = st.builds(
    Requirement,
    st.sampled_from([ATTRIBUTES_CLASS] * 8 + ["PriorityClass", "Unknown"]),
    st.sampled_from(["In", "NotIn"] * 3 + ["Exists", "DoesNotExist", "Unknown"]),
    CLASSES,
)


def meets(requirement, classes):
    """One requirement at a time, and one class at a time, as Kubernetes does it."""
    name, operator, values = requirement
    return KIND_OF_SCOPE.get(name) == keys.VOLUME_CLAIMS and any(
        {
            "Exists": each is not None,
            "DoesNotExist": each is None,
            "In": each in values,
            "NotIn": each not in values,
        }.get(operator)
        for each in classes or [None]
    )


@settings(max_examples=500)
@given(st.frozensets(REQUIREMENTS, max_size=3), CLASSES)
def test_a_scope_matches_when_each_requirement_is_met(scope, classes):
    traits = Traits(keys.VOLUME_CLAIMS, frozenset((ATTRIBUTES_CLASS, each) for each in classes))
    assert Matcher(scope).matches(traits) == all(meets(each, classes) for each in scope)
