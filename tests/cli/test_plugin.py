import os
import pty
import re
import subprocess
import termios
import time
from contextlib import suppress

import yaml

from quotatree.cli.plugin import kubectl
from quotatree.cluster import resources
from quotatree.core import names
from quotatree.core.quotas.raises import parse_time, write_time
from tests.support import manifests as m
from tests.support.api import eventually, ok
from tests.support.workloads import play_kubelet


def test_tree(api, plugin, plane):
    for name, parent in (
        ("acme", None),
        ("acme-data", "acme"),
        ("acme-web", "acme"),
        ("acme-etl", "acme-data"),
    ):
        api.make(m.namespace(name, parent))
    quotas = [
        api.enforce(m.hrq({"secrets": "4"}), "acme"),
        api.enforce(m.hrq({"secrets": "1"}, "trial", warn=True), "acme-etl"),
    ]
    api.make(m.secret(), "acme-etl")
    for quota in quotas:
        api.used_becomes(quota, {"secrets": "1"})
    drawn = (
        "acme\n"
        "│ secrets          █████░░░░░░░░░░░░░░░   25%  1/4  limits\n"
        "├── acme-data\n"
        "│   └── acme-etl\n"
        "│         secrets  ████████████████████  100%  1/1  trial (warn only)\n"
        "└── acme-web\n"
    )
    assert plugin.run("tree", "acme") == drawn
    assert (
        plugin.run("--context=sandbox", "-n", "acme", "tree", "--kubeconfig", plane.kubeconfig)
        == drawn
    )
    assert drawn in plugin.run("tree", "-A")
    assert "acme-web" not in plugin.run("tree", "acme-etl")
    report = plugin.report("tree", "acme")
    assert report == yaml.safe_load(plugin.run("tree", "acme", "-o", "yaml"))
    assert report["trees"][0]["limits"][0]["left"] == "3"
    assert 'namespace "nowhere" does not exist' in plugin.run("tree", "nowhere", code=2)
    assert "nowhere" in plugin.run("tree", "--context=nowhere", code=2)


def test_describe_finds_the_tightest_and_the_heaviest(api, plugin):
    outer, org, a, b = api.tree({"requests.cpu": "4", "secrets": "9"})
    api.enforce(m.hrq({"cpu": "2", "secrets": "5"}), a)
    api.native(a, {"secrets": "3"}, name="own")
    api.make(m.pod(requests={"cpu": "3"}), b)
    eventually(lambda: len(api.status(outer)["heaviestNamespaces"]), 1)
    report = plugin.report("describe", a)
    assert len(report["limits"]) == 5
    assert {
        (row["quota"], row["key"], row["left"]) for row in report["limits"] if row["tightest"]
    } == {
        (f"HRQ {org}/limits", "requests.cpu", "1"),
        (f"ResourceQuota {a}/own", "secrets", "3"),
    }
    said = " ".join(plugin.run("describe", a).split())
    assert f"HRQ {org}/limits {b} requests.cpu=3" in said
    assert said.count("tightest") == 2
    assert "tightest" not in plugin.run("describe", b)  # There each key has only one limit.
    assert "No limit applies" in plugin.run("describe", api.namespace())


def in_a_terminal(plugin, columns, *args):
    """Return the lines that the plugin prints, without their colours."""
    reader, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, columns))
    env = {name: value for name, value in plugin.env.items() if name != "COLUMNS"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    printed = b""
    with subprocess.Popen(["kubectl", "quotatree", *args], env=env | {"TERM": "xterm"}, **streams):
        os.close(terminal)
        with os.fdopen(reader, "rb", 0) as output, suppress(OSError):  # Its end is an error.
            while chunk := output.read(4096):
                printed += chunk
    return re.sub(r"\x1b\[[0-9;]*m", "", printed.decode()).splitlines()


def test_describe_groups_a_long_waiting_list_and_fits_a_terminal(api, plugin, tidy):
    quota, org, a, b = api.tree({"requests.cpu": "0"})
    for number in range(12):
        api.make(m.workload("ReplicaSet", 1, {"cpu": number + 1}, f"web-{number}"), a)
    api.make(m.workload(), b)
    eventually(lambda: api.status(quota)["waiting"], 13)
    report = plugin.report("describe", org)
    groups = [(group["namespace"], group["count"]) for group in report["waitingGroups"]]
    assert (len(report["waiting"]), groups) == (13, [(a, 12), (b, 1)])
    lines = in_a_terminal(plugin, 72, "describe", org)
    assert max(map(len, lines)) <= 72
    said = " ".join(" ".join(lines).split())
    for part in ("(13 workloads)", "and 11 more", "must specify requests.cpu for: app"):
        assert part in said


def test_tables_fit_120_columns_and_name_a_quota_once(api, plugin):
    name = "long-" * 12 + "name"
    hard = {"requests.memory": "16345135Ki", "requests.ephemeral-storage": "1Ti"}
    quota, org, a, _ = api.tree(hard, name=name, surge={"requests.memory": "512Mi"})
    api.make(m.pod(requests={"memory": "7942450944"}), a)
    api.used_becomes(quota, {"requests.memory": "7942450944", "requests.ephemeral-storage": "0"})
    for args in (["tree", org], ["describe", org], ["move", a, "--to=", "--dry-run"]):
        said = plugin.run(*args).partition("Who uses the most")[0]
        assert max(map(len, said.splitlines())) <= 120
        assert (said.count(name), "7.4Gi" in said, "15.6Gi" in said) == (1, True, True)
    assert "Gi" not in plugin.run("tree", org, "-o", "json")


def test_a_tenant_with_view_sees_their_room_and_no_sibling(api, plugin):
    raised = {"add": {"secrets": 2}, "until": "2099-01-01T00:00:00Z", "reason": "for the sibling"}
    top, org, team, sibling = api.tree({"secrets": "8"}, raises=[raised])
    leaf, tenant = api.namespace(parent=team), api.tenant()
    api.enforce(m.hrq({}, guaranteed={"secrets": 4}), sibling)
    api.enforce(m.hrq({}, guaranteed={"secrets": 2}), leaf)
    api.make(m.secret(), sibling)
    eventually(lambda: len(api.status(top)["heaviestNamespaces"]), 1)
    api.grant(tenant, "view", leaf)
    flag = f"--as={tenant.user}"
    report = plugin.report("describe", leaf, flag)
    row, own = report["limits"]
    assert (row["hard"], row["used"], row["kept"], row["left"]) == ("10", "1", "3", "6")
    assert (row["raises"][0]["until"], own["guaranteed"]) == (raised["until"], "2")
    assert report["limits"] == [
        each | {"raises": [r | {"reason": ""} for r in each["raises"]]}
        for each in plugin.report("describe", leaf)["limits"]
    ]
    said = plugin.run("describe", leaf, flag) + plugin.run("tree", leaf, flag)
    assert "3 kept for others, +2 until 2099-01-01T00:00:00Z" in said
    assert sibling not in said + str(report)
    for hidden in (sibling, org, "nowhere"):
        refused = plugin.run("describe", hidden, flag, code=2)
        assert f'needs "list" on {names.HRQS} in namespace "{hidden}"; check the name' in refused
    assert "delegation is off" in plugin.run("create", f"{leaf}-a", "--parent", leaf, flag, code=1)
    assert "you may not list projectquotas" in plugin.run("project", flag, code=2)
    api.grant(tenant, "view", org)
    assert sibling in plugin.run("describe", leaf, flag)


def test_describe_tells_a_tenant_whom_to_ask(api, plugin):
    quota, org, a, _ = api.tree({"secrets": "1"})
    tenant = api.tenant()
    api.grant(tenant, "view", a)
    flag = f"--as={tenant.user}"
    assert "Whom to ask" not in plugin.run("describe", a, flag)
    annotations = {names.CONTACT: "[bold]#platform\n\x1b[31m"}
    ok(api.patch(quota, {"metadata": {"annotations": annotations}}))
    contacts = [{"quota": f"HRQ {org}/limits", "contact": "[bold]#platform ?[31m"}]
    eventually(lambda: plugin.report("describe", a, flag)["contacts"], contacts)
    assert f"[bold]#platform ?[31m  HRQ {org}/limits" in plugin.run("describe", a, flag)


def test_an_inquiry_tells_nothing_more_and_is_never_stored(api):
    _, _, a, b = api.tree({"secrets": "1"})
    tenant = api.tenant()
    api.grant(tenant, "view", a)
    hidden = api.namespace(parent=a)

    def ask(spec, **options):
        inquiry = m.manifest("quotatree.io/v1alpha1", "Inquiry", spec=spec)
        return tenant.http.post(resources.INQUIRIES.path(), json=inquiry, params=options)

    everything = {"descendants": True, "waiting": True, "ownLimits": True}
    said = ask({"namespaces": [a], **everything}, dryRun="All").text
    assert (a in said, b in said, hidden in said) == (True, False, False)
    assert "limits" not in ask({"namespaces": [b], **everything}, dryRun="All").text
    assert "malformed" in ask({"namespaces": ["../secrets"]}, dryRun="All").text
    assert "never stored" in ask({}).text


def test_describe_says_so_while_the_service_is_down(fleet, admin, plugin):
    fleet.start()
    _, org, a, _ = admin.tree({"secrets": "1"})
    fleet.stop_all()
    assert "down or switched off (a cluster admin can" in plugin.run("describe", a, code=2)
    assert "failed calling webhook" in plugin.run("create", f"{a}-new", "--parent", a, code=2)
    assert "0/1" in plugin.run("tree", org)


def test_raise(api, plugin):
    ended = {"add": {"cpu": 1}, "until": "2020-01-01T00:00:00Z"}
    quota, org, a, _ = api.tree({"requests.cpu": "2", "memory": "400Gi"}, raises=[ended])
    said = plugin.run("raise", org, "cpu=10", "--for", "7d", "--reason", "load test")
    assert "dropped 1 that had ended" in said
    (added,) = api.get(quota)["spec"]["raises"]
    assert abs(parse_time(added["until"]) - time.time() - 7 * 86400) < 300
    api.ready(quota)
    api.make(m.pod(requests={"cpu": "11", "memory": "73216Mi"}), a)
    summary = "requests.cpu: 11/12 (10 raised), memory: 71.5Gi/400Gi"
    eventually(lambda: api.status(quota)["summary"], summary)
    assert api.status(quota)["used"]["memory"] == "73216Mi"
    drawn = plugin.run("tree", org)
    assert ("71.5Gi/400Gi" in drawn, f"+10 until {added['until']}" in drawn) == (True, True)
    tenant = api.tenant()
    api.grant(tenant, "admin", org)
    ok(api.patch(quota, {"metadata": {"annotations": {names.CONTACT: "#platform"}}}))
    asked = f"raise {org} cpu=1 --for 1h"
    said = plugin.run(*asked.split(), f"--as={tenant.user}", code=1)
    assert f"HRQ {org}/limits; ask #platform to run: kubectl quotatree {asked}\n" in said
    said = plugin.run(*asked.split(), f"--as={api.tenant().user}", code=2)
    assert f"that describe shows, to run: kubectl quotatree {asked}\n" in said
    end = write_time(time.time() + 3600)
    said = plugin.run("raise", org, "cpu=500m", "--until", end)
    assert f"requests.cpu is now 12500m: 2 + 10 until {added['until']} + 500m until {end}" in said
    for args, wrong in (
        (["cpu=1", "--for=soon"], "--for"),
        (["cpu=lots", "--for=1h"], "must be a quantity"),
        (["pods=1", "--for=1h"], "limits pods"),
    ):
        assert wrong in plugin.run("raise", org, *args, code=2)


def test_raise_tells_of_the_limits_that_it_cannot_lift(api, plugin):
    _, org, a, _ = api.tree({"pods": "9"}, eachChild={"hard": {"pods": "2"}})
    _, project, *_ = api.project({"pods": "1"}, members=0)
    said = " ".join(plugin.run("raise", org, "pods=1", "--for=1h").split())
    assert "Note: eachChild still caps each child at pods=2; no raise lifts that" in said
    for name, wrong in (
        (a, f"pods is capped by HRQ {org}/limits (eachChild, for {a}); no raise lifts that"),
        (project, "the ProjectQuota of that name has no raises"),
    ):
        assert wrong in plugin.run("raise", name, "pods=1", "--for=1h", code=2)


def test_raise_cancel(api, plugin):
    quota, org, a, _ = api.tree({"secrets": "0"})
    other = api.enforce(m.hrq({"pods": "0"}, "other"), org)
    for amount in ("secrets=1", "secrets=2", "pods=1"):
        plugin.run("raise", org, "--for=1h", amount)
    api.ready(quota)
    api.make(m.secret(), a)
    tenant = api.tenant()
    api.grant(tenant, "admin", org)
    cancel = "raise", org, "--cancel"
    said = plugin.run(*cancel, "--quota=limits", f"--as={tenant.user}", code=1)
    assert f"a cluster admin to run: kubectl quotatree raise {org} --quota limits --cancel" in said
    for args, wrong in (
        (cancel, "choose one with --quota"),
        ((*cancel, "pods=1"), "takes no KEY=AMOUNT"),
        ((*cancel, "--for=1h"), "not allowed with"),
        (("raise", a, "--cancel"), "there is no HRQ"),
        (("raise", "nope", "--cancel"), 'namespace "nope" does not exist'),
        (("raise", org, "--for=1h"), "say what to add"),
    ):
        assert wrong in plugin.run(*args, code=2)
    ended = plugin.report(*cancel, "--quota=limits")["ended"]
    assert [each["add"] for each in ended] == [{"secrets": "1"}, {"secrets": "2"}]
    api.ready(quota)
    assert api.create(m.secret(), a).status_code == 403
    assert f"HRQ {org}/other is no longer raised by pods=1" in plugin.run(*cancel)
    assert "raises" not in api.get(other)["spec"]
    assert "has no raise to end" in plugin.run(*cancel)


def test_audit_needs_no_hrq_and_then_tells_whom_one_will_break(api, plugin, plane, tidy):
    org = api.namespace()
    team = api.namespace(parent=org)
    leaf = api.namespace(parent=team)
    api.make(m.workload(replicas=2, requests={"cpu": "2", "memory": "1Gi"}, name="sized"), team)
    api.make(m.workload(name="unsized"), leaf)
    api.make(m.workload("CronJob", name="nightly", schedule="0 0 29 2 *"), leaf)
    used = {"pods": "3", "requests.cpu": "4", "requests.memory": "2Gi"}
    eventually(lambda: plugin.report("audit", org)["used"], used)
    report = plugin.report("audit", org)
    assert (report["children"][1], report["atRisk"]) == ({"namespace": team, "used": used}, [])
    suggested = plugin.run("audit", org, "-o", "yaml")
    plane.must("kubectl", "apply", "-f", "-", stdin=suggested)
    quota = api.ready(yaml.safe_load(suggested))
    assert quota["spec"]["hard"] == {"pods": "5", "requests.cpu": "5", "requests.memory": "3Gi"}
    risks = {each["workload"]: each["reason"] for each in plugin.report("audit", org)["atRisk"]}
    assert "must specify requests.cpu" in risks["Deployment unsized"]
    assert "must specify requests.cpu" in risks["CronJob nightly"]
    assert risks["Deployment sized"].startswith("a replacement fits, but one more does not")
    api.make(m.limit_range(default={"cpu": "100m", "memory": "1Mi"}), leaf)
    assert "unsized" not in str(plugin.report("audit", org)["atRisk"])


def test_a_closed_pipe_prints_no_traceback(api, plugin):
    _, org, _, _ = api.tree({"secrets": "1"})
    for output in ([], ["-o", "json"]):
        command = ["kubectl", "quotatree", "tree", org, *output]
        with subprocess.Popen(command, env=plugin.env, stdout=-1, stderr=-1) as process:
            process.stdout.close()
            assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_without_unix_sockets_the_proxy_needs_a_secret(plane, monkeypatch):
    monkeypatch.setattr(kubectl, "UNIX_SOCKETS", False)
    for name in ("PATH", "KUBECONFIG"):
        monkeypatch.setenv(name, plane.env[name])
    with kubectl.Kubectl([]) as client:
        assert client.get("/api/v1/namespaces/default")["kind"] == "Namespace"
        client._prefix = ""
        assert client.get("/api/v1/namespaces/default") is None


def test_an_excluded_namespace_is_not_drawn_as_a_member(api, plugin):
    quota, org = api.tree({"secrets": "0"}, children=0)
    ok(api.move("kube-system", org))
    try:
        eventually(lambda: api.status(quota).get("excludedNamespaces"), ["kube-system"])
        report = plugin.report("tree", org)
    finally:
        ok(api.move("kube-system", None))
    assert report["trees"][0]["children"] == []
    assert '"kube-system" is excluded' in report["notes"][0]


def test_project(api, plugin):
    quota, name, a, b = api.project({"cpu": "10", "memory": "8Gi"})
    api.make(m.resource_quota({"requests.cpu": "4", "memory": "2Gi"}), a)
    api.make(m.resource_quota({"cpu": "1"}), b)
    eventually(
        lambda: api.status(quota)["unboundedNamespaces"], [{"namespace": b, "keys": ["memory"]}]
    )
    api.used_becomes(quota, {"cpu": "5", "memory": "2Gi"})
    tenant = api.tenant()
    own = {
        "apiGroups": [names.PROJECT_GROUP],
        "resources": ["projectquotas"],
        "resourceNames": [name],
    }
    api.grant(tenant, [own | {"verbs": ["get"]}])
    for args in ([name], [], ["-n", a], [name, f"--as={tenant.user}"]):
        said = " ".join(plugin.run("project", *args).split())
        assert "░ 10 5 5" in said
        assert f"{a} 4 2Gi" in said
        assert f"{b} 1 unbounded" in said
    assert "no ProjectQuota governs" in plugin.run("project", "\x1b[31m", code=2)


def test_a_guarantee_that_is_short_shows_before_a_move_and_after(api, plugin):
    _, org, a, _ = api.tree({"secrets": "4", "configmaps": "9"})
    guarantee, outsider = api.enforce(m.hrq({}, guaranteed={"secrets": 3}), a), api.namespace()
    for _ in range(2):
        api.make(m.secret(), outsider)
    warning = (
        f'Warning: moving "{outsider}" leaves secrets=1 too little under HRQ {org}/limits '
        f"for the guarantee of HRQ {a}/limits\n"
    )
    for flags in (["--dry-run"], []):
        assert plugin.run("move", outsider, "--to", org, *flags).startswith(warning)
    eventually(lambda: api.status(guarantee).get("short"), {"secrets": "1"})
    for command in ("tree", "describe"):
        said = plugin.run(command, a)
        assert "3 guaranteed, 1 short" in said
        assert f"Note: HRQ {a}/limits: the guarantee of secrets is 1 short" in said


def test_a_loan_and_a_guarantee_that_lacks_a_key_are_shown(api, plugin, tidy):
    quota, _, a, b = api.tree({"cpu": "2", "memory": "1Gi"}, surge={"cpu": 1})
    guarantee = api.enforce(m.hrq({}, guaranteed={"cpu": 1}), b)
    deployment = api.make(m.workload(requests={"cpu": "1", "memory": "1Mi"}), a)
    eventually(lambda: len(play_kubelet(api, a)), 1)
    ok(api.patch(deployment, {"spec": {"template": {"spec": {"hostname": "next"}}}}))
    eventually(lambda: api.status(quota).get("lent"), {"cpu": "1"})
    lacking = api.condition(guarantee, "GuaranteeWhole")["message"]
    for command in ("tree", "describe"):
        said = " ".join(plugin.run(command, b).split())
        assert ("1 surge, 1 lent" in said, lacking in said, "memory" in lacking) == (True,) * 3
    assert "1 kept for others, 1 surge, 1 lent" in plugin.run("describe", a)


def test_move(api, plugin):
    source, org, a, b = api.tree({"secrets": "9"})
    target, other = api.tree({"secrets": "1"}, children=0)
    for name in (a, api.namespace(parent=a), b):
        api.make(m.secret(), name)
    api.used_becomes(source, {"secrets": "3"})

    def parent():
        return api.get(m.namespace(a))["metadata"]["labels"].get(names.PARENT)

    said = " ".join(plugin.run("move", a, "--to", other, "--dry-run").split())
    assert f"leaves HRQ {org}/limits secrets 3 1 9" in said
    assert f"joins HRQ {other}/limits secrets 0 2 1 over" in said
    assert parent() == org
    (refused,) = plugin.run("move", "--dry-run", org, "--to", a, code=1).splitlines()
    assert "would make a cycle" in refused
    plugin.run("move", a, "--to", other)
    api.used_becomes(target, {"secrets": "2"})
    plugin.run("move", a, "--to", "")
    assert parent() is None
