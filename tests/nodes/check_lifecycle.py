"""What an admin does on purpose fails no tenant's create."""

import time
from contextlib import contextmanager

import pytest

from quotatree.core import names
from tests.nodes import images
from tests.nodes.creates import HARD, SteadyCreates
from tests.nodes.installation import PATIENCE_SECONDS
from tests.support import manifests as m
from tests.support.api import at_once, codes, eventually
from tests.support.docs import blocks, shell


@contextmanager
def no_failed_create(api, namespace):
    start = time.monotonic()
    with SteadyCreates(api, namespace) as creates:
        creates.continue_until(start)
        yield
        creates.continue_until(time.monotonic() + 1)
    creates.assert_none_failed(start)


@pytest.fixture
def child(installation, api):
    """A governed namespace, with the checkout installed."""
    installation.install()
    return api.tree(HARD)[2]


def test_the_quickstart_works_the_moment_that_helm_returns(installation, cluster, api):
    with no_failed_create(api, api.namespace()):
        installation.install()
        script = "".join(blocks("README.md", "Quickstart", "sh"))
        # Every command but the last must work, and that one must print what the README shows.
        done = shell(cluster, script)
        (shown,) = blocks("README.md", "Quickstart", "text")
        assert " ".join(shown.split()) in " ".join(done.stdout.split()), done.stdout
        assert [each["metadata"]["name"] for each in api.list("services", "acme")] == ["first"]


def test_install_where_quotas_exist(installation, api, child):
    installation.uninstall()
    eventually(installation.pods, [], PATIENCE_SECONDS)
    with no_failed_create(api, child):
        installation.install()
        installation.assert_enforcing(child)


def test_uninstall(installation, api, child):
    with no_failed_create(api, child):
        installation.uninstall()
        eventually(installation.pods, [], PATIENCE_SECONDS)
    assert api.get(m.WEBHOOKS) is None
    api.make(m.secret(), child)


def test_uninstall_and_install_at_once(installation, api, child):
    with no_failed_create(api, child):
        installation.uninstall()
        installation.install()
        installation.settle()
        installation.assert_enforcing(child)


def test_uninstall_and_install_before_the_old_pods_are_told(installation, cluster, api, child):
    """The old leader is not stopping yet, and no rule leads to the new Service's address."""
    with no_failed_create(api, child):
        with cluster.paused("n1-kubelet", "n2-kubelet", "control-kube-proxy"):
            installation.uninstall()
            installation.install(wait=False)
            # Each burst needs more connections than the API server has kept.
            for _ in range(3):
                burst = at_once(lambda _: api.create(m.config_map(), child), range(128))
                assert codes(burst) == {201: 128}, {each.text for each in burst if each.is_error}
        installation.settle()
        installation.assert_enforcing(child)


def test_upgrade_and_roll_back(installation, api, previous_source):
    installation.install(chart=previous_source / "charts/quotatree", tag=images.PREVIOUS)
    # That version registers before its Service leads anywhere, so our first requests could fail.
    probe = m.hrq(HARD)
    eventually(lambda: bool(api.get(m.WEBHOOKS).get("webhooks")))
    eventually(lambda: api.create(probe, "default", dry_run=True).status_code, 201)
    child = api.tree(HARD)[2]
    steps = {images.TAG: installation.upgrade, images.PREVIOUS: installation.roll_back}
    for tag, step in steps.items():
        with no_failed_create(api, child):
            step()
            installation.settle()
            assert installation.tags() == [tag, tag]
            installation.assert_enforcing(child)


def test_restart(installation, api, child):
    before = {pod["metadata"]["uid"] for pod in installation.pods()}
    with no_failed_create(api, child):
        installation.kubectl("rollout", "restart", f"deployment/{names.APP}")
        installation.kubectl("rollout", "status", f"deployment/{names.APP}")
        installation.settle()
        installation.assert_enforcing(child)
    assert before.isdisjoint(pod["metadata"]["uid"] for pod in installation.pods())


def test_drain_the_leaders_node_and_then_the_node_with_both(installation, api, child):
    assert installation.nodes() == ["n1", "n2"]
    with no_failed_create(api, child):
        for _ in range(2):
            node = installation.leader()["spec"]["nodeName"]
            installation.drain(node)
            installation.settle()
            assert node not in installation.nodes()
            installation.kubectl("uncordon", node)
        installation.assert_enforcing(child)
