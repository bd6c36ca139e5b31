"""What must hold in every run."""

from quotatree.core.costs import keys
from quotatree.core.verdicts.shortfalls import shortfalls
from quotatree.engine.runtime.calls import WriteMirrorStatus
from quotatree.engine.runtime.questions import Answer
from quotatree.engine.watching.cache import STALE_AFTER
from tests.simulator import oracle, rights
from tests.simulator.admission import CONTROLLER
from tests.simulator.known import (
    FREEING_SECONDS,
    budget_of,
    caps_known_to,
    known_to,
    pods_known_to,
    with_vacancies,
)
from tests.simulator.oracle import HRQS, NAMESPACE_COUNT, PROJECT_QUOTAS
from tests.simulator.record_checks import RecordChecks
from tests.simulator.replica import LONGEST_LAG
from tests.simulator.violation import require

ROOMY = ("roomy", "trial")  # No write to these namespaces may be refused or delayed.
# A watch's last sign of life may itself have been late, and a list takes a few seconds.
_STALEST = STALE_AFTER + LONGEST_LAG + 8


class Checker:
    def __init__(self, world):
        self._world, self._etcd = world, world.etcd
        self.record = RecordChecks(world)
        self.room = None  # The checks of a run whose quotas never change.
        self._admitted = {}  # Requests that were allowed, and may not be over.
        self._deciding = {}  # Those that a replica holds and has not answered yet.
        self._unlimited = set()  # The uids of writes that no quota counted when they were admitted.

    def _known(self, replica, kind):
        return known_to(replica, self._etcd, kind)

    def _caps(self, replica, kind, namespaces=()):
        found = self._known(replica, HRQS if kind == keys.PODS else PROJECT_QUOTAS)
        return oracle.caps(found.values(), self._world.clock.now, namespaces)

    def _in_flight(self, replica, kind):
        now = self._world.clock.now
        self._admitted = {r: None for r in self._admitted if r.may_land(self._etcd, now)}
        own = [request for request, _ in replica.reviews.values()]
        pending = [r for r in own if self._deciding.get(r) is replica]
        return [
            request
            for request in [*self._admitted, *pending]
            if request.kind == kind and not request.conflicts(self._etcd)
        ]

    # 1. No admitted write takes a total past its cap.

    def deciding(self, replica, ref, hold):
        """All that is stored, with all that may still be, fits the caps that the replica knows."""
        etcd = self._etcd
        request = next(
            request
            for request, _ in replica.reviews.values()
            if (request.kind, request.key) == (ref.kind, ref[1:])
            and request.uid == hold.uid
            and (getattr(request.question, "write", request.question).new == hold.value)
            and getattr(request.question, "write", request.question).after == hold.after
        )
        require(not request.dry_run, "a dry run leaves a hold", request.key)
        self._deciding[request] = replica
        others = [each for each in self._world.replicas if each is not replica]
        require(not any(each.leading for each in others), "two replicas decide")
        require(replica.state.usable and not replica.state.suspect, "an unusable state decides")
        if request.conflicts(etcd):
            return
        self._require_fresh(replica)
        if self.room:
            self.room.deciding(replica, request)
        namespaces = etcd.all(keys.NAMESPACES)
        if request.kind == keys.NAMESPACES:
            if request.old or request.key not in namespaces:
                self._check_move(replica, request, namespaces)
                self._require_rights(replica, request)
            return
        if request.kind == keys.PODS and not any(
            keys.PODS in budget.quota.kinds for budget in replica.state.ledger.budgets_over(ref[1])
        ):
            self._unlimited.add(hold.uid)
        for cap in self._caps(replica, request.kind, namespaces):
            grows = cap.cost(request.obj) > (cap.cost(request.old) if request.old else 0)
            if cap.enforcing and grows and cap.covers(request.key[0], namespaces):
                self._require_room(replica, cap, namespaces, request)

    def _check_move(self, replica, request, namespaces):
        after = namespaces | {request.key: request.obj}
        objects = self._etcd.all(keys.RESOURCE_QUOTAS)
        for cap in self._caps(replica, keys.RESOURCE_QUOTAS):
            joining = {
                key: obj
                for key, obj in objects.items()
                if cap.covers(key[0], after) and not cap.covers(key[0], namespaces)
            }
            # What brings nothing to a project adds nothing, even if that is over its cap.
            if cap.enforcing and any(map(cap.cost, joining.values())):
                self._require_room(replica, cap, after, request)
        births = {r.key: r.obj for r in self._in_flight(replica, keys.NAMESPACES) if not r.old}
        for cap in () if request.old else self._caps(replica, keys.PODS):
            if cap.key == NAMESPACE_COUNT and cap.enforcing and cap.covers(request.key[1], after):
                # A birth that brings orphans along is a move for them, which nothing blocks.
                kin = {
                    key: obj
                    for key, obj in (births | after).items()
                    if cap.covers(key[1], namespaces | {key: obj})
                }
                total = cap.total({}, kin)
                require(total <= cap.hard, "a cap can be passed", str(cap), total)

    def _require_rights(self, replica, request):
        namespaces = self._known(replica, keys.NAMESPACES)
        # A change that is still in flight may have paid for some of this one.
        unseen = (q.id[1:] for q in replica.term.unseen_quotas.with_guarantees())
        is_alone = all(key == request.key for key in unseen)
        if request.kind == keys.NAMESPACES and namespaces.get(request.key) is not request.old:
            return
        caps = self._caps(replica, keys.PODS) + self._caps(replica, keys.RESOURCE_QUOTAS)
        if not is_alone:
            caps = [cap._replace(others=()) for cap in caps if request.kind != HRQS]
        needed = rights.needed(request, namespaces, caps)
        if request.kind == keys.NAMESPACES:
            quotas = self._known(replica, HRQS).values()
            needed |= rights.to_leave_child_caps(request, namespaces, quotas)
        lacking = [right for right in needed if not rights.has(request.user, right)]
        require(not lacking, "a right was not needed", request.key, lacking)

    def _require_room(self, replica, cap, namespaces, request):
        position = replica.state.caches[cap.kind].position
        objects = {
            key: found.obj
            for key, found in self._etcd.objects[cap.kind].items()
            if found.version <= position or found.stored.uid not in self._unlimited
        }
        flying = [
            (each.key, each.obj)
            for each in self._in_flight(replica, cap.kind)
            if each.uid not in self._unlimited or each is request
        ]
        total, hard = cap.total(objects, namespaces, flying), cap.hard
        self._require_counted(replica, cap, request, total)
        if cap.surge:
            hard += cap.surge * self._may_surge(replica, cap, namespaces, request)
        require(total <= hard, "a cap can be passed", str(cap), total, request.key)
        # A move may take guaranteed room, as it may pass a cap.
        tree = replica.state.ledger.tree
        if cap.home and not tree.held and self._known(replica, keys.NAMESPACES) == namespaces:
            others = [each for each in flying if each[1] is not request.obj]
            taken = cap.taken(objects, namespaces, flying)
            loan = cap.surge if self._is_rolling(request) else 0
            within = taken <= max(hard, cap.taken(objects, namespaces, others) + loan)
            require(within, "a guarantee can be broken", str(cap), taken, request.key)

    def _require_counted(self, replica, cap, request, total):
        """The ledger counts all that may be stored. This finds a loss even where room is ample."""
        budget, limit = budget_of(replica, cap)
        if request.kind != keys.NAMESPACES:
            counted = budget.total(limit.key) // 1000 + cap.cost(request.obj)
            require(total <= counted, "a write is not counted", str(cap), total, counted)

    def _is_rolling(self, request):
        is_of_a_deployment = oracle.owner_of(request.obj) in self._world.deployments
        return is_of_a_deployment and request.user == CONTROLLER

    def _may_surge(self, replica, cap, namespaces, request):
        """A Deployment's pod may. So may one with room kept for it, beside the surge of others."""
        above = oracle.lineage(request.key[0], namespaces)
        is_guaranteed = any(
            q["spec"].get("guaranteed") for q in cap.others if q["metadata"]["namespace"] in above
        )
        has_a_vacancy = request.question.pod_owner and with_vacancies(replica, cap).vacant
        return self._is_rolling(request) or bool(
            any(replica.state.ledger.loans) and (is_guaranteed or has_a_vacancy)
        )

    def calling(self, replica, call):
        if isinstance(call, WriteMirrorStatus):
            causes = [r for r, _ in replica.reviews.values() if r.key[0] == call.namespace]
            require(not all(each.dry_run for each in causes), "a dry run writes", call)

    def _require_fresh(self, replica):
        now = self._world.clock.now
        for kind in (HRQS, PROJECT_QUOTAS, keys.NAMESPACES):
            position = replica.state.caches[kind].position
            unseen = (event.at for event in self._etcd.history[kind] if event.version > position)
            require(next(unseen, now) > now - _STALEST, "a stale cache decides", kind)

    def storing(self, request):
        """With no edit or move for so long that all have seen it, a total stays within its cap."""
        etcd, now = self._etcd, self._world.clock.now
        if request.kind in (keys.NAMESPACES, HRQS):
            return
        kind = HRQS if request.kind == keys.PODS else PROJECT_QUOTAS
        changes = (etcd.history[each][-1:] for each in (kind, keys.NAMESPACES))
        if any(0 < event.at > now - _STALEST - 50 for last in changes for event in last):
            return
        namespaces, before = etcd.all(keys.NAMESPACES), etcd.all(request.kind)
        for cap in oracle.caps(etcd.all(kind).values(), request.began, namespaces):
            total = cap.total(before | {request.key: request.obj}, namespaces)
            within = total <= max(cap.hard + cap.surge, cap.total(before, namespaces))
            require(within or not cap.enforcing, "a cap was passed", str(cap), total)

    # 2. Every 403 was true of the stored objects, and a roomy cap refuses nothing.

    def answered(self, replica, request, outcome):
        was_held = self._deciding.pop(request, None)
        if not isinstance(outcome, Answer):
            return
        if outcome.status is None:
            if request.kind == HRQS:
                self._require_rights(replica, request)
            if not request.dry_run:
                self._admitted[request] = None
                if self.room:
                    self.room.admitted(replica, request)
                if request.kind not in replica.state.caches:
                    self._unlimited.add(request.uid)
                if was_held and request.uid not in self._unlimited:
                    self.record.admitted(request)
            return
        code, message = outcome.status["code"], outcome.status["message"]
        require(code in (403, 409, 429, 503), "a valid write was turned away", message)
        if request.key[0] in ROOMY and code in (403, 429):
            blind = replica.term.in_flight.blindness and self._world.may_be_blind
            require(code == 429 and blind, "a roomy cap refused", message)
        if code == 403:
            require(self._is_true(replica, request, message), "a 403 was false", message)
            if self.room:
                self.room.refused(replica, request, message)

    def _is_true(self, replica, request, message):
        namespaces, key = self._known(replica, keys.NAMESPACES), request.key
        if named := rights.named_in(message):
            return not any(rights.has(request.user, right) for right in named)
        if request.kind == keys.NAMESPACES:
            after = namespaces | {key: request.obj}
            if "cycle" in message:
                parent = request.obj["metadata"]["labels"]["quotatree.io/parent"]
                return key[1] in oracle.lineage(parent, namespaces)
            objects = self._known(replica, keys.RESOURCE_QUOTAS)
            caps = self._caps(replica, keys.RESOURCE_QUOTAS)
            caps += [cap for cap in self._caps(replica, keys.PODS) if cap.key == NAMESPACE_COUNT]
            return any(cap.enforcing and cap.total(objects, after) > cap.hard for cap in caps)
        if request.kind == keys.PODS:
            objects = pods_known_to(replica, self._etcd)
        else:
            objects = self._known(replica, request.kind)
        # Whoever has deleted a workload can have its room at once, if a live read can tell.
        deleted = () if replica.has_failed_calls else self._world.deleted_before(request.began)
        return any(
            with_vacancies(replica, cap, but=deleted)
            ._replace(now=replica.ticked_at - FREEING_SECONDS)
            .refuses(objects, namespaces, key, request.obj, self._pods_at_once(request))
            for cap in self._caps(replica, request.kind, namespaces)
            if cap.enforcing and cap.covers(key[0], namespaces)
        )

    def _pods_at_once(self, request):
        owner = self._world.workloads.get(oracle.owner_of(request.obj))
        quotas = self._etcd.all(HRQS).values()
        if owner and owner.kind == "Job" and any(q["spec"].get("wholeJobs") for q in quotas):
            return owner.parallelism
        return 1

    # 3. Once faults stop, no hold remains and totals equal a fresh count.

    def settled(self):
        etcd, world = self._etcd, self._world
        require(sum(each.leading for each in world.replicas) == 1, "one replica leads")
        namespaces = etcd.all(keys.NAMESPACES)
        for replica in world.replicas:
            ledger, blind = replica.state.ledger, replica.term and replica.term.in_flight.blindness
            require(not (ledger.accounts_in_flight or ledger.tree.held or blind), "a hold remains")
            vacancies = [name for name, account in ledger.accounts.items() if account.vacancies]
            require(not vacancies, "room is kept for nobody", vacancies)
            for kind in (HRQS, PROJECT_QUOTAS):
                require(self._known(replica, kind) == etcd.all(kind), "quotas differ")
                for cap in oracle.caps(etcd.all(kind).values(), world.clock.now, namespaces):
                    budget, limit = budget_of(replica, cap)
                    totals = budget.used.get(limit.key, 0), budget.held.get(limit.key, 0)
                    fresh = 1000 * cap.total(etcd.all(cap.kind), namespaces)
                    require(totals == (fresh, 0), "a total is wrong", str(cap), totals, fresh)
                    kept = 1000 * cap.kept(etcd.all(cap.kind), namespaces)
                    keeps = budget.kept_of(limit.key)
                    found = limit.hard, keeps.stored, keeps.with_holds
                    require(found == (1000 * cap.hard, kept, kept), "room is wrong", str(cap))
            self._require_shortfalls_told(replica)

    def _require_shortfalls_told(self, replica):
        """A guarantee that cannot be had says so, and no other does."""
        etcd, ledger = self._etcd, replica.state.ledger
        state = etcd.all(keys.PODS), etcd.all(keys.NAMESPACES)
        for cap in self._caps(replica, keys.PODS, state[1]):
            keeper, limit = budget_of(replica, cap)
            lent = min(cap.surge, ledger.lent(keeper, limit.key) // 1000)
            for each in cap.guarantees() if cap.enforcing else ():
                if cap.covers(each.home, state[1]):
                    (budget,) = ledger.hrqs_in([each.home])
                    told = [x for x in shortfalls(ledger, budget) if x.guarantee.key == limit.key]
                    free = max(0, cap.hard + lent - cap.total(*state))
                    lacking = each.hard - each.total(*state) - free
                    most = max((x.amount // 1000 for x in told), default=0)
                    require(lacking <= most, "a short guarantee is silent", str(each), lacking)
                    if each.home != cap.home and cap.taken(*state) <= cap.hard:
                        is_blamed = any(x.keeper is keeper for x in told)
                        require(not is_blamed, "a whole guarantee is called short", str(each))

    def fits(self, request, pods=1):
        etcd, leader = self._etcd, self._world.leader
        namespaces, objects = etcd.all(keys.NAMESPACES), etcd.all(keys.PODS)
        return not any(
            cap.refuses(objects, namespaces, request.key, request.obj, pods)
            for cap in caps_known_to(leader, self._world, self._world.clock.now)
            if cap.enforcing and cap.cost(request.obj) and cap.covers(request.key[0], namespaces)
        )

    def calmly_answered(self, request, fits):
        if not fits and any(self._world.leader.state.ledger.loans):
            return  # Beside a rollout that is stuck in its surge, a guaranteed pod may still fit.
        expected = 201 if fits else 403
        require(request.code == expected, "a calm verdict is wrong", request.code, request.obj)
