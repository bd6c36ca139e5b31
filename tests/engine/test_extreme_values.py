"""An extreme quota is refused or works. One that was stored without our review harms no other."""

import asyncio
import contextlib
import io
import json
import math
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from quotatree.admission import quotas
from quotatree.admission.context import Context
from quotatree.admission.inquiries import room, waiting
from quotatree.admission.review import Request, encode
from quotatree.cli.plugin import describe, project, tree
from quotatree.cli.plugin.screen import Screen
from quotatree.cli.plugin.view import UserView
from quotatree.controllers.status import Status
from quotatree.core import names
from quotatree.core.costs import keys, quantity
from quotatree.core.inquiry import Inquiry
from quotatree.core.quotas.mirror import mirrored_limits
from quotatree.core.quotas.quota import MAX_KEYS
from quotatree.core.quotas.reading import read_quota
from quotatree.core.verdicts import figures
from quotatree.engine.runtime.events import Registered
from quotatree.engine.runtime.questions import ALLOWED
from quotatree.monitoring.exposition import Exposition
from tests.simulator.world import World
from tests.support import extremes
from tests.support import manifests as m

STATUS_FIELDS = (
    *("used", "kept", "conditions", "excludedNamespaces", "projectLabel"),
    *("heaviestNamespaces", "largestAllocations", "unboundedNamespaces"),
)
SPEC_FIELDS = ("hard", "scopes", "scopeSelector", "guaranteed", "surge", "raises", "nodeSelector")


def wrong_forms(fields):
    forms = st.sampled_from(extremes.WRONG_FORMS)
    return st.dictionaries(st.sampled_from(fields), forms, max_size=2)


async def allow(*_):
    return ALLOWED


class Cluster:
    """A real engine that knows `org`, its child `a`, and these quotas. It writes their status."""

    def __init__(self, *stored):
        world = World()
        world.put_namespace("org", None, "shop")
        world.put_namespace("a", "org")
        world.etcd.put(keys.PODS, world.pod("a", "1e30").obj)
        for kind, quota in stored:
            quota["metadata"]["uid"] = "uid"
            world.etcd.put(f"quotas:{kind}", quota)
        world.start().clock.run(1)
        self.view, self.statuses = world.leader.engine.view, []
        world.leader.coverage.registered = Registered(self.view.limited)
        self.discovery = SimpleNamespace(countable={keys.PODS: None}, refresh=allow)
        self.shell = SimpleNamespace(
            view=self.view, subscribe=lambda *_: None, discovery=self.discovery, errors=0
        )
        self.status = Status(self, self.shell, names.DEFAULT_PROJECT_LABEL)

    async def patch(self, path, patch):
        self.statuses.append(patch[-1]["value"])
        return {}

    async def admits(self, kind, quota):
        resource, _, group = kind.partition(".")
        fields = {
            "uid": "uid",
            "resource": {"resource": resource, "group": group},
            "operation": "CREATE",
            "namespace": quota["metadata"].get("namespace", ""),
            "object": quota,
        }
        request = msgspec.json.decode(msgspec.json.encode(fields), type=Request)
        context = Context(allow, self.view, self.discovery, names.DEFAULT_PROJECT_LABEL)
        answer = json.loads(encode(await quotas.review(context, request), "uid"))["response"]
        assert answer["allowed"] or answer["status"]["details"]["causes"]
        return answer["allowed"]

    async def metrics(self):
        nothing = SimpleNamespace(repairs=0, expires_at=None, longest=0)
        exposition = Exposition(self.shell, self.view, nothing, nothing, self.status, nothing)
        text = b"".join(await exposition.text(public=True, private=True))
        families = text_string_to_metric_families(text.decode())
        return [sample for family in families for sample in family.samples]

    async def answer(self):
        async def viewable(namespaces):
            return namespaces

        access = SimpleNamespace(reads=allow, viewable=viewable)
        found = await room.describe(self.view, access, Inquiry(["a"]), ["a"])
        found |= await waiting.describe(self.view, access, ["a"])
        return json.loads(msgspec.json.encode(found | {"forbidden": {}}))


def drawn(answer, stored):
    """Return what the plugin prints, if the cluster and the service give it these quotas."""
    reply = SimpleNamespace(
        ok=False, message=f"denied the request: {names.ANSWER}{json.dumps(answer)}"
    )
    view = UserView(SimpleNamespace(send=lambda *_, **__: reply, items=lambda _: []))
    reports = [(describe, describe.report(view, "a"))]
    view.sees_projects = True
    for kind, quota in stored:  # The other commands read these from the cluster.
        view.put_quota(kind, quota)
    reports += [(tree, tree.report(view, "org")), (project, project.report(view, None, None))]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        for command, report in reports:
            command.draw(Screen(), report)
            Screen().notes(report["notes"])
    return printed.getvalue()


async def check(stored):
    plain = (names.HRQS, m.inside("a", m.hrq({"secrets": "3"}, "plain")))
    cluster = Cluster(*stored, plain)
    budgets = cluster.view.ledger.budgets
    assert len(budgets) == len(stored) + 1
    for kind, quota in stored:
        admitted = await cluster.admits(kind, quota)
        await cluster.status.reconcile(read_quota(kind, quota).id)
        status = json.loads(msgspec.json.encode(cluster.statuses.pop()))
        assert (status["conditions"][0]["reason"] != "InvalidSpec") == admitted
        if admitted:
            assert status["hard"].keys() == (quota["spec"].get("hard") or {}).keys()
    for budget in budgets.values():
        limits = {limit.written: limit for limit in budget.quota.limits}
        for key, amount in mirrored_limits([budget.quota]).items():
            assert quantity.parse(keys.render(key, amount)) == amount >= limits[key].hard
            assert amount < 2**63 or not keys.is_whole(key)
    samples = await cluster.metrics()
    assert all(math.isfinite(sample.value) for sample in samples)
    assert any("plain" in sample.labels.values() and sample.value == 3 for sample in samples)
    printed = drawn(await cluster.answer(), stored)
    assert "HRQ a/plain" in printed
    assert printed.replace("\n", "").isprintable()


@settings(max_examples=80)
@given(extremes.specs(), extremes.specs(), extremes.specs(sharing=False))
def test_extreme_values_are_refused_or_work(above, below, caps):
    stored = [
        (names.HRQS, m.inside("org", m.hrq(**above))),
        (names.HRQS, m.inside("a", m.hrq(**below))),
        (names.PROJECT_QUOTAS, m.project_quota("shop", **caps)),
    ]
    asyncio.run(check(stored))


@settings(max_examples=60)
@example({}, {"kept": {"pods": "many"}})
@example({}, {"short": {"pods": "many"}})
@given(wrong_forms(SPEC_FIELDS), wrong_forms(STATUS_FIELDS))
def test_fields_of_the_wrong_form_harm_no_other_quota(spec, status):
    stored = [
        (names.HRQS, m.inside("org", m.hrq({"pods": "1"}))),
        (names.PROJECT_QUOTAS, m.project_quota("shop", {"pods": "1"})),
    ]
    for _, quota in stored:
        quota["spec"] |= spec
        quota["status"] = status
    asyncio.run(check(stored))


def test_totals_that_cannot_be_worked_out_give_way_to_a_condition(monkeypatch):
    quota = m.inside("org", m.hrq({"pods": "1"}))
    cluster = Cluster((names.HRQS, quota))
    monkeypatch.setattr(figures, "sharing", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        asyncio.run(cluster.status.reconcile(read_quota(names.HRQS, quota).id))
    (status,) = cluster.statuses
    assert "used" not in status
    assert status["conditions"][-1]["reason"] == "InternalError"


def test_the_mirror_of_many_hrqs_stays_small_enough_to_be_corrected():
    wide = ({f"count/k{n}.{group}.io": "1" for n in range(MAX_KEYS)} for group in "ab")
    hrqs = [read_quota(names.HRQS, m.hrq(hard)) for hard in (*wide, {"pods": "1"})]
    hard = mirrored_limits(hrqs)
    assert len(hard) == MAX_KEYS
    assert "pods" in hard
