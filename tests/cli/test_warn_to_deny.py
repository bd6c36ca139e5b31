"""Switching an HRQ from warn to deny tells of the workloads that it will break."""

import pytest
import yaml

from quotatree.core import names
from quotatree.core.forecasts import next_pods
from quotatree.sandbox.release import CHART, NAMESPACE
from tests.support import manifests as m
from tests.support.api import eventually, warnings

HARD = {"requests.cpu": "1"}
DENY = {"metadata": {"annotations": {names.ENFORCEMENT: "deny"}}}
NEVER = "0 0 29 2 *"


@pytest.fixture
def trial(api, tidy):
    """A full HRQ that only warns. In its first child runs a Deployment that states no requests."""
    quota, org, a, b = api.tree(HARD | {"pods": "9"}, warn=True)
    api.make(m.workload(name="unsized"), a)
    api.make(m.workload(name="sized", requests={"cpu": "1"}, strategy={"type": "Recreate"}), b)
    api.used_becomes(quota, {"requests.cpu": "1", "pods": "2"})
    return quota, org, a, b


def unsized(org, namespace):
    return (
        f"Deployment unsized in {namespace} will not get its next pod: "
        f"HRQ {org}/limits: must specify requests.cpu for: app; "
        "add that to the resources of each container named"
    )


def test_check_fails_unless_the_files_mend_what_would_break(api, plugin, trial):
    _, org, a, _ = trial
    enforcing = m.inside(org, m.hrq(HARD))
    enforcing["metadata"] |= DENY["metadata"]
    report = plugin.check(None, enforcing, code=1)
    assert report["problems"] == [unsized(org, a)]
    assert not any("unsized" in note for note in report["notes"])
    assert plugin.check(org, m.hrq(HARD, warn=True))["fits"]
    assert not plugin.check(None, enforcing, m.inside(a, m.workload(name="unsized")), code=1)[
        "fits"
    ]
    inherited = m.limit_range(defaultRequest={"cpu": "0"})
    inherited["metadata"]["labels"] = {names.INHERIT: "true"}
    for mend in (
        m.inside(a, m.workload(name="unsized", requests={"cpu": "0"})),
        m.inside(org, inherited),
    ):
        assert plugin.check(None, enforcing, mend)["fits"]
    tenant = api.tenant()
    api.grant(tenant, "view", org)
    assert "in every namespace under" in plugin.check(None, enforcing, user=tenant.user, code=2)


def test_the_apply_warns_of_what_the_caller_may_see(api, trial):
    quota, org, a, b = trial
    assert warnings(api.patch(quota, DENY, dry_run=True)) == [unsized(org, a)]
    assert warnings(api.patch(quota, {"metadata": {"labels": {"a": "b"}}}, dry_run=True)) == []

    tenant = api.tenant()
    api.grant(tenant, "quotatree-quota-admin", org)
    (said,) = warnings(tenant.patch(quota, DENY, dry_run=True))
    assert ("hidden from you" in said, a in said) == (True, False)
    # The right to edit a namespace's quotas, or to list its pods, is none to see its workloads.
    lists_pods = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]
    for role in ("quotatree-quota-admin", lists_pods):
        api.grant(tenant, role, a)
        assert warnings(tenant.patch(quota, DENY, dry_run=True)) == [said]
    api.grant(tenant, "view", a)
    assert warnings(tenant.patch(quota, DENY, dry_run=True)) == [unsized(org, a), said]

    for number in range(6):
        api.make(m.workload("CronJob", name=f"nightly-{number}", schedule=NEVER), b)
    said = warnings(api.patch(quota, DENY))
    assert (len(said), said[-1].startswith("2 more workload(s)")) == (6, True)
    # The API server first tries a patch on its cached copy, which may not have the switch yet.
    eventually(lambda: warnings(api.patch(quota, DENY)), [])


def test_the_cap_of_each_child_counts_at_the_apply_and_in_check(api, plugin, tidy):
    quota, org, a, _ = api.tree({"secrets": "9"}, warn=True, eachChild={"hard": {"pods": "1"}})
    api.make(m.workload(replicas=2), a)
    eventually(lambda: plugin.report("describe", a)["limits"][-1]["used"], "2")
    said = f"Deployment web in {a} will not get its next pod: HRQ {org}/limits (eachChild, for {a})"
    assert warnings(api.patch(quota, DENY, dry_run=True))[0].startswith(said)
    enforcing = m.hrq({"secrets": "9"}, eachChild={"hard": {"pods": "1"}})
    enforcing["metadata"] |= DENY["metadata"]
    assert plugin.check(org, enforcing, code=1)["problems"][0].startswith(said)


def test_what_runs_only_at_times_is_told_at_the_apply_in_check_and_in_audit(api, plugin, tidy):
    hard = {"requests.cpu": "5"}
    quota, org, a, b = api.tree(hard, warn=True)
    api.make(m.workload("CronJob", 16, {"cpu": "1"}, "nightly", schedule=NEVER), a)
    api.make(m.workload(requests={"cpu": "3"}, name="large"), a)
    api.make(m.workload(requests={"cpu": "1"}), b)
    api.make(m.autoscaler(1, 8), b)
    api.used_becomes(quota, {"requests.cpu": "4"})
    room = f"HRQ {org}/limits has requests.cpu=1 left of 5, and each pod needs"
    run, update, scaling = said = warnings(api.patch(quota, DENY, dry_run=True))
    assert run == f"CronJob nightly in {a}: in a run, only 1 of 16 pods will fit: {room} 1"
    assert update.startswith(f"Deployment large in {a}: at its next update, ")
    assert update.endswith(f"so it will stall: {room} 3")
    assert scaling.startswith(f"Deployment web in {b}: at its autoscaler's maximum, only 2 of 8")

    enforcing = m.hrq(hard)
    enforcing["metadata"] |= DENY["metadata"]
    report = plugin.check(org, enforcing, code=1)
    assert report["problems"] == [run]
    assert [note[note.index("Deployment") :] for note in report["notes"]] == [update, scaling]
    listed = plugin.report("audit", org)["atRisk"]
    assert ["{workload} in {namespace}: {reason}".format(**each) for each in listed] == said

    roomy = DENY | {"spec": {"hard": {"requests.cpu": "20"}}}
    assert warnings(api.patch(quota, roomy, dry_run=True)) == []


def test_room_that_is_guaranteed_to_a_sibling_counts_at_the_apply(api, tidy):
    quota, _, a, b = api.tree({"requests.cpu": "6"}, warn=True)
    api.enforce(m.hrq({}, guaranteed={"requests.cpu": "4"}), b)
    for name in (a, b):
        api.make(m.workload("CronJob", 3, {"cpu": "1"}, "nightly", schedule=NEVER), name)
    (said,) = warnings(api.patch(quota, DENY, dry_run=True))
    assert said.startswith(f"CronJob nightly in {a}: in a run, only 2 of 3 pods will fit")


def test_the_switch_passes_and_says_so_if_it_cannot_look(faults, fleet, admin):
    fleet.start(server=faults.url)
    quota, org, a, b = admin.tree(HARD, warn=True)
    see = f"see kubectl quotatree audit {org}"
    unchecked = "not every workload was checked against this HRQ, as"
    faults.failing.add("cronjobs")
    assert warnings(admin.patch(quota, DENY, dry_run=True)) == [
        f"{unchecked} quotatree could not read them all; {see}"
    ]

    faults.failing.clear()
    admin.make(m.workload("CronJob", name="nightly", schedule=NEVER), org)
    faults.slow_paths |= {f"/api/v1/namespaces/{name}/pods" for name in (a, b)}
    found, late = warnings(admin.patch(quota, DENY, dry_run=True))
    assert found.startswith(f"CronJob nightly in {org} will not get its next pod")
    assert late == f"{unchecked} that takes more than 4s; {see}"

    faults.slow_paths.clear()
    faults.failing.add("cronjobs")
    assert warnings(admin.patch(quota, DENY))[0].startswith(unchecked)
    assert admin.get(quota)["metadata"]["annotations"][names.ENFORCEMENT] == "deny"


def test_the_service_may_read_all_that_it_needs_even_if_it_may_count_only_secrets(plane):
    narrowed = '--set-json=rbac.countableKinds=[{"apiGroups":[""],"resources":["secrets"]}]'
    chart = yaml.safe_load_all(plane.must("helm", "template", CHART, "-n", NAMESPACE, narrowed))
    roles = {o["metadata"]["name"]: o for o in chart if o and o["kind"] == "ClusterRole"}
    listed = {
        f"{resource}.{group}".rstrip(".")
        for rule in roles["quotatree"]["rules"]
        if "list" in rule["verbs"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
    }
    assert {*next_pods.KINDS, "limitranges"} <= listed
