"""`create`: makes a child namespace if it is missing, and returns once it is ready."""

from quotatree.cli.plugin.asking import MayNotAskError, ask
from quotatree.cli.plugin.kubectl import Kubectl
from quotatree.cli.plugin.polling import wait_for
from quotatree.cli.plugin.reply import BY_RBAC, Reply
from quotatree.cli.plugin.screen import Screen
from quotatree.cli.plugin.standing import refusal_of_parent
from quotatree.cli.plugin.text import styled
from quotatree.cluster import resources
from quotatree.cluster.errors import SetupError
from quotatree.core import Json, names
from quotatree.core.inquiry import Inquiry
from quotatree.core.ledger.placement import Placement, placement_of

_OWN_RIGHTS = resources.Resource("authorization.k8s.io/v1", "selfsubjectaccessreviews")
_ACCOUNTS = resources.Resource("v1", "serviceaccounts")


def report(kubectl: Kubectl, name: str, parent: str, seconds: int) -> Json:
    # The server would allow a parent that does not exist yet, but here that is a typing mistake.
    if kubectl.send("GET", resources.NAMESPACES.path(name=parent)).code == 404:
        raise SetupError(f'namespace "{parent}" does not exist')
    namespace = {"metadata": {"name": name, "labels": {names.PARENT: parent}}}
    reply = kubectl.send("POST", resources.NAMESPACES.path(), namespace)
    if reply.code >= 500:
        raise SetupError(reply.message)
    refusal, notes = None if reply.ok else reply.message, reply.warnings
    if reply.code == 409:
        refusal = _objection_to_the_stored_one(kubectl, name, parent, reply)
    elif refusal and BY_RBAC.search(refusal):
        refusal += (
            "; delegation is off, or you are not in the chart's delegation.creators, so ask a "
            "cluster admin"
        )
    elif refusal:
        refusal = refusal_of_parent(kubectl, parent, reply)
    if refusal is None:
        notes += _wait_until_ready(kubectl, name, parent, seconds)
    return {
        "namespace": name,
        "parent": parent,
        "created": reply.ok,
        "allowed": refusal is None,
        "refusal": refusal,
        "notes": notes,
    }


def _objection_to_the_stored_one(
    kubectl: Kubectl, name: str, parent: str, conflict: Reply
) -> str | None:
    placed = _placement(kubectl, name)
    if placed is None:
        # A child that was made a moment ago cannot be read yet. The service leaves the conflict to
        # the API server only if the stored namespace is placed just as the new one would be.
        is_the_same = "denied the request" not in conflict.message
        return None if is_the_same else f'namespace "{name}" already exists, and is not yours'
    if placed.terminating:
        return (
            f'namespace "{name}" is being deleted; kubectl quotatree delete waits until it has gone'
        )
    if placed.parent != parent:
        where = f'under "{placed.parent}"' if placed.parent else "with no parent"
        return f'namespace "{name}" already exists {where}; kubectl quotatree move can change that'
    return None


def _placement(kubectl: Kubectl, name: str) -> Placement | None:
    """Return None if the user may not know."""
    stored = kubectl.send("GET", resources.NAMESPACES.path(name=name))
    if stored.ok:
        return placement_of(stored.body, names.DEFAULT_PROJECT_LABEL)
    try:
        told = ask(kubectl, Inquiry([name]))["namespaces"].get(name)
    except MayNotAskError:
        return None
    return Placement(**told) if told else None


def _wait_until_ready(kubectl: Kubectl, name: str, parent: str, seconds: int) -> list[str]:
    """Return notes on what could not be waited for."""
    if not (
        _may(kubectl, "lead", names.SUBTREES, parent) or _may(kubectl, "get", _ACCOUNTS.plural)
    ):
        return [f'you are no lead of "{parent}", so someone must give you rights in "{name}"']

    def pending() -> str | None:
        # Reading its default ServiceAccount takes the lead's rights, and no pod starts without it.
        account = kubectl.send("GET", _ACCOUNTS.path(name, "default"))
        if not account.ok:
            return account.message
        answer = ask(kubectl, Inquiry([name], lacking=True))
        if right := answer["forbidden"].get(name):
            raise MayNotAskError(f"you lack {right}")
        lacking = answer["lacking"][name]
        return f"it still lacks {', '.join(lacking)}" if lacking else None

    try:
        reason = wait_for(pending, seconds)
    except MayNotAskError as error:
        return [f'"{name}" may still lack what it inherits: {error}']
    if reason:
        raise SetupError(f'namespace "{name}" exists, but is not ready after {seconds}s: {reason}')
    return []


def _may(kubectl: Kubectl, verb: str, kind: str, namespace: str = "") -> bool:
    resource, _, group = kind.partition(".")
    asked = {"verb": verb, "group": group, "resource": resource, "namespace": namespace}
    reply = kubectl.send("POST", _OWN_RIGHTS.path(), {"spec": {"resourceAttributes": asked}})
    return reply.ok and bool(reply.body["status"]["allowed"])


def draw(screen: Screen, report: Json) -> None:
    outcome = "created" if report["created"] else "already exists"
    made = f"namespace/{report['namespace']} {outcome} under {report['parent']}"
    screen.lines([made if report["allowed"] else styled(report["refusal"], "red")])
