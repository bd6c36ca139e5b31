"""Earlier releases, taken from this repository's history."""

import subprocess
import sys
from pathlib import Path

from quotatree.sandbox.control_plane import ControlPlane

# The first commit with a service, af4f8ea, has no command to start it. It stored the same formats.
COMMITS = {"0.1.0": "bde4b04", "0.2.0": "3f77f82"}
_ROOT = Path(__file__).parent.parent


def check_out(commit: str, folder: Path, plane: ControlPlane) -> dict[str, str]:
    """Write a commit's source and chart into a folder. Return the environment that runs it."""
    source = {"PYTHONPATH": str(folder / "app")}
    archive = subprocess.check_output(["git", "archive", commit, "app", "charts"], cwd=_ROOT)
    subprocess.run(["tar", "--extract"], input=archive, cwd=folder, check=True)
    where = [sys.executable, "-c", "import quotatree; print(quotatree.__file__)"]
    found = subprocess.check_output(where, env=plane.env | source, text=True)
    assert found.startswith(str(folder))
    return source
