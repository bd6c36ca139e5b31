"""A refusal says when waiting will not help, and what will. In virtual time."""

import pytest

from tests.engine.changes import send

USELESS = "waiting will not help"
STUCK = "the rolling update is stuck"


def refusal(world, request):
    assert send(world, request).code == 403
    return request.message


def test_a_pod_that_is_larger_than_the_limit_can_never_fit(world, cap):
    cap({"cpu": 4})
    cap({}, "b", guaranteed={"cpu": 3})
    said = refusal(world, world.pod("a", 5))
    assert "; it can never fit, since it asks for more than the whole limit of cpu=4; " in said
    assert USELESS not in said


def test_a_guarantee_makes_waiting_useless_whether_it_is_in_use_or_not(world, cap):
    cap({"cpu": 4})
    cap({}, "b", guaranteed={"cpu": 3})
    assert send(world, world.pod("b", 2)).code == send(world, world.pod("org", 1)).code == 201
    assert USELESS not in refusal(world, world.pod("a", 1))
    assert (
        f"{USELESS}, since cpu=3 is guaranteed to others, and this namespace can have at most cpu=1"
    ) in refusal(world, world.pod("a", 2))
    assert USELESS not in refusal(world, world.pod("b", 4))  # Its own guarantee is not in its way.


def test_a_guarantee_above_a_child_cap_does_not_make_waiting_useless(world, cap):
    cap({"cpu": 4}, eachChild={"hard": {"cpu": 1}, "except": ["a"]})
    cap({}, "b", guaranteed={"cpu": 3})
    assert send(world, world.pod("org", 3)).code == 201
    assert USELESS not in refusal(world, world.pod("a", 2))


@pytest.mark.parametrize(
    ("wanted", "unavailable", "cure"),
    [
        (3, 0, "an extra pod: increase its maxUnavailable, or ask for spec.surge on that HRQ"),
        (6, 1, "until it has 6 pods: lower its replicas"),
        (3, 1, None),
    ],
)
def test_a_stuck_update_is_told_its_cure(world, cap, wanted, unavailable, cure):
    cap({"pods": 3})
    deployment = world.deployment("a", 3, unavailable=unavailable)
    deployment.start()
    deployment.scale(wanted)
    world.clock.run(1)
    said = refusal(world, deployment.pod(deployment.new))
    assert (STUCK in said) == bool(cure)
    assert cure is None or cure in said
    assert STUCK not in refusal(world, deployment.pod(deployment.old))
