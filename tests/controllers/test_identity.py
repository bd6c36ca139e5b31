"""Certificates and path keys change under load, with no restart and no failed request."""

import ssl
import time

from quotatree.controllers.credentials import issue
from tests.support import manifests as m
from tests.support.api import eventually, ok
from tests.support.fleet import Load
from tests.support.reviews import post, review


def served(replica):
    return ssl.get_server_certificate(("127.0.0.1", replica.port))


def test_our_own_are_renewed(fleet, admin):
    flags = ("--certificate-seconds=12", "--path-key-seconds=2")
    replicas = [fleet.start(*flags), fleet.start(*flags)]
    _, _, *children = admin.tree({"configmaps": "10"})
    certificates, keys = set(), set()

    def changes():
        certificates.add(served(replicas[1]))
        keys.add(admin.get(m.WEBHOOKS)["webhooks"][0]["clientConfig"]["url"].rpartition("/")[2])
        return min(len(certificates), len(keys)) >= 5

    with Load(admin, children) as load:
        eventually(changes, seconds=60)
        load.see_creates()
    assert load.errors == []
    for replica in replicas:
        said = replica.process.log.read_text() + replica.get("/metrics")
        assert not any(key in said for key in keys)
    fleet.stop_all()
    fleet.start()  # With the default lifetime again, which takes effect by the same steps.
    eventually(
        lambda: (
            fleet.leader().metrics()["quotatree_certificate_expiry_timestamp_seconds"]
            > time.time() + 86400
        )
    )


def mount(folder):
    """Swap in a new CA and certificate as the kubelet does, by moving one link."""
    issued = issue("127.0.0.1", time.time(), 86400)
    version = folder.with_name(f"version-{time.time_ns()}")
    version.mkdir()
    for name, text in (
        ("ca.crt", issued.ca),
        ("tls.crt", issued.certificate),
        ("tls.key", issued.key),
    ):
        (version / name).write_text(text)
    folder.with_name("next").symlink_to(version)
    folder.with_name("next").replace(folder)
    return issued.certificate


def test_a_mounted_one_is_reloaded(fleet, admin, tmp_path):
    folder = tmp_path / "tls"
    first = mount(folder)
    without = fleet.start()
    _, _, *children = admin.tree({"configmaps": "10"})
    replicas = [fleet.start(f"--tls-dir={folder}") for _ in range(2)]
    for replica in replicas:  # The leader knows nothing of this CA, so they must not use it yet.
        ok(post(admin, replica.port, review(m.config_map(), children[0], dryRun=True)))
    fleet.take_out(without)
    without.process.stop()
    with Load(admin, children) as load:
        eventually(lambda: [served(replica) for replica in replicas], [first] * 2)
        second = mount(folder)
        eventually(lambda: [served(replica) for replica in replicas], [second] * 2)
        (folder / "tls.key").write_text("half written")
        eventually(lambda: "keeping the certificate in use" in replicas[0].process.log.read_text())
        load.see_creates()
    assert load.errors == []
    assert served(replicas[0]) == second
