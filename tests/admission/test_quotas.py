"""What happens when a quota is applied."""

import json

import pytest

from quotatree.core import names
from tests.support import manifests as m
from tests.support.api import at_once, codes, ok, refusal, unique, warnings


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        (
            {"hard": {"configmap": "1"}},
            "spec.hard[configmap]: must be a standard quota key or "
            "contain a slash; did you mean configmaps?",
        ),
        ({"hard": {"memory": "4GB"}}, 'spec.hard[memory]: "4GB" must be a quantity'),
        ({"hard": {"pods": 1.5}}, "spec.hard[pods]: 1.5 must be a whole number"),
        ({"hard": {"cpu": {"a": 1}}}, "spec.hard[cpu]"),
        ({"hard": {"\x1b[31m": "1"}}, 'spec.hard["\\u001b[31m"]'),
        (
            {"hard": {"cpu": "1"}, "scopes": ["BestEffort"]},
            'spec.scopes[0]: scope BestEffort cannot be applied to "cpu"',
        ),
        (
            {"hard": {}, "scopeSelector": m.selector("PriorityClass", "In")},
            "spec.scopeSelector.matchExpressions[0].values",
        ),
    ],
)
def test_kubectl_names_the_invalid_field(api, plane, spec, said):
    for quota in (m.hrq(**spec), m.project_quota(unique("p"), **spec)):
        done = plane.run("kubectl", "apply", "-n", "default", "-f", "-", stdin=json.dumps(quota))
        assert done.returncode
        assert said in done.stderr


def test_a_mistyped_enforcement_is_refused(api):
    quota, *_ = api.tree({"pods": "1"})
    changed = api.patch(quota, {"metadata": {"annotations": {names.ENFORCEMENT: "Warning"}}})
    assert 'must be "deny" or "warn"' in refusal(changed, 422)


@pytest.mark.parametrize("namespace", ["kube-system", "quotatree-system"])
def test_an_excluded_namespace_takes_no_hrq(api, namespace):
    api.tree({"pods": "1"})
    assert "is excluded" in refusal(api.create(m.hrq({"pods": "1"}), namespace), 422)


def test_keys_that_count_nothing_get_a_warning(api):
    hard = {"nvidia.com/gpu": "1", "count/deployments": "1", "count/nodes": "1", "pods": "1"}
    said = warnings(api.create(m.hrq(hard), api.namespace()))
    assert [warning.rpartition("; ")[2] for warning in said] == [
        "did you mean count/deployments.apps?",
        "count/nodes counts nothing: this cluster has no namespaced kind nodes",
        "did you mean requests.nvidia.com/gpu?",
    ]


def test_a_limit_looser_than_an_ancestors_gets_a_warning(api):
    _, org, a, _ = api.tree({"cpu": "2", "pods": "5"})
    assert warnings(api.create(m.hrq({"requests.cpu": "3", "pods": "5"}), a)) == [
        f"requests.cpu=3 is looser than HRQ {org}/limits, whose limit of 2 also applies here"
    ]


def test_surge_below_a_quota_that_has_none_gets_a_warning(api):
    quota, org, a, _ = api.tree({"cpu": "2"})
    own = m.hrq({"cpu": "2"}, surge={"cpu": "1"})
    (said,) = warnings(api.create(own, a, dry_run=True))
    assert said.startswith(f"HRQ {org}/limits also limits cpu and has no surge")
    api.ready(ok(api.patch(quota, {"spec": {"surge": {"cpu": "1"}}})))
    assert warnings(api.create(own, a, dry_run=True)) == []


def test_a_quota_has_at_most_a_thousand_keys(api):
    home = api.namespace()
    fitting, too_many = (
        {f"requests.example.com/r{n}": "1" for n in range(count)} for count in (1000, 1001)
    )
    ok(api.create(m.hrq(fitting), home, dry_run=True))
    assert "at most 1000 keys" in refusal(api.create(m.hrq(too_many), home), 422)


def test_made_up_kinds_are_bounded_and_block_no_real_one(fleet, admin):
    fleet.start()
    home = admin.namespace()

    def hog(number):
        return admin.create(
            m.hrq({f"count/k{n}.g{number}.example.com": "1" for n in range(25)}, f"q{number}"), home
        )

    assert codes(at_once(hog, range(12))) == {201: 4, 422: 8}
    _, _, a, _ = admin.tree({"count/cronjobs.batch": "1", "secrets": "0"})
    refusal(admin.create(m.secret(), a))


def test_an_empty_quota_is_valid(api):
    quota = m.hrq({})
    del quota["spec"]
    assert api.enforce(quota, api.namespace())["status"]["hard"] == {}


def test_built_in_roles_read_hrqs_and_only_ours_changes_them(api):
    quota, org, *_ = api.tree({"pods": "1"})
    for role, may_change in (
        ("view", False),
        ("edit", False),
        ("admin", False),
        ("quotatree-quota-admin", True),
    ):
        tenant = api.tenant()
        api.grant(tenant, role, org)
        assert tenant.get(quota)["spec"] == quota["spec"]
        changes = (
            tenant.set_hard(quota, {"pods": "9"}),
            tenant.create(m.hrq({}, "other"), org),
            tenant.delete(quota),
        )
        assert [change.is_success for change in changes] == [may_change] * 3
    ok(api.delete(m.hrq({}, "other"), org))
