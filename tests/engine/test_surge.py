"""Surge beside guarantees, other rollouts and a crash, in virtual time."""

from collections import Counter

from quotatree.core.costs import keys


def running(world, namespace, replicas):
    deployment = world.deployment(namespace, replicas)
    requests = deployment.start()
    world.clock.run(1)
    assert Counter(request.code for request in requests) == {201: replicas}
    return deployment


def next_pod(world, deployment, namespace):
    return world.finish(world.pod(namespace, owner=deployment.new))


def test_two_rollouts_share_the_surge_and_a_third_waits(world, cap):
    cap({"pods": 6}, surge={"pods": 2})
    first, second, third = (running(world, "a", 2) for _ in range(3))
    assert [next_pod(world, each, "a") for each in (first, second)] == [{201: 1}] * 2
    assert next_pod(world, third, "a") == {403: 1}
    assert world.finish(world.pod("b")) == {403: 1}


def test_a_guarantee_holds_beside_a_stuck_rollout_and_through_a_crash(world, cap):
    cap({"pods": 4}, surge={"pods": 1})
    cap({}, "b", guaranteed={"pods": 2})
    stuck = running(world, "a", 2)
    assert next_pod(world, stuck, "a") == {201: 1}
    world.kill(world.leader)
    world.clock.run(60)
    assert [world.finish(world.pod("b")) for _ in range(3)] == [{201: 1}, {201: 1}, {403: 1}]
    assert len(world.etcd.all(keys.PODS)) == 5


def test_a_rollout_is_forgotten_once_it_has_finished(world, cap):
    cap({"pods": 3}, surge={"pods": 1})
    deployment = running(world, "a", 3)
    deployment.roll()
    world.clock.run(10)
    surges = world.leader.engine.state.surges
    assert (len(deployment.pods(deployment.new)), len(surges.known)) == (3, 1)
    world.clock.run(50)
    assert not surges.known
