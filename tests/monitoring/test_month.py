"""The report, the dashboard and the alerts, on a real Prometheus that month.py has loaded."""

import csv
import json
import subprocess
import sys
import time
from functools import partial

import pytest
import yaml

from benchmarks.prometheus import TAKING_A_MONTH, running
from quotatree.cli.plugin.audit import peaks
from quotatree.cli.plugin.prometheus import Prometheus
from quotatree.cluster.errors import SetupError
from quotatree.sandbox import release
from tests.monitoring import month
from tests.monitoring.month import CPU, GI, middle_of
from tests.support.docs import blocks

DASHBOARD = json.loads((release.CHART / "files/dashboard.json").read_text())
ALERTS = yaml.safe_load((release.CHART / "files/alerts.yaml").read_text())["groups"][0]["rules"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with (
        pytest.MonkeyPatch.context() as patch,
        running(tmp_path_factory.mktemp("month"), {}, *TAKING_A_MONTH) as server,
    ):
        patch.setenv("no_proxy", "*")
        month.load(server)
        yield server


def run(server, *args, code=0):
    command = [sys.executable, "-m", "quotatree.cli.plugin", "report", f"--prometheus={server.url}"]
    done = subprocess.run([*command, *args], capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def report(server):
    return json.loads(run(server, "--month", month.MONTH, "-o", "json"))


def nodes_in(trees):
    found = {}
    for node in trees:
        found |= {node["namespace"]: node} | nodes_in(node["children"])
    return found


def row_of(report, owner, quota, key=CPU):
    owners = nodes_in(report["trees"]) | {each["project"]: each for each in report["projects"]}
    (row,) = (r for r in owners[owner]["rows"] if (r["quota"], r["key"]) == (quota, key))
    return row


ORG_HOURS = 2 * 696 + 120 + 16 * 29 + 4 * 312


@pytest.mark.parametrize(
    ("owner", "quota", "key", "hours_with_data", "used", "peak", "limit", "hours_near"),
    [
        ("org", "limits", CPU, 696, ORG_HOURS, 23, 32, 13),
        ("org", None, CPU, 696, ORG_HOURS, 23, None, None),
        ("org", "limits", "memory", 372, 372 * 2 * GI, 2 * GI, 8 * GI, 0),
        ("a", None, CPU, 696, 2 * 696 + 120, 3, None, None),
        ("deep", None, CPU, 120, 120, 1, None, None),
        ("b", None, CPU, 696, 16 * 29, 16, None, None),
        ("lab", "limits", CPU, 696, 4 * 384, 4, 8, 240),
        ("mover", None, CPU, 696, 4 * 696, 4, None, None),
        ("mover", "lab/limits", CPU, 384, 4 * 384, 4, 5, 0),
        ("shop", "cap", CPU, 696, 6 * 696, 6, 10, 0),
    ],
)
def test_figures_are_right_across_a_gap_a_takeover_a_move_and_a_deletion(
    report, owner, quota, key, hours_with_data, used, peak, limit, hours_near
):
    expected = {
        "mean": used / hours_with_data,
        "peak": peak,
        "resourceHours": used,
        "limit": limit,
        "nearShare": None if hours_near is None else hours_near / hours_with_data,
        "dataShare": hours_with_data / 744,
    }
    row = row_of(report, owner, quota, key)
    assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("owner", "quota", "key", "refused", "warned"),
    [
        ("org", "limits", CPU, 5 + 7 + 2, 0),
        ("org", "limits", "memory", 1, 0),
        ("org", None, CPU, None, None),
        ("lab", "limits", CPU, 0, 0),
        ("mover", "lab/limits", CPU, 3 + 3, 0),
        ("shop", "cap", CPU, 0, 6),
    ],
)
def test_each_keys_refusals_add_up_from_the_first_across_a_gap_a_takeover_and_a_restart(
    report, owner, quota, key, refused, warned
):
    row = row_of(report, owner, quota, key)
    assert (row["refused"], row["warned"]) == (refused, warned)


def test_a_gap_is_told_and_is_not_charted_as_no_use(report):
    assert report["dataShare"] == pytest.approx(696 / 744, abs=1e-6)
    assert row_of(report, "lab", "limits")["peaks"] == [0] * 5 + [None, 0] + [4] * 9


def test_a_namespace_is_under_its_last_parent_and_one_that_has_gone_is_kept(report):
    nodes = nodes_in(report["trees"])
    parents = {name: node["parent"] for name, node in nodes.items()}
    assert parents == {
        "lab": None,
        "mover": "lab",
        "org": None,
        "a": "org",
        "deep": "a",
        "b": "org",
    }
    assert (nodes["org"]["formerChildren"], nodes["mover"]["formerParents"]) == (["mover"], ["org"])
    gone = {name: node["lastSeen"] for name, node in nodes.items() if node["lastSeen"]}
    assert gone == {"deep": "2025-01-06T00:00:00Z"}


def test_a_subtree_has_the_same_figures_alone(server, report):
    alone = json.loads(run(server, "a", "--month", month.MONTH, "-o", "json"))
    assert (alone["trees"], alone["projects"]) == ([nodes_in(report["trees"])["a"]], [])


def test_since_reaches_back_from_now(server):
    days = int(time.time() - month.START) // 86400 + 2
    found = json.loads(run(server, "-n", "deep", "--since", f"{days}d", "-o", "json"))
    assert row_of(found, "deep", None)["resourceHours"] == 122  # Two hours are in December.


def test_the_tree_is_the_one_in_the_docs(server):
    printed = run(server, "--month", month.MONTH)
    assert [printed] == blocks("docs/reports.md", "Run a report", "text")
    assert max(map(len, printed.splitlines())) <= 120


def test_csv_has_every_row(server):
    lines = list(csv.DictReader(run(server, "--month", month.MONTH, "-o", "csv").splitlines()))
    assert len(lines) == 11
    (deep,) = (line for line in lines if line["namespace"] == "deep")
    assert (deep["parent"], deep["resourceHours"], deep["limit"]) == ("a", "120.0", "")
    assert (lines[-1]["project"], lines[-1]["warned"]) == ("shop", "6")


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        (["--month=2024-06"], "Prometheus has no records from 2024-06-01"),
        (["--month=2025-01", "nobody"], '"nobody" was in no tree'),
        (["--since=0d"], "whole number of hours, such as 12h or 30d"),
        ([], "--month --since is required"),
    ],
)
def test_a_report_that_cannot_be_made_says_why(server, args, complaint):
    assert complaint in run(server, *args, code=2)


def test_a_subtrees_peaks_are_read_from_the_scrapes_and_a_missing_one_is_explained(
    server, monkeypatch
):
    with Prometheus(server.url) as client:
        with pytest.raises(SetupError, match=f"{server.url} has none of .* from the last 1h;"):
            peaks.read(client, "b", 3600)
        with pytest.raises(SetupError, match=r"HTTP 400.*parse error"):
            client.query("sum(")
        monkeypatch.setattr(client, "query", partial(client.query, at=month.END - 1))
        whole, gone, odd = (peaks.read(client, n, 30 * 86400) for n in ("b", "deep", 'b"} \\\n'))
    assert (whole.amounts, gone.amounts, odd.amounts) == ({CPU: 16_000}, {CPU: 1000}, {})
    assert list(whole.notes("b", [CPU], [CPU])) == []
    unlimited, unseen, short = gone.notes("deep", ["pods", CPU, "requests.memory"], ["pods"])
    assert "of requests.memory, since a key is recorded only while an HRQ" in unlimited
    assert "of pods from the last 30d, although an HRQ limits that now" in unseen
    assert f"data on {CPU} for {96 / 720:.0%} of the last 30d" in short


def values(server, query, at):
    variables = {"$__rate_interval": "20m", "$__range_s": str(744 * 3600), "$__range": "744h"}
    for name, value in (variables | {"$resource": CPU}).items():
        query = query.replace(name, value)
    return sorted(float(s["value"][1]) for s in server.ask("query", query=query, time=at)["result"])


# These are each panel's values in the hour of trouble, in order of size for each of its queries.
PANELS_IN_TROUBLE = {
    "Leaders": [1],
    "Enforcement on": [0],
    "Limits exceeded": [1],
    "Unbounded project members": [2],
    "Admitted, not yet stored": [3],
    "Certificate expires in": [86400],
    "Fullest hierarchical quotas": [2 / 8, 4 / 8, 19 / 20, 115 / 32],
    "Fullest project quotas": [0.95],
    "Heaviest namespaces: $resource": [4],
    "Refusals by quota": [0.5],
    "Verdicts": [2],
    "Decision time": [0.01, 0.0198],
    "Cache age": [90],
    "Guarantees, surge and raises: $resource": [5],
    "Raises end in": [7200],
    "Longest waits": [1000],
    "Use and limit by subtree: $resource": [4, 4, 16, 99, 115, 8, 20, 32],
}
PANELS_OF_THE_MONTH = {
    "Resource-hours by subtree and project: $resource": [
        *(120, 464, 1512, 1536, 2784, ORG_HOURS),
        6 * 696,
    ],
    "Mean by subtree and project: $resource": [
        *(464 / 696, 1, 1512 / 696, 1536 / 696, 4, ORG_HOURS / 696),
        6,
    ],
    "Peak by subtree and project: $resource": [1, 3, 4, 4, 16, 23, 6],
    "Time near the limit: $resource": [0, 0, 13 / 696, 240 / 696],
    "Refusals in the period, by key": [1, 6, 6, 14],
    "Share of the period with data": [696 / 744],
}


@pytest.mark.parametrize("panel", DASHBOARD["panels"], ids=lambda panel: panel["title"])
def test_a_panel_shows_the_known_answer(server, panel):
    title = panel["title"]
    at = month.END + 3600 if title in PANELS_OF_THE_MONTH else middle_of(month.TROUBLE)
    shown = [value for target in panel["targets"] for value in values(server, target["expr"], at)]
    assert shown == pytest.approx((PANELS_IN_TROUBLE | PANELS_OF_THE_MONTH)[title])


def test_the_dashboard_offers_each_key_that_is_limited(server):
    (variable,) = (each for each in DASHBOARD["templating"]["list"] if each["name"] == "resource")
    series, _, label = variable["query"].removeprefix("label_values(")[:-1].rpartition(", ")
    assert server.ask(f"label/{label}/values", **{"match[]": series}) == ["memory", CPU]


# These are the hour in which each alert is due, and its value then.
DUE = {
    "QuotatreeQuotaNearlyFull": (month.TROUBLE, 0.95),
    "QuotatreeProjectNearlyFull": (month.TROUBLE, 0.95),
    "QuotatreeQuotaExceeded": (month.TROUBLE, 1),
    "QuotatreeGuaranteeShort": (month.TROUBLE, 1),
    "QuotatreeRaiseEnding": (month.TROUBLE, 19),
    "QuotatreeWorkloadWaiting": (month.TROUBLE, 1000),
    "QuotatreeOrphanedNamespace": (month.TROUBLE, 1),
    "QuotatreeUnboundedMember": (month.TROUBLE, 2),
    "QuotatreeNoLeader": (month.LEADERLESS, 1),
    "QuotatreeQuotasNotScraped": (month.UNSCRAPED, 1),
    "QuotatreeSwitchedOff": (month.TROUBLE, 0),
    "QuotatreeCacheStale": (month.TROUBLE, 90),
    "QuotatreeCertificateExpiring": (month.TROUBLE, 86400),
    "QuotatreeEntriesUndone": (month.TROUBLE, 0.02 * 600),
    "QuotatreeInternalError": (month.TROUBLE, 0.01 * 900),
}


@pytest.mark.parametrize("rule", ALERTS, ids=lambda rule: rule["alert"])
def test_an_alert_is_due_in_trouble_and_not_on_a_quiet_day(server, rule):
    hour, value = DUE[rule["alert"]]
    assert values(server, rule["expr"], middle_of(hour)) == pytest.approx([value])
    assert values(server, rule["expr"], middle_of(month.QUIET)) == []
