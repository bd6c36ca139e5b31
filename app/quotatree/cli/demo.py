"""A short story, told with kubectl against a real API server."""

import shlex
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path

from rich.console import Console

from quotatree.cluster.errors import SetupError
from quotatree.core import names
from quotatree.sandbox import binaries, release
from quotatree.sandbox.control_plane import ControlPlane

_STATUS_SECONDS = 1.0  # A quota's status is this far behind at most.


def _namespace(name: str, label: str = "") -> str:
    labels = f", labels: {{{label}}}" if label else ""
    return f"apiVersion: v1\nkind: Namespace\nmetadata: {{name: {name}{labels}}}\n"


def _hrq(namespace: str, amounts: str, field: str = "hard") -> str:
    return (
        f"apiVersion: {names.API_VERSIONS[names.HRQS]}\nkind: HierarchicalResourceQuota\n"
        f"metadata: {{name: {namespace}-hrq, namespace: {namespace}}}\nspec:\n"
        f"  {field}: {{{amounts}}}\n"
    )


_PROJECT_QUOTA = f"""\
apiVersion: {names.API_VERSIONS[names.PROJECT_QUOTAS]}
kind: ProjectQuota
metadata: {{name: shop}}
spec:
  hard: {{requests.cpu: "10"}}
"""

_LIMIT_RANGE = """\
apiVersion: v1
kind: LimitRange
metadata: {name: defaults, namespace: team-b}
spec:
  limits: [{type: Container, defaultRequest: {cpu: 500m}}]
"""


class _Story:
    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane
        self.console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)

    def say(self, text: str) -> None:
        self.console.print(f"\n{text}", style="bold")

    def kubectl(self, line: str, *documents: str, refused: str | None = None) -> None:
        """Run and show a command. The demo fails if the outcome is not the one it tells of."""
        stdin = "---\n".join(documents)
        self.console.print(f"$ kubectl {line}", style="cyan")
        self.console.print(textwrap.indent(stdin, "    "), style="dim", end="")
        done = self._plane.run("kubectl", *shlex.split(line), stdin=stdin)
        self.console.print(done.stderr, style="red" if done.returncode else "yellow", end="")
        self.console.print(done.stdout, end="")
        if (refused not in done.stderr) if refused else done.returncode:
            raise SetupError(f"the demo did not go as told at: kubectl {line}")

    def plugin(self, line: str) -> None:
        time.sleep(_STATUS_SECONDS)
        self.console.print(f"$ kubectl quotatree {line}", style="cyan")
        command = [sys.executable, "-m", "quotatree.cli.plugin", *line.split()]
        if subprocess.run(command, env=self._plane.env).returncode:
            raise SetupError(f"the demo did not go as told at: kubectl quotatree {line}")

    def wait_for_use(self, key: str, amount: str) -> None:
        """Wait for Kubernetes' own controllers to create what the story counts on."""
        used = f"--for=jsonpath={{.status.used.{key}}}={amount}"
        self._plane.must("kubectl", "wait", used, "hrq/team-a-hrq", "-n", "team-a")


def run_demo(folder: Path | None, *, keep: bool) -> None:
    for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signum, _interrupt)
    programs = binaries.kubernetes(folder=folder)
    print("Starting etcd, kube-apiserver and kube-controller-manager on 127.0.0.1", flush=True)
    with ControlPlane(programs) as plane:
        print("Installing the chart with helm, and starting quotatree serve", flush=True)
        release.install(plane, "--set=replicas=0", "--set=delegation.enabled=true")
        service = release.Replica(plane, "--delegation")
        service.wait_until_ready()
        story = _Story(plane)
        _tell_of_trees(story)
        _tell_of_projects(story)
        if keep:
            story.say("The cluster is yours until you press Ctrl-C.")
            print(
                "It has no nodes, so pods stay Pending, but they count. Delegation is on.\n"
                f"quotatree runs outside it, as process {service.process.popen.pid}, "
                f"and logs to {service.process.log}\n"
                "Paste this into another terminal:"
            )
            path = shlex.quote(f"{programs}:{Path(sys.executable).parent}")
            print(f"export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}")
            print(f'export PATH={path}:"$PATH"', flush=True)
            with suppress(KeyboardInterrupt):
                while True:
                    signal.pause()
        story.say(
            "Cleaning up." if keep else "Cleaning up; --keep would leave the cluster running."
        )


def _interrupt(*_: object) -> None:
    for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signum, signal.SIG_IGN)  # A second Ctrl-C must not cut the cleanup short.
    raise KeyboardInterrupt


def _tell_of_trees(story: _Story) -> None:
    child = f"{names.PARENT}: team-a"
    story.say("1. A label makes a tree, and one quota covers all of it.")
    story.kubectl(
        "apply -f -",
        _namespace("team-a"),
        _namespace("service-a", child),
        _namespace("team-b", child),
        _hrq("team-a", 'configmaps: "4", cpu: "2"'),
    )
    story.kubectl("wait --for=condition=Ready hrq/team-a-hrq -n team-a")
    story.wait_for_use("configmaps", "3")
    story.say("2. Each namespace comes with the ConfigMap kube-root-ca.crt, so one more fits.")
    story.kubectl("create configmap first -n service-a")
    story.kubectl("create configmap second -n team-b", refused="exceeded hierarchical quota")
    story.say("3. A Deployment that will not fit says so when it is applied.")
    story.kubectl("apply -f -", _LIMIT_RANGE)
    story.kubectl("create deployment web --image=nginx --replicas=6 -n team-b")
    story.wait_for_use("cpu", "2")
    story.kubectl("scale deployment web --replicas=3 -n team-b")
    story.wait_for_use("cpu", "1500m")
    story.say("4. A guarantee keeps room for one part of the tree, whoever comes first.")
    story.kubectl("apply -f -", _hrq("service-a", 'cpu: "0.5"', "guaranteed"))
    story.kubectl("wait --for=condition=Ready hrq/service-a-hrq -n service-a")
    story.kubectl("run extra --image=nginx -n team-b", refused="is kept for others")
    story.plugin("tree")
    story.kubectl("get hrq -A")


def _tell_of_projects(story: _Story) -> None:
    member = f"{names.DEFAULT_PROJECT_LABEL}: shop"
    story.say("5. A ProjectQuota caps what a project's ResourceQuotas add up to.")
    story.kubectl(
        "apply -f -", _PROJECT_QUOTA, _namespace("shop-web", member), _namespace("shop-db", member)
    )
    story.kubectl("wait --for=condition=Ready projectquota/shop")
    story.kubectl("create quota compute --hard=cpu=6 -n shop-web")
    story.kubectl("create quota compute --hard=cpu=5 -n shop-db", refused="exceeded project quota")
    story.plugin("project shop")
    story.say("6. A tenant who may edit their namespace still cannot leave its budget.")
    story.kubectl("create role relabel --verb=get,patch --resource=namespaces -n team-b")
    story.kubectl("create rolebinding relabel --role=relabel --user=tenant -n team-b")
    story.kubectl(f"label namespace team-b {names.PARENT}- --as=tenant", refused="leaving HRQ")
