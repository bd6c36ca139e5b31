import pytest

from quotatree.core import names
from quotatree.core.costs.pods import pod_charge
from quotatree.core.forecasts import defaults, schedules, workloads
from quotatree.core.forecasts.children import Existing, rollout_of
from quotatree.core.forecasts.defaults import Surroundings
from quotatree.core.forecasts.rollouts import Rollout, forecast
from quotatree.core.ledger.room import QuotaRoom
from quotatree.core.quotas.reading import read_quota
from tests.support import manifests as m

ONE_CPU = m.pod(requests={"cpu": "1"})


def warnings(hard, running, wanted, rolling, others=0):
    quota = read_quota(names.HRQS, m.hrq({"cpu": str(hard)}))
    rollout = Rollout(ONE_CPU, wanted, [pod_charge(ONE_CPU)] * running, True, rolling)
    return " | ".join(
        forecast(rollout, [QuotaRoom(quota, {"requests.cpu": (running + others) * 1000})])
    )


@pytest.mark.parametrize(
    ("case", "said"),
    [
        pytest.param((3, 3, 3, (1, 0)), "no room for an extra pod, so it will stall", id="full"),
        pytest.param((3, 3, 3, (1, 0)), "maxUnavailable, or ask for spec.surge", id="the cure"),
        pytest.param((2, 3, 3, (1, 0)), "cpu=2 left of 2 once old pods have stopped", id="lowered"),
        pytest.param((0, 0, 1, None), "each pod needs 1, so it can never fit", id="too large"),
        pytest.param((4, 4, 4, (1, 1)), "so it will be slower", id="one may stop first"),
        pytest.param(
            (4, 3, 3, (2, 0)),
            "room for only 1 of 2 extra pods, so it will be slower",
            id="some room",
        ),
        pytest.param((4, 2, 4, (1, 0), 1), "only 3 of 4 pods will fit", id="others use some"),
    ],
)
def test_a_rollout_that_is_short_of_room(case, said):
    assert said in warnings(*case)


@pytest.mark.parametrize(
    "case", [(4, 3, 3, (1, 0)), (3, 3, 3, None), (3, 3, 3, (0, 1)), (0, 0, 0, (1, 0))]
)
def test_a_rollout_that_has_room(case):
    assert warnings(*case) == ""


@pytest.mark.parametrize(
    ("spec", "status", "wanted"),
    [
        ({}, {}, 1),
        ({"parallelism": 5, "completions": 3}, {}, 3),
        ({"parallelism": 5, "completions": 8}, {"succeeded": 6}, 2),
        ({"parallelism": 5, "suspend": True}, {}, 0),
        ({"parallelism": 5}, {"conditions": [{"type": "Complete", "status": "True"}]}, 0),
    ],
)
def test_the_pods_that_a_job_runs_at_once(spec, status, wanted):
    assert workloads.wanted_pods("jobs.batch", {"spec": spec, "status": status}) == wanted


def test_a_stated_limit_beats_a_default_request():
    spec = m.pod(limits={"cpu": "2"})["spec"]
    ranges = m.limit_range(defaultRequest={"cpu": "1"}, max={"memory": "1Gi"})
    resources = defaults.defaulted_pod(spec, [ranges])["spec"]["containers"][0]["resources"]
    assert resources["requests"] == resources["limits"] == {"cpu": "2", "memory": "1Gi"}


def test_defaults_leave_the_template_alone_and_the_first_limit_range_wins():
    spec = m.pod()["spec"]
    ranges = [m.limit_range(default={"cpu": cpu, "example.com/r": cpu}) for cpu in "12"]
    amounts = pod_charge(defaults.defaulted_pod(spec, ranges)).amounts
    assert amounts["requests.cpu"] == amounts["requests.example.com/r"] == 1000
    assert spec == m.pod()["spec"]


def test_only_a_statefulsets_own_ordinals_are_its_claims():
    spec = {"ordinals": {"start": 1}, "volumeClaimTemplates": [m.claim("1", "data")]}
    existing = ["data-web-0", "data-web-1", "data-web-02", "data-web-x-2", "data-web-4"]
    assert [n for _, n in workloads.missing_claims("web", spec, 3, existing)] == [2]


@pytest.mark.parametrize(
    ("share", "pods"), [("25%", (3, 2)), (4, (4, 4)), (f"{'0' * 5000}50%", (5, 5))], ids=range(3)
)
def test_a_rolling_update_in_pods(share, pods):
    strategy = {"rollingUpdate": {"maxSurge": share, "maxUnavailable": share}}
    deployment = m.workload(replicas=10, strategy=strategy)
    assert workloads.rolling_update("deployments.apps", deployment, 10) == pods


def test_the_default_storage_class_is_the_newest_and_then_the_first_by_name():
    def marked(name, day):
        marks = {"storageclass.kubernetes.io/is-default-class": "true"}
        created = f"2027-01-0{day}T00:00:00Z"
        return {"metadata": {"name": name, "annotations": marks, "creationTimestamp": created}}

    assert defaults.default_class([marked("a", 1), marked("c", 2), marked("b", 2)]) == "b"


@pytest.mark.parametrize(
    ("schedule", "lifetime", "kept"),
    [
        ("0 3 * * *", None, 3),
        ("0 3 * * *", 3600, 0),
        ("@daily", 2 * 86400, 2),
        ("@hourly", 3600, 1),
        ("*/15 * * * *", 1800, 2),
        ("5,55 9-17 * * 1-5", 1199, 1),
        ("0 1,23 * * *", 7200, 1),
        ("10/20 * * * *", 1200, 1),
        ("* * * * *", 86400, 3),
        ("@every 5m", 120, 2),
        ("99 x * * *", 60, 1),
    ],
)
def test_the_finished_runs_that_a_cron_job_keeps(schedule, lifetime, kept):
    cron_job = m.workload("CronJob", schedule=schedule)
    assert schedules.runs_kept(cron_job, {"spec": {"ttlSecondsAfterFinished": lifetime}}) == kept


def test_the_missing_pods_below_a_partition_are_of_the_old_template():
    def database(replicas, cpu):
        strategy = {"rollingUpdate": {"partition": 2}}
        return m.workload("StatefulSet", replicas, {"cpu": cpu}, updateStrategy=strategy)

    existing = Existing(database(1, "1"), True, [pod_charge(ONE_CPU)])
    rollout = rollout_of(workloads.STATEFUL_SETS, database(3, "5"), 3, existing, Surroundings())
    assert sum(cost.amounts.get("requests.cpu", 0) * n for cost, n in rollout.changes()) == 6000
