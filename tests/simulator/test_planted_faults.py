"""The fixed runs, which pass on the real engine, fail once a rule is broken on purpose."""

from itertools import chain

import pytest

from tests.simulator import planted, seeds
from tests.simulator.fixed_runs import EPISODES, WORKLOADS
from tests.simulator.violation import ViolationError

RUNS = EPISODES | {"workloads": WORKLOADS}
# Each comes with the runs that are known to show it. The others are tried after those.
FAULTS = [
    (planted.a_crash_loses_the_holds, "crashes"),
    (planted.a_successor_does_not_wait_for_its_watch, "a lagging successor"),
    (planted.a_write_is_admitted_before_it_is_recorded, "crashes"),
    (planted.a_move_is_admitted_before_it_is_recorded, "changes"),
    (planted.an_allowance_is_spent_in_the_newest_record_alone, "a slow network"),
    (planted.a_reserve_ends_early, "crashes"),
    (planted.an_overdue_hold_does_not_wait_for_the_watch, "lag"),
    (planted.headers_count_as_a_sign_of_life, "silence"),
    (planted.an_unusable_state_decides, "errors"),
    (planted.a_hold_refuses, "handovers"),
    (planted.an_owner_gets_three_holds, "crashes"),
    (planted.a_budget_is_roomy_whatever_is_held, "crashes"),
    (planted.holds_do_not_count_beside_a_guarantee, "workloads"),
    (planted.a_raise_outlives_its_time, "errors"),
    (planted.a_dry_run_leaves_a_hold, "changes"),
    (planted.a_missing_right_refuses_no_move, "changes"),
    (planted.a_guarantee_needs_no_right, "changes"),
    (planted.a_pod_is_charged_past_its_grace_period, "errors"),
    (planted.a_stale_mirror_is_left_alone, "errors"),
    (planted.surge_is_lent_to_a_rollout_that_cannot_finish, "workloads"),
    (planted.anyone_passes_for_a_controller, "workloads"),
    (planted.a_loan_takes_a_guarantees_room, "workloads"),
    (planted.a_lost_pod_leaves_no_vacancy, "workloads"),
    (planted.a_job_gets_no_room_for_its_other_pods, "workloads"),
    (planted.a_vacancy_stays_when_it_is_not_wanted, "workloads"),
    (planted.nobody_is_woken, "workloads"),
]


@pytest.mark.parametrize(("plant", "first"), FAULTS)
def test_a_fault_is_found(monkeypatch, plant, first):
    plant(monkeypatch)
    runs = chain(RUNS[first], *(each for name, each in RUNS.items() if name != first))
    with pytest.raises(ViolationError):
        all(map(seeds.run, runs))
