"""Each command of the plugin, against the kubectl command that reads or sends as much.

`report` has no such pair, since it asks only Prometheus. month.py times it.
"""

import json
import os
import resource
import shlex
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.report import Figure
from benchmarks.rig import ROOMY, Rig, Sizes, deployment, each, owned, pod, rig
from quotatree.cluster import resources
from quotatree.core import names

_TEAM = 10  # A team has this many namespaces, with its own.
_LEAST_ROUNDS, _ENOUGH_SECONDS = 3, 15  # A slow pair stops early, once it has had both.
# No workload controller runs, so the cluster is at rest while the commands are timed.
_CONTROLLERS = ("serviceaccount-controller", "resourcequota-controller", "namespace-controller")
_TREES = f"namespaces,{names.HRQS},{names.PROJECT_QUOTAS}"
_WORKLOADS = (
    "pods,persistentvolumeclaims,services,limitranges,deployments,replicasets,statefulsets,"
    "daemonsets,replicationcontrollers,jobs,cronjobs,horizontalpodautoscalers"
)
# Each SERIAL is replaced by the round's number, so that every write changes something.
_RAISE = {"add": {"pods": "1"}, "until": "2999-01-01T00:00:00Z", "reason": "SERIAL"}
_RAISES = shlex.quote(json.dumps({"spec": {"raises": [_RAISE]}}))
_CHILD = {  # Every command gets this on its standard input.
    "apiVersion": "v1",
    "kind": "Namespace",
    "metadata": {"name": "plain-SERIAL", "labels": {names.PARENT: "team-0"}},
}
# The plugin's command and kubectl's. With -o name, kubectl reads whole objects and prints little.
_PAIRS = {
    "tree": ("tree", f"get {_TREES} -A -o name"),
    "describe": (
        "describe team-0-1",
        f"get {names.HRQS},resourcequotas,limitranges -n team-0 -o name",
    ),
    "project": ("project all", f"get {_TREES},resourcequotas -A -o name"),
    "check": (
        "check -n team-0-1 -f release.json",
        "apply --dry-run=server -n team-0-1 -f release.json",
    ),
    "audit": ("audit org", f"get namespaces,{names.HRQS},{_WORKLOADS} -A -o name"),
    "audit -A": ("audit -A", f"get {_TREES},resourcequotas,nodes,pods -A -o name"),
    "raise": (
        "raise team-0 pods=1 --for 1h",
        f"patch {names.HRQS} limits -n team-0 --type=merge -p {_RAISES}",
    ),
    "move": ("move team-0-1 --to org --dry-run", f"get {_TREES} -A -o name"),
    "create": ("create ours-SERIAL --parent team-0", "create -f -"),
    # Both wait until it has gone, and Kubernetes begins to empty it only after 5 s.
    "delete": ("delete ours-SERIAL", "delete namespace plain-SERIAL"),
}


class _Cost(NamedTuple):
    seconds: float
    cpu_seconds: float


async def run(programs: Path, sizes: Sizes) -> list[Figure]:
    figures = []
    for namespaces in (sizes.group // 5, sizes.group * 2):
        async with rig(programs, _CONTROLLERS) as bench:
            await _fill(bench, namespaces)  # That is quicker before the service runs.
            bench.start()
            await bench.until_all_are_ready()
            figures += [_compare(bench, name, namespaces, sizes.rounds) for name in _PAIRS]
    return figures


async def _fill(bench: Rig, namespaces: int) -> None:
    await bench.namespace("org")
    await bench.hrq("org")
    projects = resources.QUOTAS[names.PROJECT_QUOTAS]
    kind = {"apiVersion": projects.api_version, "kind": "ProjectQuota"}
    project = kind | {"metadata": {"name": "all"}, "spec": {"hard": ROOMY}}
    await bench.client.create(projects.path(), project)
    release = {"apiVersion": "apps/v1", "kind": "Deployment"} | deployment("new", 3)
    (bench.plane.folder / "release.json").write_text(json.dumps(release))
    await each(lambda n: _add_team(bench, f"team-{n}"), range(namespaces // _TEAM))


async def _add_team(bench: Rig, team: str) -> None:
    await bench.namespace(team, labels={names.PARENT: "org", names.DEFAULT_PROJECT_LABEL: "all"})
    await bench.hrq(team)
    for leaf in (f"{team}-{n}" for n in range(1, _TEAM)):
        await bench.namespace(leaf, team)
        replica_set = await bench.deploy_by_hand(leaf, deployment("web", 1, cpu=100))
        await bench.create("pods", leaf, owned(pod(cpu=100), replica_set))


def _compare(bench: Rig, name: str, namespaces: int, rounds: int) -> Figure:
    commands = f"quotatree {_PAIRS[name][0]}", _PAIRS[name][1]
    costs: tuple[list[_Cost], list[_Cost]] = [], []
    for turn in range(1 + rounds):
        for side in (turn % 2, 1 - turn % 2):
            costs[side].append(_cost_of(bench, commands[side], turn))
        spent = sum(cost.seconds for side in costs for cost in side)
        if turn >= _LEAST_ROUNDS and spent > _ENOUGH_SECONDS:
            break
    # The first turn fills kubectl's cache of kinds, and Python's of bytecode.
    ours, theirs = (side[1:] for side in costs)
    own, plain = (_Cost(*map(median, zip(*side, strict=True))) for side in (ours, theirs))
    return Figure(
        f"`{name}` on {namespaces:,} namespaces, against kubectl",
        [a.seconds / b.seconds for a, b in zip(ours, theirs, strict=True)],
        detail=f"{own.seconds:.2f} s against {plain.seconds:.2f} s; "
        f"CPU time {own.cpu_seconds:.2f} s against {plain.cpu_seconds:.2f} s; {len(ours)} rounds",
    )


def _cost_of(bench: Rig, command: str, turn: int) -> _Cost:
    plane = bench.plane
    env = plane.env | {
        "PATH": f"{plane.env['PATH']}{os.pathsep}{Path(sys.executable).parent}",
        "PYTHONDONTWRITEBYTECODE": "",  # An installed plugin has its bytecode.
        "PYTHONPYCACHEPREFIX": str(plane.folder / "bytecode"),
    }
    words = ["kubectl", *shlex.split(command.replace("SERIAL", str(turn)))]
    stdin = json.dumps(_CHILD).replace("SERIAL", str(turn)).encode()
    began, cpu_before = time.perf_counter(), _cpu_of_children()
    done = subprocess.run(words, env=env, cwd=plane.folder, input=stdin, capture_output=True)
    cost = _Cost(time.perf_counter() - began, _cpu_of_children() - cpu_before)
    if done.returncode:
        raise RuntimeError(f"kubectl {command}: {(done.stdout + done.stderr).decode()}")
    return cost


def _cpu_of_children() -> float:
    """This counts only processes that have ended, and so none of the control plane's."""
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime
