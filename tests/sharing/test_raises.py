import time

from quotatree.core import names
from quotatree.core.quotas.raises import write_time
from tests.support import manifests as m
from tests.support.api import codes, eventually, ok, refusal, warnings
from tests.support.fleet import metric


def raise_of(amount, until):
    return {"add": {"configmaps": amount}, "until": write_time(until), "reason": "load test"}


def test_a_raise_ends_on_time_across_a_restart_with_no_write_to_spec(fleet, admin):
    replica, until = fleet.start(), int(time.time()) + 30
    raises = [raise_of(2, until), raise_of(1, until + 9**6), raise_of(50, until - 9**6)]
    quota, org, a, _ = admin.tree({"configmaps": "1"}, raises=raises)

    def mirrored():
        mirror = admin.get(m.resource_quota({}, names.MIRROR), org)
        return mirror and mirror["spec"]["hard"]

    assert codes(admin.create(m.config_map(), n) for n in (org, org, org, a, a)) == {201: 4, 403: 1}
    status = admin.status(quota)
    assert (status["hard"], status["raised"]) == ({"configmaps": "4"}, {"configmaps": "3"})
    assert status["nextRaiseEnds"] == write_time(until)
    assert metric(replica, "quotatree_hierarchical_quota", namespace=org, type="tomorrow") == 2
    eventually(mirrored, {"configmaps": "4"})
    ok(admin.delete(admin.list("configmaps", a)[0] | {"apiVersion": "v1", "kind": "ConfigMap"}))
    fleet.stop_all()
    fleet.start()
    time.sleep(max(0, until - time.time()))
    assert "limited: configmaps=2" in refusal(admin.create(m.config_map(), a))
    eventually(lambda: admin.status(quota)["state"], "OverLimit")
    eventually(mirrored, {"configmaps": "2"})
    assert admin.get(quota)["metadata"]["generation"] == quota["metadata"]["generation"]
    assert len(admin.list("configmaps", org)) == 3


def test_a_raise_never_blocks_a_later_edit(api):
    quota, _ = api.tree({"configmaps": 1, "pods": 1}, 0, raises=[raise_of(1, time.time() + 9**6)])
    assert warnings(api.set_hard(quota, {"configmaps": None})) == []


def test_a_forgotten_unit_and_a_past_year_get_warnings(api):
    quota, _ = api.tree({"memory": "4Gi"}, 0)
    slipped = {"add": {"memory": 10}, "until": "2020-01-07T00:00:00Z"}
    ended, unit = warnings(api.patch(quota, {"spec": {"raises": [slipped]}}))
    assert ("has ended already" in ended, "memory=10 is in bytes" in unit) == (True, True)
