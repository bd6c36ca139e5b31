"""A hold whose write another webhook refused can delay a request, and never refuses it."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import manifests as m
from tests.support.api import eventually, refusal
from tests.support.policy import REFUSAL
from tests.support.workloads import Owner, count

ONE_CPU = {"cpu": "1"}
# A controller's pause doubles from 5 ms, so this many tries take it about 5 s.
TRIES = 11


def blocked_tree(api, policy):
    """Return the root and a child of an empty tree whose whole cap is held for a refused pod."""
    _, org, a, b = api.tree({"cpu": "10"})
    policy.review(a, "pods", refuses=True)
    assert refusal(api.create(m.pod(requests={"cpu": "10"}), a)) == REFUSAL
    return org, b


@pytest.mark.parametrize(("deployments", "cpu"), [(1, "5"), (4, "1")])
def test_retries_of_refused_workloads_leave_a_sibling_its_room(api, policy, deployments, cpu):
    _, _, a, b = api.tree({"cpu": "10"})
    rule = policy.review(a, "pods", refuses=True)
    for number in range(deployments):
        api.make(m.workload(requests={"cpu": cpu}, name=f"web-{number}"), a)
    eventually(lambda: rule.calls >= TRIES * deployments, seconds=90)
    api.make(m.pod(requests=ONE_CPU), b)


def test_a_429_tells_all_but_kubernetes_controllers_when_to_ask_again(api, policy):
    org, b = blocked_tree(api, policy)
    to_a_controller = Owner(api, b).create(ONE_CPU)
    to_a_user = api.create(m.pod("mine", ONE_CPU), b)
    for response in (to_a_user, to_a_controller):
        assert refusal(response, 429).startswith(
            f'exceeded hierarchical quota in namespace "{org}": "limits", requested: '
        )
        assert response.json()["reason"] == "TooManyRequests"
    assert 'pods "mine" is forbidden: exceeded quota: ' in refusal(to_a_user, 429)
    assert to_a_user.json()["details"]["retryAfterSeconds"] > 0
    assert "retryAfterSeconds" not in to_a_controller.json().get("details", {})
    assert "retry-after" not in to_a_controller.headers
    refusal(api.create(m.pod(requests={"cpu": "11"}), b), 403)  # It would not fit without holds.


def test_kubectl_and_helm_get_through_a_hold_by_themselves(api, plane, policy, tmp_path):
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: app, version: 1.0.0}")
    (tmp_path / "templates").mkdir()
    pod = tmp_path / "templates" / "pod.yaml"
    pod.write_text(json.dumps(m.pod("app", ONE_CPU)))
    commands = [
        ("kubectl", "apply", "--filename", pod),
        ("kubectl", "apply", "--server-side", "--filename", pod),
        ("helm", "install", "app", tmp_path),
    ]
    with ThreadPoolExecutor() as pool:
        runs = {}
        for command in commands:
            _, b = blocked_tree(api, policy)
            runs[b] = pool.submit(plane.run, *command, "--namespace", b)
    for namespace, run in runs.items():
        assert run.result().returncode == 0, run.result().stderr
        assert count(api, "pods", namespace) == 1


@pytest.mark.parametrize("warn", [True, False], ids=["warn-only", "roomy"])
def test_holds_refuse_nothing_in_a_native_quotas_name(api, policy, warn):
    _, _, a = api.tree({"pods": "1000"}, children=1, warn=warn)
    api.native(a, {"pods": "10"})
    rule = policy.review(a, "pods", refuses=True, labels={"app": "web"})
    api.make(m.workload(), a)
    eventually(lambda: rule.calls >= TRIES, seconds=90)
    api.make(m.pod(), a)
