"""Earlier releases, installed and run on a control plane."""

from unittest.mock import patch

from benchmarks import releases
from quotatree.core import names
from quotatree.sandbox.release import NAMESPACE

FIRST_RELEASE, LAST_RELEASE = releases.COMMITS["0.1.0"], releases.COMMITS["0.2.0"]


class OldRelease:
    def __init__(self, plane, commit, folder):
        """Its source and its chart are written into `folder`."""
        self._plane, self._folder = plane, folder
        self._source = releases.check_out(commit, folder, plane)

    def install(self):
        chart, where = self._folder / "charts" / names.APP, ("--namespace", NAMESPACE)
        self._plane.must("helm", "install", names.APP, chart, *where, "--create-namespace")
        self._plane.must("kubectl", "wait", "--for=condition=Established", "crd", "--all")

    def start(self, fleet, *flags):
        with patch.dict(self._plane.env, self._source):
            return fleet.start(*flags)
