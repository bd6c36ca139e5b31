"""Who was refused what can be read from our log, the audit log and Events."""

import json
import logging
import time
from datetime import UTC, datetime

import pytest
import yaml

from quotatree.admission import trail
from quotatree.controllers import events
from quotatree.core import names
from quotatree.sandbox import release
from quotatree.sandbox.control_plane import ControlPlane
from tests.support import manifests as m
from tests.support.api import Api, at_once, eventually, ok, refusal, warnings
from tests.support.fleet import Fleet
from tests.support.workloads import REPLICA_SET_CONTROLLER, Owner


def lines(replica, namespace, message):
    found = map(json.loads, replica.process.log.read_text().splitlines())
    return [x for x in found if (x.get("namespace"), x["message"]) == (namespace, message)]


def told(api, namespace, *reasons):
    return [event for event in api.list("events", namespace) if event["reason"] in reasons]


@pytest.mark.parametrize(
    ("warn", "verdict", "reason"),
    [(False, "denied", "Refused"), (True, "would be denied", "WouldRefuse")],
)
def test_the_log_and_the_tenants_events_name_each_workload(
    api, service, tidy, warn, verdict, reason
):
    _, org, a = api.tree({"cpu": "1"}, children=1, warn=warn)
    tenant = api.tenant()
    api.grant(tenant, "edit", a)
    for name in ("web", "worker"):
        api.make(m.workload(requests={"cpu": "2"}, name=name), a)

    def subjects():
        return sorted("{kind} {name}".format(**e["involvedObject"]) for e in told(api, a, reason))

    eventually(lambda: len(subjects()) >= 2)
    tenant.create(m.pod("bare", {"cpu": "3"}), a)
    eventually(lambda: {"Deployment web", "Deployment worker", f"Namespace {a}"} <= set(subjects()))
    (bare,) = (line for line in lines(service, a, verdict) if line["object"] == "bare")
    assert (bare["user"], bare["kind"], bare["quota"]) == (tenant.user, "pods", f"HRQ {org}/limits")
    assert [(x["key"], x["requested"], x["limited"]) for x in bare["amounts"]] == [
        ("cpu", "3", "1")
    ]
    assert "Deployment web" in {line.get("workload") for line in lines(service, a, verdict)}
    assert any(tenant.user in event["message"] for event in told(api, a, reason))


def test_a_refusal_for_a_missing_right_is_logged_with_its_reason(api, service):
    _, _, a = api.tree({"pods": "1"}, children=1)
    tenant = api.tenant()
    api.grant(tenant, "quotatree-quota-admin", a)
    refusal(tenant.create(m.hrq({}, guaranteed={"pods": "1"}), a))
    (line,) = lines(service, a, "denied")
    assert line["reason"].startswith("a guarantee takes room from the HRQs above")


def test_each_run_of_a_cron_job_is_told_as_that_cron_job(api, service, tidy):
    _, org, a = api.tree({"pods": "0"}, children=1)
    api.make(m.workload("CronJob", name="nightly", schedule="0 0 29 2 *"), a)
    for run in ("monday", "tuesday"):
        api.plane.must("kubectl", "create", "job", run, "--from=cronjob/nightly", "-n", a)

    def runs():
        own = (x for x in lines(service, a, "denied") if x["workload"] == "CronJob nightly")
        return {line["object"].partition("-")[0] for line in own}

    def of_the_cron_job(namespace):
        found = told(api, namespace, "Refused")
        return [e["involvedObject"] for e in found if e["message"].endswith('"CronJob nightly"')]

    eventually(runs, {"monday", "tuesday"})
    eventually(
        lambda: [(x["kind"], x["name"]) for x in of_the_cron_job(a)], [("CronJob", "nightly")]
    )
    eventually(lambda: [x["name"] for x in of_the_cron_job(org)], ["limits"])


def test_objects_with_no_controller_have_an_event_for_each_sender_and_kind(api):
    _, _, a = api.tree({"pods": "0", "secrets": "0"}, children=1)
    one, other = api.tenant(), api.tenant()
    for tenant in (one, other):
        api.grant(tenant, "edit", a)
    sent = [(one, m.pod("a")), (one, m.pod("b")), (other, m.pod("c")), (one, m.secret("d"))]
    for tenant, obj in sent:
        refusal(tenant.create(obj, a))

    def said():
        found = [(e["message"], e["count"]) for e in told(api, a, "Refused")]
        return sorted((text.split(":")[0], text.split()[-1], count) for text, count in found)

    first, second = json.dumps(one.user), json.dumps(other.user)
    eventually(said, [('pods "b"', first, 2), ('pods "c"', second, 1), ('secrets "d"', first, 1)])


def test_a_flood_is_summed_in_the_log_and_shares_its_events(api, service):
    _, _, a = api.tree({"pods": "0"}, children=1)
    owners = [Owner(api, a) for _ in range(events.MOST_IN_A_NAMESPACE + 10)]
    sent = []

    def flood_until_some_get_no_line():
        sent.extend(at_once(lambda owner: refusal(owner.create()), owners * 2, 16))
        return sum("count" not in line for line in lines(service, a, "denied")) < len(sent)

    eventually(flood_until_some_get_no_line, seconds=120)
    eventually(lambda: sum(x.get("count", 1) for x in lines(service, a, "denied")), len(sent))
    sums = [line for line in lines(service, a, "denied") if "count" in line]
    assert {(x["user"], x["workload"].split()[0]) for x in sums} == {
        (REPLICA_SET_CONTROLLER, "ConfigMap")
    }
    eventually(lambda: sum(each["count"] for each in told(api, a, "Refused")), len(sent))
    said = [event["message"] for event in told(api, a, "Refused")]
    assert len(said) == events.MOST_IN_A_NAMESPACE + 1
    assert sum(text.startswith("(the last of several") for text in said) == 1


@pytest.mark.asyncio
async def test_one_tenants_flood_costs_no_other_a_line_and_no_refusal_is_lost(caplog):
    log = trail.Trail()
    with caplog.at_level(logging.INFO, "quotatree"):
        for number in range(5000):
            log.write({"verdict": "denied", "namespace": "noisy", "user": f"user-{number}"})
        log.write({"verdict": "denied", "namespace": "quiet", "user": "only"})
        assert caplog.records[-1].user == "only"
        log.end_period()
    assert len(caplog.records) == trail.MOST_IN_A_NAMESPACE + trail.MOST_SUMS + 2
    assert sum(getattr(record, "count", 1) for record in caplog.records) == 5001


@pytest.mark.asyncio
async def test_a_sum_says_what_was_refused_and_keeps_dry_runs_apart(caplog):
    log = trail.Trail()
    entry = {"verdict": "denied", "namespace": "a", "kind": "pods", "amounts": [{"key": "cpu"}]}
    with caplog.at_level(logging.INFO, "quotatree"):
        for dry_run in [True] * (trail.MOST_IN_A_NAMESPACE + 3) + [False] * 2:
            log.write(entry, dry_run=dry_run)
        log.end_period()
    assert [(x.kind, x.keys, x.dry_run, x.count) for x in caplog.records[-2:]] == [
        ("pods", ("cpu",), True, 3),
        ("pods", ("cpu",), False, 2),
    ]


def test_the_api_servers_audit_log_has_the_quota_and_the_amounts(programs, tmp_path):
    audited = [{"resources": ["secrets", "pods"]}]
    rule = {"level": "Metadata", "verbs": ["create"], "resources": audited}
    policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule]}
    (tmp_path / "policy").write_text(yaml.safe_dump(policy))
    flags = {"audit_policy_file": tmp_path / "policy", "audit_log_path": tmp_path / "log"}
    with ControlPlane(programs, **flags) as plane, Fleet(plane) as fleet, Api(plane) as api:
        release.install(plane)
        fleet.standard()
        _, org, a = api.tree({"secrets": "0"}, children=1)
        refusal(api.create(m.secret("wanted"), a))
        api.enforce(m.hrq({"pods": "0"}, "trial", warn=True), org)
        ok(Owner(api, a).create())
        for name in ("limits", "trial"):
            eventually(lambda name=name: f"HRQ {org}/{name}" in (tmp_path / "log").read_text())
    entries = map(json.loads, (tmp_path / "log").read_text().splitlines())
    ours = [
        {key.partition("/")[2]: text for key, text in annotations.items() if "quotatree.io/" in key}
        for entry in entries
        if (annotations := entry.get("annotations"))
        if entry["objectRef"].get("namespace") == a
    ]
    denied, warned = sorted(filter(None, ours), key=lambda each: each["verdict"])
    assert denied == {
        "verdict": "denied",
        "object": "wanted",
        "quota": f"HRQ {org}/limits",
        "reason": "it can never fit, since it asks for more than the whole limit of secrets=0; "
        "requested: secrets=1, used: secrets=0, limited: secrets=0",
    }
    assert (warned["verdict"], warned["quota"]) == ("would be denied", f"HRQ {org}/trial")
    assert warned["workload"].startswith("ConfigMap ")
    assert "child.usage.quotatree.io/reason" in (tmp_path / "log").read_text()


def test_a_refusal_gives_the_contact_as_one_short_line(api):
    org = api.namespace()
    quota = m.hrq({"secrets": "0"})
    quota["metadata"]["annotations"] = {names.CONTACT: "#platform\n\x1b[31m" + "x" * 999}
    api.enforce(quota, org)
    said = refusal(api.create(m.secret(), org))
    assert "; contact: #platform ?[31mxxx" in said
    assert "x" * 200 not in said


def test_a_whole_jobs_reason_and_contact_reach_its_warning_and_its_events(api, tidy):
    org = api.namespace()
    child = api.namespace(parent=org)
    quota = m.hrq({"cpu": "4"}, wholeJobs=True)
    quota["metadata"]["annotations"] = {names.CONTACT: "#platform"}
    api.enforce(quota, org)
    warning, contact = warnings(api.create(m.workload("Job", 5, {"cpu": "1"}), child))
    assert f"there is room for only 4: HRQ {org}/limits has" in warning
    assert contact == f"Job {child}/web: contact: #platform"
    for reason in ("Refused", "FailedCreate"):
        eventually(lambda reason=reason: bool(told(api, child, reason)))
        said = told(api, child, reason)[0]["message"]
        for part in ("it can never fit", "that is for 5 pods", "contact: #platform"):
            assert part in said


def test_events_tell_who_added_or_ended_a_raise_and_when_one_ran_out(api):
    quota, org = api.tree({"cpu": "1"}, children=0)
    planner = api.tenant()
    api.grant(planner, "quotatree-quota-admin", org)
    lasting = {"add": {"cpu": "2"}, "until": "2099-01-01T00:00:00Z", "reason": "launch"}

    def said(reason):
        return [event["message"] for event in told(api, org, reason)]

    described = 'the raise of requests.cpu=2 until 2099-01-01T00:00:00Z ("launch")'
    ok(planner.patch(quota, {"spec": {"raises": [lasting]}}))
    eventually(lambda: said("RaiseAdded"), [f'"{planner.user}" added {described}'])
    soon = datetime.fromtimestamp(time.time() + 4, UTC).isoformat(timespec="seconds")
    ok(planner.patch(quota, {"spec": {"raises": [{"add": {"cpu": "1"}, "until": soon}]}}))
    eventually(lambda: said("RaiseEnded"), [f'"{planner.user}" ended {described}'])
    eventually(lambda: len(said("RaiseRanOut")), 1)
