"""Faults to plant in the engine. Each breaks one rule, which the fixed runs must notice."""

from quotatree.core.ledger.loans import Loans
from quotatree.core.ledger.totals import Ledger
from quotatree.core.verdicts import lending, promises
from quotatree.core.verdicts.verdict import Breach, Growth
from quotatree.engine.admitted.doubts import Doubts
from quotatree.engine.admitted.in_flight import InFlight, Reserve
from quotatree.engine.admitted.mirrors import Mirrors
from quotatree.engine.handover import recorder
from quotatree.engine.handover.allowances import suffices
from quotatree.engine.handover.recorder import Recorder
from quotatree.engine.reviews import rights
from quotatree.engine.runtime.questions import Caller
from quotatree.engine.waiting.waker import Waker
from quotatree.engine.watching.cache import Cache
from quotatree.engine.watching.state import State
from quotatree.engine.watching.vacancies import Vacancies
from quotatree.engine.watching.workloads import Workloads


def a_crash_loses_the_holds(patch):
    patch.setattr(InFlight, "inherit", lambda *_: None)


def a_successor_does_not_wait_for_its_watch(patch):
    patch.setattr(Cache, "require", lambda *_: None)


def a_write_is_admitted_before_it_is_recorded(patch):
    patch.setattr(Recorder, "_spend", lambda *_: True)


def a_move_is_admitted_before_it_is_recorded(patch):
    cover = Recorder.cover

    def careless(self, ref, hold, **options):
        if ref.kind != "namespaces":
            yield from cover(self, ref, hold, **options)

    patch.setattr(Recorder, "cover", careless)


def an_allowance_is_spent_in_the_newest_record_alone(patch):
    def spend(self, slot, cost):
        left = self._left[-1].get(slot)
        if not (left and suffices(left, cost.amounts)):
            return False
        left.update({key: left[key] - amount for key, amount in cost.amounts.items()})
        return True

    patch.setattr(Recorder, "_spend", spend)


def a_reserve_ends_early(patch):
    def early(namespace, charge, deadline):
        return Reserve(namespace, charge, deadline - 10)

    patch.setattr(recorder, "Reserve", early)


def an_overdue_hold_does_not_wait_for_the_watch(patch):
    patch.setattr(InFlight, "_see_all_that_landed", lambda *_: iter(()))


def headers_count_as_a_sign_of_life(patch):
    watch = Cache._watch

    def trusting(self):
        self._heard()
        yield from watch(self)

    patch.setattr(Cache, "_watch", trusting)


def an_unusable_state_decides(patch):
    patch.setattr(State, "usable", True)


def a_hold_refuses(patch):
    patch.setattr(Growth, "exceeds_without_holds", Growth.exceeds)


def an_owner_gets_three_holds(patch):
    def crowds(self, write, verdict):
        if len(self._unproven.get(write.owner, ())) < 3 or not verdict.fitting:
            return None
        return Breach(verdict.fitting[0][0], False, [verdict.fitting[0][1]])

    patch.setattr(Doubts, "crowding", crowds)
    patch.setattr("quotatree.core.verdicts.verdict._is_roomy", lambda *_: False)


def a_budget_is_roomy_whatever_is_held(patch):
    def is_roomy(budget, cost):
        limits = budget.quota.limits_on(cost.amounts)
        return all(budget.used.get(x.key, 0) + cost.amounts[x.key] < x.hard for x in limits)

    patch.setattr("quotatree.core.verdicts.verdict._is_roomy", is_roomy)


def holds_do_not_count_beside_a_guarantee(patch):
    def exceeds(growth):
        return growth.total > growth.limit.hard or growth.exceeds_without_holds

    patch.setattr(Growth, "exceeds", property(exceeds))


def a_raise_outlives_its_time(patch):
    patch.setattr(State, "end_raises", lambda state: setattr(state, "raises_end_at", 2e9))


def a_dry_run_leaves_a_hold(patch):
    patch.setattr(Caller, "dry_run", False)


def a_missing_right_refuses_no_move(patch):
    require = rights.require

    def lenient(review, *what):
        return None if hasattr(review, "changes_place") else require(review, *what)

    patch.setattr(rights, "require", lenient)


def a_guarantee_needs_no_right(patch):
    patch.setattr(promises, "keeping_more_for", lambda *_: [])


def a_pod_is_charged_past_its_grace_period(patch):
    patch.setattr(Ledger, "end_pods", lambda *_: [])


def a_stale_mirror_is_left_alone(patch):
    patch.setattr(Mirrors, "may_refuse", lambda *_: False)


def surge_is_lent_to_a_rollout_that_cannot_finish(patch):
    plan = lending._Lending.plan

    def hopeful(*args, **options):
        return plan(*args, **options)._replace(stays_level=True)

    patch.setattr(lending._Lending, "plan", hopeful)


def anyone_passes_for_a_controller(patch):
    patch.setattr(Caller, "runs", lambda *_: True)


def a_loan_takes_a_guarantees_room(patch):
    patch.setattr(Loans, "lent", lambda *_: 0)


def a_lost_pod_leaves_no_vacancy(patch):
    patch.setattr(Vacancies, "_open_for_a_lost_pod", lambda *_: None)


def a_job_gets_no_room_for_its_other_pods(patch):
    patch.setattr(Vacancies, "open_for_a_job", lambda *_: None)


def a_vacancy_stays_when_it_is_not_wanted(patch):
    want = Workloads.want

    def insatiable(*args):
        found = want(*args)
        return found and found._replace(missing=100)

    patch.setattr(Workloads, "want", insatiable)


def nobody_is_woken(patch):
    patch.setattr(Waker, "is_owed_a_wake", lambda *_: False)
