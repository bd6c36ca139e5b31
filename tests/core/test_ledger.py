"""The ledger against a model of the cluster in which writes land late and watches lag."""

import itertools
import math
from collections import Counter, deque
from typing import NamedTuple

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from quotatree.core import names
from quotatree.core.costs import keys
from quotatree.core.costs.pricing import charge_of
from quotatree.core.ledger.holds import Hold, Ref
from quotatree.core.ledger.placement import Placement
from quotatree.core.ledger.totals import Ledger
from quotatree.core.quotas.reading import read_quota
from quotatree.core.verdicts import moves
from quotatree.core.verdicts.verdict import Write, judge
from quotatree.engine.watching.upkeep import keeps_what_it_should
from tests.support import manifests as m

NAMESPACES = ["org", "a", "b", "c"]
KINDS = [keys.PODS, keys.RESOURCE_QUOTAS, keys.NAMESPACES]
namespaces = st.sampled_from(NAMESPACES)
picks = st.integers(0, 20)


class Stored(NamedTuple):
    uid: str
    version: int
    value: object  # A charge, or a namespace's placement.


def namespace_ref(name):
    return Ref(keys.NAMESPACES, "", name)


def members(quota, state):
    """Work out from scratch which namespaces a quota covers."""
    found = set()
    for name in NAMESPACES:
        chain = [name]
        while (parent := state[namespace_ref(chain[-1])].value.parent) and parent not in chain:
            chain.append(parent)
        project = next(filter(None, (state[namespace_ref(n)].value.project for n in chain)), None)
        if project == quota.members.name if quota.is_project else quota.id.namespace in chain:
            found.add(name)
    return found


def fresh_count(quota, key, state):
    covered = members(quota, state)
    if key == keys.NAMESPACE_COUNT:
        return 0 if quota.scope else 1000 * len(covered)
    charges = (stored.value for ref, stored in state.items() if ref.namespace in covered)
    return sum(charge.amounts.get(key, 0) for charge in charges if quota.covers(charge.traits))


class Cluster(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.ledger, self.serial = Ledger(), itertools.count(1)
        self.truth, self.seen, self.reserves = {}, {}, []
        self.events = {kind: deque() for kind in KINDS}
        self.in_flight = []  # Each a ref, its hold, and the quotas that it was checked against.
        for name, parent in zip(NAMESPACES, [None, "org", "org", "a"], strict=True):
            self._store(
                namespace_ref(name), name, Placement(parent, "p" if name == "org" else None)
            )
        self.relist(keys.NAMESPACES)

    @initialize(cap=st.integers(1, 5))
    def start(self, cap):
        self.set_quota("org", cap, [], 0, {}, 0, {"pods": 3})
        self.set_quota("a", 2, ["Terminating"], 0, {}, 0, {"pods": 3})
        self.set_quota("c", 3, [], 1, {}, 0, {"pods": 3})
        self.set_quota("", cap, [], 0, {}, 0, {})

    def _store(self, ref, uid, value):
        self.truth[ref] = stored = Stored(uid, next(self.serial), value)
        self.events[ref.kind].append((ref, stored, False))

    def _show(self, ref, stored):
        self.seen[ref] = stored
        if ref.kind == keys.NAMESPACES:
            self.ledger.observe_namespace(ref.name, *stored)
        else:
            self.ledger.observe(ref, *stored)

    def _hold(self, ref, hold, budgets):
        self.ledger.hold(ref, hold)
        self.in_flight.append((ref, hold, [budget.quota for budget in budgets]))

    @rule(
        home=namespaces | st.just(""),
        cap=st.integers(0, 6),
        scopes=st.sampled_from([[], [], ["Terminating"]]),
        guaranteed=st.integers(0, 3),
        pool=st.sampled_from([{}, {}, {"pool": "x"}]),
        raised=st.integers(0, 1),
        more=st.sampled_from([{"pods": 3}, {"pods": 3}, {}, {"resourcequotas": 9}]),
    )
    def set_quota(self, home, cap, scopes, guaranteed, pool, raised, more):
        sharing = {
            "guaranteed": {"cpu": guaranteed, "count/namespaces": guaranteed},
            "nodeSelector": pool,
            "raises": [{"add": {"cpu": raised}, "until": "2027-01-01T00:00:00Z"}],
        }
        manifest = (
            m.hrq({"cpu": cap, "count/namespaces": 9} | more, scopes=scopes, **sharing)
            if home
            else m.project_quota("p", {"cpu": cap}, scopes=scopes)
        )
        manifest["metadata"]["namespace"] = home
        kind = names.HRQS if home else names.PROJECT_QUOTAS
        self.ledger.put_quota(read_quota(kind, manifest).at(0))
        # A limit may be set below what is already admitted.
        self.in_flight = [(ref, hold, []) for ref, hold, _ in self.in_flight]

    @precondition(lambda self: len(self.ledger.budgets) > 2)
    @rule(pick=picks)
    def drop_quota(self, pick):
        self.ledger.drop_quota(sorted(self.ledger.budgets)[pick % len(self.ledger.budgets)])

    @rule(
        kind=st.sampled_from(KINDS[:2]),
        namespace=namespaces,
        name=st.sampled_from("xy"),
        cpu=st.integers(0, 3),
        terminating=st.booleans(),
        create=st.booleans(),
        pool=st.sampled_from([{}, {"pool": "x"}, {"pool": "y"}]),
    )
    def admit(self, kind, namespace, name, cpu, terminating, create, pool):
        ref = Ref(kind, namespace, name)
        if kind == keys.PODS:
            deadline = 1 if terminating else None
            obj = m.pod(requests={"cpu": cpu}, activeDeadlineSeconds=deadline, nodeSelector=pool)
        else:
            obj = m.resource_quota({"cpu": cpu}, scopes=["Terminating"] * terminating)
        new, old = charge_of(kind, obj), None if create else self.truth.get(ref)
        write = (
            Write(ref, old.uid, new, old.value, old.version)
            if old
            else Write(ref, f"u{next(self.serial)}", new)
        )
        if judge(self.ledger, write).obstacles:
            return
        if write.grows():
            self._hold(ref, write.hold(0), self.ledger.budgets_over(namespace))
        else:
            self.in_flight.append((ref, write.hold(0), []))

    @rule(
        name=namespaces,
        parent=st.none() | namespaces,
        project=st.sampled_from([None, None, "p", "q"]),
    )
    def move(self, name, parent, project):
        """Cycles included: the guard refuses them, but one may be there from before we came."""
        ref, placement = namespace_ref(name), Placement(parent, project)
        projects = moves.joiners(self.ledger, name, placement)
        if not moves.judge_join(self.ledger, projects, name, placement).obstacles:
            self._hold(ref, Hold(placement, name, self.truth[ref].version, 0), projects)
            # An HRQ never blocks a move, so what was admitted before one may overfill it.
            self.in_flight = [
                (ref, hold, [quota for quota in quotas if quota.is_project])
                for ref, hold, quotas in self.in_flight
            ]

    @precondition(lambda self: self.in_flight)
    @rule(pick=picks)
    def land(self, pick):
        ref, hold, quotas = self.in_flight.pop(pick % len(self.in_flight))
        if (self.truth[ref].version if ref in self.truth else 0) != hold.after:
            return
        before = dict(self.truth)
        self._store(ref, hold.uid, hold.value)
        for quota in quotas:
            for limit in quota.limits:
                total = fresh_count(quota, limit.key, self.truth)
                assert total <= max(limit.hard, fresh_count(quota, limit.key, before))

    @precondition(lambda self: self.in_flight)
    @rule(pick=picks)
    def lose(self, pick):
        self.in_flight.pop(pick % len(self.in_flight))

    @precondition(lambda self: len(self.truth) > len(NAMESPACES))
    @rule(pick=picks)
    def delete(self, pick):
        objects = sorted(ref for ref in self.truth if ref.namespace)
        ref = objects[pick % len(objects)]
        self.events[ref.kind].append((ref, self.truth.pop(ref), True))

    @precondition(lambda self: any(self.events.values()))
    @rule(pick=picks)
    def observe(self, pick):
        queues = [queue for queue in self.events.values() if queue]
        ref, stored, deleted = queues[pick % len(queues)].popleft()
        if deleted:
            del self.seen[ref]
            self.ledger.forget(ref, stored.uid)
        else:
            self._show(ref, stored)

    @rule(kind=st.sampled_from(KINDS))
    def relist(self, kind):
        self.events[kind].clear()
        for ref in sorted({*self.truth, *self.seen}):
            if ref.kind == kind and ref in self.truth:
                self._show(ref, self.truth[ref])
            elif ref.kind == kind:
                del self.seen[ref]
                self.ledger.forget(ref)

    @rule()
    def expire(self):
        flying = {ref for ref, _, _ in self.in_flight}
        for ref in {ref for ref, _ in self.ledger.holds()} - flying:
            if ref not in self.truth or self.truth[ref] == self.seen.get(ref):
                self.ledger.end_holds(ref, math.inf)

    @rule(namespace=namespaces, cpu=st.integers(1, 2))
    def reserve(self, namespace, cpu):
        self.reserves.append((namespace, charge_of(keys.PODS, m.pod(requests={"cpu": cpu}))))
        self.ledger.reserve(*self.reserves[-1])

    @precondition(lambda self: self.reserves)
    @rule()
    def end_reserve(self):
        self.ledger.end_reserve(*self.reserves.pop(0))

    @rule()
    def a_recount_changes_nothing(self):
        def totals():
            return [
                (b.members, *(+Counter(sums) for sums in (b.used, b.held)))
                for b in self.ledger.budgets.values()
            ]

        before = totals()
        assert all(account.recount() for account in self.ledger.accounts.values())
        self.ledger.recount()
        assert totals() == before

    @invariant()
    def used_equals_a_fresh_count(self):
        for budget in self.ledger.budgets.values():
            assert budget.members == members(budget.quota, self.seen)
            for key in budget.quota.keys:
                assert budget.used.get(key, 0) == fresh_count(budget.quota, key, self.seen)

    @invariant()
    def totals_cover_all_that_exists(self):
        for budget in self.ledger.budgets.values():
            accounts = [
                self.ledger.account(n) for n in NAMESPACES if budget in self.ledger.budgets_over(n)
            ]
            if keys.NAMESPACE_COUNT in budget.quota.keys and not budget.quota.scope:
                assert budget.total(keys.NAMESPACE_COUNT) == 1000 * len(accounts)
            for key in budget.quota.keys - {keys.NAMESPACE_COUNT}:
                assert budget.total(key) == sum(
                    a.committed(budget.quota).get(key, 0) for a in accounts
                )
                assert budget.total(key) >= fresh_count(budget.quota, key, self.truth)

    @invariant()
    def kept_room_equals_a_fresh_count(self):
        assert keeps_what_it_should(self.ledger)

    def teardown(self):
        self.in_flight = []
        for kind in KINDS:
            self.relist(kind)
        self.expire()
        while self.reserves:
            self.end_reserve()
        assert not list(self.ledger.holds())
        assert not any(any(budget.held.values()) for budget in self.ledger.budgets.values())
        self.used_equals_a_fresh_count()


TestLedger = Cluster.TestCase
TestLedger.settings = settings(max_examples=300, stateful_step_count=50)
