"""Neither a review nor a change of `eachChild` makes anyone wait for all the children."""

import pytest

from quotatree.core import names
from quotatree.core.costs import keys, pods
from quotatree.core.ledger import links
from quotatree.core.ledger.holds import Ref
from quotatree.core.ledger.placement import Placement
from quotatree.core.ledger.totals import Ledger
from quotatree.core.quotas.reading import read_quota
from quotatree.core.verdicts.verdict import Write, judge
from tests.support import manifests as m
from tests.support.work import work_of

ONE_CPU = pods.pod_charge(m.pod(requests={"cpu": "1"}))


def capping(cpu, namespace="org"):
    hrq = m.hrq({"cpu": "9999"}, eachChild={"hard": {"cpu": cpu}})
    return read_quota(names.HRQS, m.inside(namespace, hrq))


def tree_of(children):
    ledger = Ledger()
    ledger.observe_namespace("org", "org", 1, Placement())
    for number in range(children):
        ledger.observe_namespace(f"child-{number}", str(number), 1, Placement("org"))
    ledger.put_quota(capping("9"))
    return ledger


def review(ledger, name):
    ledger.update_children(ledger.outdated_children("child-7"))
    write = Write(Ref(keys.PODS, "child-7", name), name, ONE_CPU)
    if fits := not judge(ledger, write).breaches:
        ledger.observe(write.ref, name, 2, write.new)
    return fits


def test_the_work_does_not_grow_with_the_children():
    def work(children):
        ledger = tree_of(children)
        assert review(ledger, "first")
        steady = work_of(lambda: review(ledger, "second"))
        change = work_of(lambda: ledger.put_quota(capping("2"), in_slices=True))
        assert not review(ledger, "third")
        return steady.lines, change.lines

    work(100)  # The first reading of a quantity is remembered.
    assert work(2000) == work(100)


def test_the_slices_end_with_every_child_capped():
    ledger = tree_of(120)
    ledger.put_quota(capping("2"), in_slices=True)
    while ledger.is_linking:
        ledger.link_more()
    limits = [cap.quota.limits[0].hard for cap in ledger.child_caps.by_id.values()]
    assert limits == [2000] * 120


@pytest.mark.parametrize("holder", ["top", "org"])
def test_a_quota_is_dropped_without_linking_or_summing_its_tree(holder, monkeypatch):
    """The only child of `top` is large, and `org` has many that are small."""
    ledger = tree_of(120)
    ledger.observe_namespace("org", "org", 2, Placement("top"))
    ledger.observe_namespace("top", "top", 2, Placement())
    ledger.drop_quota(capping("9").id)
    quota = capping("2", holder)
    ledger.put_quota(quota)
    ledger.touched.namespaces.clear()
    monkeypatch.setattr(links, "SLICE", 10)
    monkeypatch.setattr(Ledger, "_link", None)
    ledger.drop_quota(quota.id, in_slices=True)
    assert len(ledger.touched.namespaces) <= 20
    while ledger.is_linking:
        ledger.link_more()
    assert ledger.touched.namespaces == set(ledger.tree.subtree(holder))
    assert not any(map(ledger.budgets_over, ledger.tree.placed))


def test_capped_children_share_one_walk_up_the_tree(monkeypatch):
    ledger, walked, walk = tree_of(120), [], Ledger._walk
    monkeypatch.setattr(Ledger, "_walk", lambda self, name: walked.append(name) or walk(self, name))
    ledger.observe_namespace("org", "org", 2, Placement("top"))
    assert walked == ["top"]
    assert [each.quota.is_child_cap for each in ledger.budgets_over("child-7")] == [True, False]


def test_a_new_key_is_summed_and_the_old_ones_keep_their_totals():
    ledger = tree_of(8)
    assert review(ledger, "first")
    (budget,) = ledger.budgets.values()
    (cpu,) = budget.quota.keys
    budget.used[cpu] += 1  # A fresh sum would undo this.
    ledger.put_quota(read_quota(names.HRQS, m.inside("org", m.hrq({"cpu": "9", "pods": "9"}))))
    assert budget.used == {cpu: 1001, "pods": 1000}
