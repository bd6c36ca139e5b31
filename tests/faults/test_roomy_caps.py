"""Under a roomy cap nothing is refused, whatever the burst, lag, handover or other webhook."""

import asyncio
import ssl
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import aiohttp

from quotatree.sandbox import release
from tests.support import manifests as m
from tests.support.api import Api, codes, eventually
from tests.support.fleet import Fleet, metric
from tests.support.workloads import Owner, count, failed_creates

ROOMY = {"pods": "10000"}


def test_workloads_get_all_their_pods_through_a_slow_policy(service, admin, policy):
    def denied():
        return metric(service, "quotatree_decisions_total", verdict="denied") - before

    _, _, *children = admin.tree(ROOMY)
    before = metric(service, "quotatree_decisions_total", verdict="denied")
    for kind, namespace in zip(("Deployment", "Job"), children, strict=True):
        policy.review(namespace, "pods", delay=2.5)
        admin.make(m.workload(kind, 300), namespace)
    # Nine batches of 2.5 s each, and slack.
    eventually(lambda: denied() > 0 or count(admin, "pods", *children) >= 600, seconds=180)
    assert [failed_creates(admin, namespace) for namespace in children] == [[], []]
    assert denied() == 0
    assert [count(admin, "pods", namespace) for namespace in children] == [300, 300]


def test_500_pods_of_one_owner_at_once(api, plane):
    async def create_all(pods):
        """Not from threads, which send too slowly, and as the admin, whom no queue holds back."""
        tls = ssl.create_default_context(cafile=plane.ca_file)
        async with aiohttp.ClientSession(
            plane.url,
            connector=aiohttp.TCPConnector(ssl=tls, limit=0),
            headers={"Authorization": f"Bearer {plane.token}"},
        ) as session:
            posts = (session.post(f"/api/v1/namespaces/{a}/pods", json=pod) for pod in pods)
            return Counter(response.status for response in await asyncio.gather(*posts))

    _, _, a = api.tree(ROOMY, children=1)
    owner = Owner(api, a)
    assert asyncio.run(create_all([owner.pod() for _ in range(500)])) == {201: 500}


def test_a_pod_watch_that_lags(fleet, admin, faults):
    fleet.start(server=faults.url)
    quota, _, a = admin.tree(ROOMY, children=1)
    faults.lag["pods"] = 3
    assert codes(Owner(admin, a).burst(100)) == {201: 100}
    admin.used_becomes(quota, {"pods": "100"})


def test_a_handover_among_an_owners_creates(fleet, admin):
    old, new = fleet.start("--shutdown-seconds=2"), fleet.start()
    _, _, a = admin.tree(ROOMY, children=1)
    owner, responses = Owner(admin, a), []
    with ThreadPoolExecutor() as pool:
        retired = pool.submit(fleet.retire, old)
        while not retired.done():
            responses += owner.burst(16)
        retired.result()
    responses += owner.burst(16)
    assert codes(responses) == {201: len(responses)}
    assert fleet.leader() is new


def test_inherited_holds_whose_pods_the_successor_has_seen_do_not_stop_their_owner(
    fleet, admin, faults
):
    old, _ = fleet.start("--shutdown-seconds=2", server=faults.url), fleet.start()
    quota, _, a = admin.tree(ROOMY, children=1)
    owner = Owner(admin, a)
    faults.delayed.add("pods")
    assert codes(owner.burst(3)) == {201: 3}
    fleet.retire(old)
    new = fleet.next_leader()
    assert codes(owner.burst(10)) == {201: 10}
    admin.used_becomes(quota, {"pods": "13"})
    eventually(lambda: metric(new, "quotatree_holds"), 0, seconds=60)


def test_a_restarted_api_server(own_plane):
    release.install(own_plane)
    with Fleet(own_plane) as fleet, Api(own_plane) as admin:
        fleet.start(), fleet.start()
        quota, _, a = admin.tree(ROOMY, children=1)
        owner = Owner(admin, a)
        assert codes(owner.burst(20)) == {201: 20}
        own_plane.api_server.kill()
        own_plane.start_api_server()
        assert codes(owner.burst(200)) == {201: 200}
        admin.used_becomes(quota, {"pods": "220"})
