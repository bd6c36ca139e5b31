"""Two real processes, steady load, and a tight cap."""

import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from quotatree.sandbox import release
from quotatree.sandbox.control_plane import ControlPlane
from quotatree.sandbox.process import free_port
from tests.support import manifests as m
from tests.support.api import Api, at_once, codes, eventually, ok, refusal
from tests.support.fleet import Fleet, Load, metric
from tests.support.reviews import key_and_tls, post, review

CAP, WRITERS = 10, 6


@pytest.fixture
def leader(fleet):
    return fleet.start("--shutdown-seconds=2")


@pytest.fixture
def standby(leader, fleet):
    return fleet.start("--shutdown-seconds=2")


def admitted_by(replica):
    return [metric(replica, "quotatree_decisions_total", verdict=v) for v in ("allowed", "warned")]


def assert_exact(admin, quota, load):
    assert load.peak() == CAP
    admin.used_becomes(quota, {"configmaps": str(load.count())})


def test_both_replicas_take_requests(leader, standby, admin):
    _, org, *children = admin.tree({"configmaps": "50"}, children=16)
    assert codes(at_once(lambda n: admin.create(m.config_map(), children[n % 16]), range(256))) == {
        201: 50,
        403: 206,
    }
    forwarded = post(admin, standby.port, review(m.config_map(), children[0]))
    assert forwarded.json()["response"]["status"]["code"] == 403
    assert forwarded.headers["connection"] == "close"
    hard = [
        metric(r, "quotatree_hierarchical_quota", namespace=org, type="hard")
        for r in (leader, standby)
    ]
    assert hard == [50, None]
    assert metric(standby, "quotatree_decisions_total") == 0


def test_a_rolling_restart_fails_no_request(leader, standby, fleet, admin):
    quota, _, *children = admin.tree({"configmaps": str(CAP)})
    with Load(admin, children, WRITERS) as load:
        for old in (leader, standby):
            fleet.start()
            old.process.popen.terminate()
            eventually(lambda old=old: old.get("/readyz"), None)
            fleet.take_out(old)
            assert old.process.popen.wait(30) == 0
            load.see_creates()
    assert load.errors == []
    assert_exact(admin, quota, load)


def test_a_dead_peer_does_not_hold_up_the_handover(fleet, admin):
    old, new = fleet.start(), fleet.start()
    _, _, a, _ = admin.tree({"secrets": "1"})
    plain = socket.create_connection(("127.0.0.1", old.port))
    with key_and_tls(admin)[1].wrap_socket(plain, server_hostname="127.0.0.1"):  # It never reads.
        fleet.take_out(old)
        old.process.popen.terminate()
        eventually(fleet.leader, new)
        admin.make(m.secret(), a)
        assert old.process.popen.poll() is None


def test_a_leader_whose_watch_keeps_failing_makes_way(fleet, admin, faults):
    blind, other = fleet.start(server=faults.url), fleet.start()
    _, _, a, _ = admin.tree({"secrets": "1"})
    faults.failing.add("namespaces")
    faults.cut("namespaces")
    eventually(fleet.leader, other, seconds=90)
    assert not blind.get("/readyz")
    assert codes(admin.create(m.secret(), a) for _ in range(2)) == {201: 1, 403: 1}
    faults.failing.clear()
    blind.wait_until_ready()
    fleet.stop_all()


def test_a_leader_that_stops_passes_its_holds_on(fleet, admin):
    old, new = fleet.start(), fleet.start()
    _, org, a, b = admin.tree({"pods": "1"}, scopes=["BestEffort"])
    with admin.rival_webhook(a, "pods"):
        refusal(admin.create(m.pod(), a), 500)
    fleet.take_out(old)
    old.process.stop()
    assert "pods=1 is set aside" in refusal(admin.create(m.pod(), b), 429)
    assert metric(new, "quotatree_hierarchical_quota", namespace=org, type="held") == 1


def test_a_successor_waits_for_the_writes_that_the_last_leader_had_seen(fleet, admin, faults):
    old, new = fleet.start(), fleet.start(server=faults.url)
    quota, _, a, b = admin.tree({"configmaps": "1"})
    eventually(lambda: faults.seen["watch", "configmaps"] > 0)
    faults.delayed.add("configmaps")
    admin.make(m.config_map(), a)
    admin.used_becomes(quota, {"configmaps": "1"})
    fleet.take_out(old)
    old.process.stop()
    eventually(fleet.leader, new)
    assert "used: configmaps=1" in refusal(admin.create(m.config_map(), b))
    fleet.stop_all()


def test_a_killed_leader(leader, standby, admin):
    quota, _, *children = admin.tree({"configmaps": str(CAP)})
    with Load(admin, children, WRITERS) as load:
        leader.process.kill()
        killed_at = time.monotonic()
        load.see_creates()
    failed = [began for began, code in load.outcomes if code not in (201, 403, 429)]
    assert len(failed) <= WRITERS
    assert all(began < killed_at for began in failed)
    assert_exact(admin, quota, load)


def test_a_leader_frozen_past_its_lease(leader, standby, fleet, admin):
    quota, _, *children = admin.tree({"configmaps": str(CAP)})
    with Load(admin, children, WRITERS) as load:
        leader.process.popen.send_signal(signal.SIGSTOP)
        fleet.take_out(leader)
        eventually(fleet.leader, standby)
        leader.process.popen.send_signal(signal.SIGCONT)
        eventually(lambda: "lost the Lease" in leader.process.log.read_text())
        decided = admitted_by(leader)
        load.see_creates()
    assert admitted_by(leader) == decided
    assert_exact(admin, quota, load)


def test_a_resumed_leader_does_not_admit_into_room_that_its_successor_gave_away(
    leader, standby, fleet, admin
):
    _, _, a, b = admin.tree({"configmaps": "1"})
    leader.process.popen.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        fleet.take_out(leader)
        eventually(fleet.leader, standby)
        waiting = pool.submit(post, admin, leader.port, review(m.config_map(), a))
        assert post(admin, standby.port, review(m.config_map(), b)).json()["response"]["allowed"]
        leader.process.popen.send_signal(signal.SIGCONT)
        assert (
            "configmaps=1 is set aside" in waiting.result().json()["response"]["status"]["message"]
        )


def test_a_leader_cut_off_from_the_api_server(fleet, admin, faults):
    cut_off, other = fleet.start(server=faults.url), fleet.start()
    quota, _, *children = admin.tree({"configmaps": str(CAP)})
    with Load(admin, children, WRITERS) as load:
        faults.cut_off = True
        eventually(lambda: metric(cut_off, "quotatree_leader"), 0)
        admitted = admitted_by(cut_off)
        eventually(lambda: cut_off.get("/readyz"), None)
        fleet.take_out(cut_off)
        eventually(fleet.leader, other)
        load.see_creates()
        faults.cut_off = False
        cut_off.wait_until_ready()
        load.see_creates()
    assert admitted_by(cut_off) == admitted
    assert_exact(admin, quota, load)
    fleet.stop_all()


def test_a_deleted_lease_makes_no_second_leader(leader, standby, admin):
    quota, _, *children = admin.tree({"configmaps": str(CAP)})
    with Load(admin, children, WRITERS) as load:
        ok(admin.delete(m.LEASE))
        eventually(lambda: admin.get(m.LEASE) is not None)
        load.see_creates()
    assert load.errors == []
    assert '"leading"' not in standby.process.log.read_text()
    assert_exact(admin, quota, load)


def test_a_restarted_api_server(programs):
    with ControlPlane(programs, ["*", "-root-ca-certificate-publisher-controller"]) as plane:
        release.install(plane)
        with Fleet(plane) as fleet, Api(plane) as admin:
            fleet.start(), fleet.start()
            quota, _, *children = admin.tree({"configmaps": str(CAP)})
            with Load(admin, children, WRITERS) as load:
                plane.api_server.kill()
                plane.start_api_server()
                load.see_creates()
                load.stop_deleting()
                eventually(load.count, CAP, seconds=90)  # What died in flight is held for a while.
                admin.used_becomes(quota, {"configmaps": str(CAP)})
            assert load.count() == CAP
            assert all(replica.get("/readyz") for replica in fleet.replicas)


def test_a_restored_etcd(own_plane):
    release.install(own_plane)
    data, backup = own_plane.folder / "etcd", own_plane.folder / "backup"
    with Fleet(own_plane) as fleet, Api(own_plane) as admin:
        fleet.start()
        quota, _, a, _ = admin.tree({"secrets": "300"})
        own_plane.etcd.popen.send_signal(signal.SIGSTOP)
        shutil.copytree(data, backup)
        own_plane.etcd.popen.send_signal(signal.SIGCONT)
        at_once(lambda _: admin.make(m.secret(), a), range(300), 8)
        admin.used_becomes(quota, {"secrets": "300"})
        for process in (own_plane.controller_manager, own_plane.api_server, own_plane.etcd):
            process.kill()
        shutil.rmtree(data)
        backup.rename(data)
        own_plane.start_etcd()
        own_plane.start_api_server()
        eventually(lambda: admin.create(m.secret(), a).status_code, 201)
        admin.used_becomes(quota, {"secrets": "1"})
        _, _, b, _ = admin.tree({"secrets": "0"})
        refusal(admin.create(m.secret(), b))


def test_the_process_exits_when_a_task_dies(fleet, plane):
    sabotage = (
        "import sys; from quotatree.engine.handover.leadership import Leadership;"
        "from quotatree.cli.main import main; Leadership._step = None; sys.exit(main())"
    )
    kubeconfig = plane.write_kubeconfig("doomed", release.service_token(plane))
    flags = [
        f"--kubeconfig={kubeconfig}",
        "--host=127.0.0.1",
        f"--port={free_port()}",
        f"--metrics-port={free_port()}",
    ]
    flags.append(f"--webhook-url=https://127.0.0.1:{fleet.front.port}")
    done = subprocess.run(
        [sys.executable, "-c", sabotage, "serve", *flags],
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 1
    assert "a task died" in done.stderr


def test_a_kind_that_got_its_first_limit_while_no_replica_ran_is_listed_once(fleet, admin):
    fleet.standard()
    fleet.stop_all()
    ok(admin.patch(m.WEBHOOKS, {"webhooks": []}))  # Or no quota could be made now.
    org = admin.namespace()
    quota = admin.make(m.hrq({"count/roles.rbac.authorization.k8s.io": "0"}), org)
    replica = fleet.start()
    admin.ready(quota)
    role = m.manifest("rbac.authorization.k8s.io/v1", "Role")
    assert "exceeded hierarchical quota" in refusal(admin.create(role, org))
    assert (
        metric(replica, "quotatree_cache_lists_total", kind="roles.rbac.authorization.k8s.io") == 1
    )
