"""`delete`: deletes a namespace, and returns once it has gone and its room is free."""

from quotatree.cli.plugin.asking import NoAnswerError, ask
from quotatree.cli.plugin.kubectl import Kubectl
from quotatree.cli.plugin.polling import wait_for
from quotatree.cli.plugin.reply import BY_RBAC
from quotatree.cli.plugin.screen import Screen, listed
from quotatree.cli.plugin.text import styled
from quotatree.cluster import resources
from quotatree.cluster.errors import SetupError
from quotatree.core import Json
from quotatree.core.inquiry import Inquiry

_TERMINATING = "it is still terminating"


def report(kubectl: Kubectl, name: str, seconds: int) -> Json:
    reply = kubectl.send("DELETE", resources.NAMESPACES.path(name=name))
    if reply.code >= 500:
        raise SetupError(reply.message)
    existed, refusal = reply.code != 404, None
    if existed and not (reply.ok or BY_RBAC.search(reply.message)):
        refusal = reply.message
    elif existed and not reply.ok:
        # A lead has no rights in a child that is terminating or has gone, so RBAC refuses both.
        answer = _ask(kubectl, name)
        existed = name not in answer["absent"]
        if existed and name not in answer["terminating"]:
            refusal = reply.message
    if existed and refusal is None:
        reason = wait_for(lambda: _pending(kubectl, name), seconds)
        if reason:
            raise SetupError(f'namespace "{name}" has not gone after {seconds}s: {reason}')
    return {
        "namespace": name,
        "existed": existed,
        "allowed": refusal is None,
        "refusal": refusal,
        "notes": reply.warnings,
    }


def _ask(kubectl: Kubectl, name: str) -> Json:
    return ask(kubectl, Inquiry([name], terminating=True, led=True))


def _pending(kubectl: Kubectl, name: str) -> str | None:
    stored = kubectl.send("GET", resources.NAMESPACES.path(name=name))
    if stored.code == 404:
        return None
    try:
        answer = _ask(kubectl, name)
    except NoAnswerError:
        if stored.ok:  # Whoever may read the namespace needs no service to see it go.
            return _TERMINATING
        raise
    if name in answer["absent"]:
        return None
    if not (stored.ok or answer["led"]) and name in answer["forbidden"]:
        raise SetupError(
            f'namespace "{name}" is being deleted, but you may not see when it has gone'
        )
    used = answer["terminating"].get(name)
    return f"it still uses {listed(used)}" if used else _TERMINATING


def draw(screen: Screen, report: Json) -> None:
    outcome = "deleted" if report["existed"] else "does not exist"
    gone = f"namespace/{report['namespace']} {outcome}"
    screen.lines([gone if report["allowed"] else styled(report["refusal"], "red")])
