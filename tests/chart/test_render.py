"""The chart's values, judged by helm and by the real API server."""

import json

import pytest
import yaml

from quotatree.core import names
from quotatree.sandbox.release import CHART, NAMESPACE
from quotatree.settings import read_settings
from tests.support import manifests as m
from tests.support.api import ok

EVERYTHING = {
    "image": {"repository": "example.com/quotatree", "tag": "1", "pullSecrets": ["pull"]},
    "projectLabel": "capsule.clastix.io/tenant",
    "excludedNamespaces": ["one", "2"],
    "failurePolicy": "Ignore",
    "mirror": False,
    "leaseSeconds": 9,
    "extraArgs": ["--path-key-seconds=60"],
    "tls": {"secretName": "served"},
    "rbac": {
        "countableKinds": [{"apiGroups": [""], "resources": ["pods"]}],
        "hierarchyControllers": [
            {"kind": "ServiceAccount", "name": "default", "namespace": "hnc-system"}
        ],
        "inquirers": [{"kind": "Group", "name": "developers"}],
    },
    "priorityClassName": "system-node-critical",
    "nodeSelector": {"pool": "system"},
    "tolerations": [{"operator": "Exists"}],
    "affinity": {"nodeAffinity": {}},
    "topologySpreadConstraints": [
        {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
    ],
    "podAnnotations": {"a": "b"},
    "podLabels": {"c": "d"},
    "runAsUser": 1234,
    "networkPolicy": {"enabled": True, "webhookFrom": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]},
    "monitoring": {"labels": {"release": "prometheus"}, "grafanaDashboard": {"enabled": True}},
}
SCRAPED = {"serviceMonitor": {"enabled": True}}
HOST_NETWORK = {"hostNetwork": True, "ports": {"webhook": 10260}}


def render(plane, values):
    return plane.run(
        "helm", "template", "quotatree", CHART, "-n", NAMESPACE, "-f", "-", stdin=json.dumps(values)
    )


def rendered(plane, values, kind):
    done = render(plane, values)
    assert done.returncode == 0, done.stderr
    return [obj for obj in yaml.safe_load_all(done.stdout) if obj and obj["kind"] == kind]


def pod_spec(plane, values):
    (deployment,) = rendered(plane, values, "Deployment")
    return deployment["spec"]["template"]["spec"]


@pytest.mark.parametrize(
    "values", [{}, EVERYTHING, HOST_NETWORK], ids=["default", "everything", "host"]
)
def test_renders_the_same_twice_and_the_api_server_takes_it(plane, values):
    first, second = render(plane, values), render(plane, values)
    assert first.returncode == 0, first.stderr
    assert first.stdout == second.stdout
    flags = ("--server-side", "--field-manager=helm", "--dry-run=server", "--validate=strict")
    plane.must("kubectl", "apply", *flags, "-f", "-", stdin=first.stdout)
    plane.must("helm", "lint", "--strict", CHART, "-f", "-", stdin=json.dumps(values))


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"replica": 3}, "replica"),
        ({"failurePolicy": "fail"}, "failurePolicy"),
        ({"leaseSeconds": 60}, "leaseSeconds"),
        ({"excludedNamespaces": ["a,b"]}, "excludedNamespaces"),
        ({"hostNetwork": True}, "kubelet's 10250"),
        (
            {"networkPolicy": EVERYTHING["networkPolicy"], "monitoring": SCRAPED},
            "name it in networkPolicy.metricsFrom",
        ),
        ({"delegation": {"enabled": True}, "failurePolicy": "Ignore"}, "needs failurePolicy Fail"),
        (
            {"delegation": {"enabled": True, "allowedLabels": ["pod-security.kubernetes.io/warn"]}},
            "may not contain a Pod Security label",
        ),
    ],
)
def test_a_wrong_value_is_named(plane, values, said):
    done = render(plane, values)
    assert done.returncode
    assert said in done.stderr


def test_values_become_settings(plane):
    settings = read_settings(pod_spec(plane, EVERYTHING)["containers"][0]["args"][1:])
    assert settings.excluded == {"kube-system", NAMESPACE, "one", "2"}
    assert (settings.project_label, settings.failure_policy) == (
        "capsule.clastix.io/tenant",
        "Ignore",
    )
    assert (settings.mirror, settings.lease_seconds, settings.path_key_seconds) == (False, 9, 60)
    assert str(settings.tls_dir) == "/etc/quotatree/tls"


@pytest.mark.parametrize(("values", "code"), [({}, 201), (EVERYTHING, 201), (HOST_NETWORK, 403)])
def test_the_pod_is_restricted(plane, admin, values, code):
    home = admin.namespace(labels={"pod-security.kubernetes.io/enforce": "restricted"})
    admin.make(m.manifest("v1", "ServiceAccount", "quotatree"), home)
    spec = pod_spec(plane, values)
    assert admin.create(m.manifest("v1", "Pod", spec=spec), home, dry_run=True).status_code == code


@pytest.mark.parametrize(("values", "user"), [({}, None), (EVERYTHING, 1234)])
def test_the_pod_names_no_user_unless_asked_so_that_openshift_can_assign_one(plane, values, user):
    assert pod_spec(plane, values)["securityContext"].get("runAsUser") == user


def test_aks_is_asked_to_leave_our_selectors_alone(admin):
    annotations = admin.get(m.WEBHOOKS)["metadata"]["annotations"]
    assert annotations["admissions.enforcer/disabled"] == "true"


def toleration(key, **fields):
    return {"key": key, "operator": "Exists", **fields}


NOT_READY, UNREACHABLE = "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"


@pytest.mark.parametrize(
    ("own", "added"),
    [
        ([], [NOT_READY, UNREACHABLE]),
        ([toleration("pool")], [NOT_READY, UNREACHABLE]),
        ([{"operator": "Exists", "effect": "NoSchedule"}], [NOT_READY, UNREACHABLE]),
        ([toleration(UNREACHABLE, effect="NoExecute", tolerationSeconds=60)], [NOT_READY]),
        ([{"operator": "Exists"}], []),
    ],
)
def test_the_pod_soon_leaves_a_lost_node_unless_the_user_says_otherwise(plane, admin, own, added):
    pod = m.manifest("v1", "Pod", spec=pod_spec(plane, {"tolerations": own}))
    stored = ok(admin.create(pod, NAMESPACE, dry_run=True))
    short = [toleration(key, effect="NoExecute", tolerationSeconds=5) for key in added]
    assert stored["spec"]["tolerations"] == own + short


@pytest.mark.parametrize(
    ("named", "used", "covered"),
    [
        ("", "system-cluster-critical", True),
        ("system-node-critical", "system-node-critical", True),
        ("own", "own", False),
    ],
)
def test_only_a_system_class_gets_a_resource_quota(plane, named, used, covered):
    values = {"priorityClassName": named}
    assert pod_spec(plane, values)["priorityClassName"] == used
    scopes = [quota["spec"]["scopeSelector"] for quota in rendered(plane, values, "ResourceQuota")]
    assert scopes == ([m.selector("PriorityClass", "In", used)] if covered else [])


@pytest.mark.parametrize("public", [False, True])
def test_prometheus_is_led_and_let_in_wherever_series_are_served(plane, public):
    prometheus = {"namespaceSelector": {"matchLabels": {"team": "monitoring"}}}
    values = {
        "monitoring": SCRAPED | {"public": public},
        "networkPolicy": EVERYTHING["networkPolicy"] | {"metricsFrom": [prometheus]},
    }
    ports = ["metrics"] if public else ["metrics", "webhook"]
    (monitor,) = rendered(plane, values, "ServiceMonitor")
    assert [endpoint["port"] for endpoint in monitor["spec"]["endpoints"]] == ports
    (policy,) = rendered(plane, values, "NetworkPolicy")
    dry_run = ("apply", "--dry-run=server", "--validate=strict", "-f", "-")
    plane.must("kubectl", *dry_run, stdin=json.dumps(policy))
    rules = policy["spec"]["ingress"]
    assert [rule["ports"][0]["port"] for rule in rules if prometheus in rule["from"]] == ports
    settings = read_settings(pod_spec(plane, values)["containers"][0]["args"][1:])
    assert settings.public_metrics == public
    assert ("tokenreviews" in render(plane, values).stdout) != public


def test_the_service_monitor_verifies_us_and_can_take_its_token_from_a_secret(plane):
    values = {"monitoring": {"serviceMonitor": {"enabled": True, "tokenSecretName": "reader"}}}
    (monitor,) = rendered(plane, values, "ServiceMonitor")
    private = monitor["spec"]["endpoints"][1]
    assert private["tlsConfig"] == {
        "serverName": read_settings([]).webhook_host,
        "ca": {"configMap": {"name": names.CA_BUNDLE, "key": "ca.crt"}},
    }
    assert private["authorization"] == {"credentials": {"name": "reader", "key": "token"}}
    assert "bearerTokenFile" not in private


def test_the_service_may_do_no_more_than_it_must(admin):
    user = f"system:serviceaccount:{NAMESPACE}:quotatree"
    assert admin.may(user, "list", "widgets.example.com")
    assert not admin.may(user, "get", "pods", "default", subresource="exec")
    assert not admin.may(user, "get", "nodes", subresource="proxy")
    assert not admin.may(
        user, "create", "validatingwebhookconfigurations.admissionregistration.k8s.io"
    )
    assert not admin.may(
        user, "patch", "validatingwebhookconfigurations.admissionregistration.k8s.io", name="other"
    )
    assert not admin.may(user, "delete", "resourcequotas", "default", name="own")
    assert not admin.may(
        user, "patch", "hierarchicalresourcequotas.hierarchycontroller.configmanagement.gke.io"
    )


def test_the_lease_has_a_priority_level_apart_from_tenants(api):
    level = ok(
        api.http.get(
            "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations/leader-election"
        )
    )
    as_us = {"Impersonate-User": f"system:serviceaccount:{NAMESPACE}:quotatree"}
    answer = api.http.get(
        f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/quotatree", headers=as_us
    )
    assert answer.headers["X-Kubernetes-PF-PriorityLevel-UID"] == level["metadata"]["uid"]
