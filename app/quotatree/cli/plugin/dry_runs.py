"""Asks the API server about each manifest alone. It knows the quotas that the user cannot read."""

import json
import re
from dataclasses import dataclass, field

from quotatree.cli.plugin.demands import Manifest
from quotatree.cluster.kubectl import Kubectl
from quotatree.core import Json
from quotatree.core.forecasts import workloads

_NO_ROOM = re.compile(r"(exceeded|failed) (hierarchical |project )?quota|of \d+ pods will fit")
_WORTH_A_NOTE = re.compile(r"pods would fit|only warns|room to surge by|usage per (Container|Pod)")
# What says nothing about the manifest: the user may not write, or its namespace is in the files.
_NO_ANSWER = re.compile(
    r"cannot \w+ resource|lacks rights|\(NotFound\)|failed calling|not found|is unknown:"
)


@dataclass
class Outcome:
    no_room: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unanswered: str | None = None
    invalid: str | None = None


def dry_run(kubectl: Kubectl, manifest: Manifest) -> Outcome:
    outcome = Outcome()

    def words(line: str) -> str:
        return f"{manifest}: {line.rpartition('denied the request: ')[2].removeprefix('Warning: ')}"

    # A server-side apply is sent even if it changes nothing, so pods that are missing show too.
    verb = ("apply", "--server-side", "--force-conflicts") if manifest.name else ("create",)
    failure, lines = _send(kubectl, verb, manifest.obj)
    outcome.no_room = [words(line) for line in lines if _NO_ROOM.search(line)]
    if failure and not outcome.no_room:
        if _NO_ANSWER.search(failure):
            outcome.unanswered = words(failure)
        else:
            outcome.invalid = words(failure)
    elif not failure and manifest.kind in workloads.KINDS:
        # A workload is admitted whatever becomes of its pods, even while the service is down.
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"generateName": "check-", "namespace": manifest.namespace},
            "spec": manifest.obj["spec"]["template"]["spec"],
        }
        failure, _ = _send(kubectl, ("create",), pod)
        if "quotatree.io" in failure and "failed calling" in failure:
            outcome.unanswered = words(failure)
        lines.append(failure)
    outcome.notes = [words(line) for line in lines if _WORTH_A_NOTE.search(line)]
    return outcome


def _send(kubectl: Kubectl, verb: tuple[str, ...], obj: Json) -> tuple[str, list[str]]:
    """Return the error on one line, if there is one, and that line together with the warnings."""
    done = kubectl.run(*verb, "--dry-run=server", "-f", "-", stdin=json.dumps(obj))
    warnings = [line for line in done.stderr.splitlines() if line.startswith("Warning: ")]
    rest = [line for line in done.stderr.splitlines() if line not in warnings]
    failure = " ".join(rest) if done.returncode else ""
    return failure, [*warnings, failure]
