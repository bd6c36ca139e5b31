"""No edit of labels is refused, and none leaves a capped namespace unreviewed for a moment."""

import json

import pytest

from quotatree.core import names
from tests.support import manifests as m
from tests.support.api import eventually, ok, unique

OURS = (names.GOVERNED, names.HAS_CHILDREN, m.HNC_INCLUDED)
EDITOR = {
    "apiGroups": [""],
    "resources": ["namespaces", "namespaces/status", "namespaces/finalize"],
    "verbs": ["get", "update", "patch"],
}


def labels_of(api, name):
    return api.get(m.namespace(name))["metadata"]["labels"]


def stripped(api, name):
    labels = {key: value for key, value in labels_of(api, name).items() if key not in OURS}
    return m.namespace(name, labels=labels) | {"spec": {"finalizers": ["kubernetes"]}}


def kubectl_replace(api, name):
    who = [f"--as={api.user}"] if api.user else []
    api.plane.must("kubectl", "replace", "-f-", *who, stdin=json.dumps(stripped(api, name)))


ROUTES = {
    "patch": lambda api, name: ok(api.label(name, dict.fromkeys(OURS))),
    "/status": lambda api, name: ok(api.replace(stripped(api, name), "/status")),
    "/finalize": lambda api, name: ok(api.replace(stripped(api, name), "/finalize")),
    "kubectl replace": kubectl_replace,
}


def hnc_child(admin, parent, labels):
    """Its place comes from HNC's depth labels, by which no webhook entry selects."""
    name = unique("child")
    depths = {name + names.HNC_DEPTH_SUFFIX: "0", parent + names.HNC_DEPTH_SUFFIX: "1"}
    admin.make(m.namespace(name, labels=depths | labels))
    return name


def full_tree(admin):
    """It is filled from a child, so that the root's mirror has room and only we can refuse."""
    quota, root, filler = admin.tree({"configmaps": "1"}, children=1)
    admin.make(m.config_map(), filler)
    admin.used_becomes(quota, {"configmaps": "1"})
    members = {
        "root": root,
        "child that we labelled": hnc_child(admin, root, {}),
        "child that HNC labelled": hnc_child(admin, root, {m.HNC_INCLUDED: "true"}),
    }
    for name in members.values():
        eventually(lambda name=name: not {OURS[0], OURS[2]}.isdisjoint(labels_of(admin, name)))
    return members


@pytest.mark.parametrize("who", ["admin", "tenant"])
def test_a_create_straight_after_an_edit_is_still_refused(fleet, admin, faults, who):
    fleet.start(server=faults.url)
    editor = admin
    if who == "tenant":
        editor = admin.tenant()
        admin.grant(editor, [EDITOR])
    trees = {route: full_tree(admin) for route in ROUTES}
    faults.lag["namespaces"] = 2  # So that putting the label back cannot win the race by luck.
    outcomes = {}
    for route, members in trees.items():
        for member, name in members.items():
            ROUTES[route](editor, name)
            outcomes[route, member] = admin.create(m.config_map(), name, dry_run=True).status_code
    assert outcomes == dict.fromkeys(outcomes, 403)
    for name in (name for members in trees.values() for name in members.values()):
        eventually(lambda name=name: names.GOVERNED in labels_of(admin, name))
        assert admin.create(m.config_map(), name).status_code == 403
