"""Leaving out the roomy budgets changes no refusal, delay or warning."""

from collections import Counter
from random import Random

from quotatree.core import names
from quotatree.core.costs import keys
from quotatree.core.costs.pods import pod_charge
from quotatree.core.ledger.holds import Ref
from quotatree.core.ledger.placement import Placement
from quotatree.core.ledger.totals import Ledger
from quotatree.core.ledger.vacancies import Vacancy
from quotatree.core.quotas.reading import read_quota
from quotatree.core.verdicts import messages
from quotatree.core.verdicts.verdict import Write, judge
from quotatree.engine.admitted.doubts import Doubts
from quotatree.engine.runtime.tasks import Tasks
from tests.support import manifests as m

PARENTS = {"org": None, "a": "org", "b": "org"}
OWNER = "pods/a/web"


def any_cost(random):
    return pod_charge(m.pod("pod", {"cpu": random.choice([1, 1, 2, 3, 8, 30])}))


def any_write(random, names_in_use):
    ref = Ref(keys.PODS, random.choice("ab"), f"pod-{random.randrange(names_in_use)}")
    return Write(ref, str(random.random()), any_cost(random), owner=OWNER)


def any_ledger(random):
    ledger = Ledger()
    for name, parent in PARENTS.items():
        ledger.observe_namespace(name, name, 1, Placement(parent))
    guarantee = m.hrq({}, guaranteed={"cpu": random.choice([0, 5, 30])})
    for namespace, hrq in (("org", m.hrq({"cpu": random.randint(5, 90)})), ("b", guarantee)):
        ledger.put_quota(read_quota(names.HRQS, m.inside(namespace, hrq)))
    for _ in range(random.randint(0, 6)):
        write = any_write(random, 6)
        if random.random() < 0.5:
            ledger.observe(write.ref, write.uid, 1, write.new)
        else:
            ledger.hold(write.ref, write.hold(0))
    if random.random() < 0.5:
        vacancy = Vacancy("evicted", ((any_cost(random), random.randint(1, 5)),))
        ledger.keep(random.choice("ab"), "evicted", vacancy)
    return ledger


def test_a_verdict_without_the_roomy_budgets_says_the_same():
    seen = Counter()
    for seed in range(1500):
        random = Random(seed)
        ledger, write = any_ledger(random), any_write(random, 12)
        doubts = Doubts(Tasks(0, 0))
        doubts.note_held(Ref(keys.PODS, "a", "unproven"), write.hold(0))
        whole, brief = (judge(ledger, write, skip_roomy=skips) for skips in (False, True))
        said, said_briefly = (
            {
                "refused": verdict.breaches,
                "delayed": doubts.crowding(write, verdict),
                "warned": list(messages.warnings(write.ref, verdict)),
            }
            for verdict in (whole, brief)
        )
        assert said_briefly == said, seed
        seen.update(outcome for outcome in said if said[outcome])
        seen["skipped"] += len(brief.fitting) < len(whole.fitting)
    assert all(seen[outcome] > 20 for outcome in ("refused", "delayed", "warned", "skipped")), seen
