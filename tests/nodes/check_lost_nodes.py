"""A node goes silent. These tests assert times, because the docs promise them."""

import time

import pytest

from tests.nodes.creates import HARD, SteadyCreates
from tests.support import manifests as m
from tests.support.api import at_once, codes

# Long enough to see the node controller act, at up to 55 s, and our pods' eviction 5 s later.
_WATCHED_SECONDS = 65


@pytest.mark.parametrize("leaders", [True, False], ids=["leader", "standby"])
def test_creates_work_12_seconds_after_a_node_is_cut_off(installation, cluster, api, leaders):
    installation.install()
    child = api.tree(HARD)[2]
    assert installation.nodes() == ["n1", "n2"]
    leaders_node = installation.leader()["spec"]["nodeName"]
    (node,) = (name for name in cluster.nodes if (name == leaders_node) == leaders)
    with SteadyCreates(api, child) as creates:
        # The burst fills the API server's pool with connections to the leader.
        burst = at_once(lambda _: api.create(m.config_map(), child), range(500))
        assert codes(burst) == {201: 500}
        with cluster.cut_off(node):
            lost_at = time.monotonic()
            creates.continue_until(lost_at + 12)
            # A burst needs new connections, of which the Service must give none to the lost pod.
            burst = at_once(lambda _: api.create(m.config_map(), child), range(200))
            assert codes(burst) == {201: 200}
            creates.continue_until(lost_at + _WATCHED_SECONDS)
            installation.assert_enforcing(child)
        # The node's return, with a deposed leader on it, must fail nothing either.
        installation.settle()
        creates.continue_until(time.monotonic() + 1)
    creates.assert_none_failed(lost_at, after=12)
    installation.assert_enforcing(child)


def test_creates_work_90_seconds_after_the_node_with_both_is_cut_off(installation, cluster, api):
    installation.install()
    child = api.tree(HARD)[2]
    installation.drain("n1")
    installation.settle()
    installation.kubectl("uncordon", "n1")
    assert installation.nodes() == ["n2", "n2"]
    with SteadyCreates(api, child) as creates:
        creates.continue_until(time.monotonic())
        with cluster.cut_off("n2"):
            lost_at = time.monotonic()
            creates.continue_until(lost_at + 95)
            installation.assert_enforcing(child)
        installation.settle()
        creates.continue_until(time.monotonic() + 1)
    creates.assert_none_failed(lost_at, after=90)
    assert installation.nodes() == ["n1", "n1"]
