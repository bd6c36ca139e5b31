"""A cache is current only on evidence, and never goes back to an older version."""

from concurrent.futures import ThreadPoolExecutor

from quotatree.core import names
from tests.support import manifests as m
from tests.support.api import at_once, codes, eventually, ok, path_of, refusal
from tests.support.faults import FaultProxy
from tests.support.fleet import metric

HRQS = "hierarchicalresourcequotas"
STALE_SECONDS = 90  # A cache is stale after 60 s without evidence. The rest is slack.
UNREVIEWED = {"Impersonate-User": "system:serviceaccount:quotatree-system:quotatree"}


def test_headers_and_errors_do_not_keep_a_cache_current(fleet, admin, plane):
    with FaultProxy(plane) as silent, FaultProxy(plane) as failing:
        replicas = {
            "headers, then nothing": fleet.start(server=silent.url),
            "only ERROR 500": fleet.start(server=failing.url),
        }

        def ready():
            return [fault for fault, replica in replicas.items() if replica.get("/readyz")]

        def create_ten():
            return codes(at_once(lambda _: admin.create(m.config_map(), a), range(10)))

        quota, _, a, _ = admin.tree({"configmaps": "100"})
        silent.delayed.add(HRQS)
        failing.erroring.add(HRQS)
        for proxy in (silent, failing):
            proxy.slow_paths.add(path_of(m.hrq({}), named=False))  # A list would be evidence.
            proxy.cut(HRQS)
        ok(admin.set_hard(quota, {"configmaps": "0"}))
        eventually(ready, [], STALE_SECONDS)
        assert set(create_ten()) <= {500, 503}

        for fault in (silent.delayed, failing.erroring, silent.slow_paths, failing.slow_paths):
            fault.clear()
        eventually(ready, list(replicas), STALE_SECONDS)
        fleet.next_leader()
        assert create_ten() == {403: 10}
        fleet.stop_all()


def test_a_slow_live_read_does_not_undo_a_newer_page_of_a_relist(fleet, admin, faults):
    replica = fleet.start(server=faults.url)
    _, full = admin.tree({"configmaps": "0"}, children=0)
    lists = metric(replica, "quotatree_cache_lists_total", kind="namespaces")
    faults.delayed.add("namespaces")
    faults.slow_reads.add("namespaces")
    # Its name sorts first, so a list's first page can end with it.
    mover = admin.namespace("0-mover", labels={names.GOVERNED: "true"})
    listed = [namespace["metadata"]["name"] for namespace in admin.list("namespaces")]
    faults.first_page["namespaces"] = listed.index(mover) + 1
    with ThreadPoolExecutor() as pool:
        # The watch has not shown the namespace, so this review reads it, still without a parent.
        review = pool.submit(admin.create, m.config_map(), mover, dry_run=True)
        eventually(lambda: faults.late_answers["namespaces"] > 0)
        ok(
            admin.http.patch(
                f"/api/v1/namespaces/{mover}",
                json={"metadata": {"labels": {names.PARENT: full, names.GOVERNED: None}}},
                headers=UNREVIEWED | {"Content-Type": "application/merge-patch+json"},
            )
        )
        pages = faults.seen["list", "namespaces"]
        faults.slow_later_pages.add("namespaces")
        faults.gone.add("namespaces")
        faults.cut("namespaces")
        eventually(lambda: faults.seen["list", "namespaces"] >= pages + 2)
        faults.slow_reads.clear()
        review.result()
    faults.slow_later_pages.clear()
    eventually(lambda: metric(replica, "quotatree_cache_lists_total", kind="namespaces") > lists)
    assert f'in namespace "{full}"' in refusal(admin.create(m.config_map(), mover))


def test_a_name_deleted_unseen_does_not_pass_on_room_that_is_now_kept(fleet, admin, faults):
    fleet.start(server=faults.url)
    quota, _, a, b = admin.tree({"configmaps": "2"})
    first = admin.make(m.config_map("same"), a)
    admin.used_becomes(quota, {"configmaps": "1"})
    admin.enforce(m.hrq({}, guaranteed={"configmaps": "2"}), b)
    faults.delayed.add("configmaps")
    ok(admin.delete(first))
    refusal(admin.create(m.config_map("same"), a), 429)
    faults.delayed.clear()
    admin.used_becomes(quota, {"configmaps": "0"})
    refusal(admin.create(m.config_map("same"), a), 403)
    assert [admin.create(m.config_map(), b).status_code for _ in range(2)] == [201, 201]
