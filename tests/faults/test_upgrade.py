"""A rolling upgrade from the last release, and the way back, under load."""

import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

from quotatree.core import names
from quotatree.sandbox import release
from quotatree.sandbox.control_plane import ControlPlane
from tests.conftest import CONTROLLERS
from tests.support.api import Api
from tests.support.fleet import Fleet, Load

LAST_RELEASE = "bde4b04"
CAP = 10
DRAINING = "--shutdown-seconds=2"
IN_OUR_NAMESPACE = ("--namespace", release.NAMESPACE)


@pytest.fixture
def last_release(tmp_path):
    """A folder with its source and its chart, from this repository's history."""
    command = ["git", "archive", LAST_RELEASE, "app", "charts"]
    archive = subprocess.check_output(command, cwd=Path(__file__).parents[2])
    subprocess.run(["tar", "--extract"], input=archive, cwd=tmp_path, check=True)
    return tmp_path


def roll(admin, fleet, change_chart, start, tight, roomy):
    """Change the chart, and then replace each replica in turn, as the Deployment would."""
    running = [replica for replica in fleet.replicas if replica.process.popen.poll() is None]
    with Load(admin, tight, writers=4) as at_the_cap, Load(admin, roomy, writers=1) as with_room:
        change_chart()
        for replica in running:
            start()
            fleet.retire(replica)
            at_the_cap.see_creates()
            with_room.see_creates()
    assert {code for _, code in with_room.outcomes} == {201}, with_room.errors[:3]
    # At the cap, a create may be told to wait for the holds of the other writers.
    assert {code for _, code in at_the_cap.outcomes} <= {201, 403, 429}, at_the_cap.errors[:3]
    assert at_the_cap.peak() == CAP


def test_an_upgrade_and_a_rollback_fail_no_create_and_pass_no_cap(programs, last_release):
    old_source = {"PYTHONPATH": str(last_release / "app")}
    with ControlPlane(programs, CONTROLLERS) as plane, Fleet(plane) as fleet, Api(plane) as admin:

        def start_old():
            with patch.dict(plane.env, old_source):
                fleet.start(DRAINING)

        def start_new():
            fleet.start(DRAINING)

        def roll_back():
            plane.must("helm", "rollback", names.APP, *IN_OUR_NAMESPACE)

        where = [sys.executable, "-c", "import quotatree; print(quotatree.__file__)"]
        found = subprocess.check_output(where, env=plane.env | old_source, text=True)
        assert found.startswith(str(last_release))
        chart = last_release / "charts" / names.APP
        plane.must("helm", "install", names.APP, chart, *IN_OUR_NAMESPACE, "--create-namespace")
        plane.must("kubectl", "wait", "--for=condition=Established", "crd", "--all")
        start_old(), start_old()
        _, _, *roomy = admin.tree({"configmaps": "100000"})
        steps = ((lambda: release.install(plane), start_new), (roll_back, start_old))
        for change_chart, start in steps:
            quota, _, *tight = admin.tree({"configmaps": str(CAP)})
            roll(admin, fleet, change_chart, start, tight, roomy)
            stored = sum(len(admin.list("configmaps", name)) for name in tight)
            admin.used_becomes(quota, {"configmaps": str(stored)})
