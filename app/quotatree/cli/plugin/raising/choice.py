"""Chooses the HRQ that a command is about, or says why there is none."""

import time
from collections.abc import Collection
from typing import TYPE_CHECKING

from quotatree.cli.plugin.kubectl import Kubectl
from quotatree.cluster.errors import SetupError
from quotatree.core import Json, names
from quotatree.core.costs import keys
from quotatree.core.quotas.raises import parse_time
from quotatree.core.quotas.validation import quoted

if TYPE_CHECKING:
    from quotatree.cli.plugin.view import UserView

PAST_A_CHILD_CAP = (
    "no raise lifts that, so give the child an HRQ of its own, add the child to eachChild.except, "
    "and raise that HRQ"
)


def raises_of(hrq: Json) -> list[Json]:
    return (hrq.get("spec") or {}).get("raises") or []


def live_raises(hrq: Json) -> list[Json]:
    return [each for each in raises_of(hrq) if (parse_time(each.get("until")) or 0) > time.time()]


def to_raise(
    kubectl: Kubectl, hrqs: list[Json], namespace: str, spelled: Collection[str], name: str | None
) -> Json:
    wanted, limited = set(map(keys.canonical, spelled)), ", ".join(spelled)
    fitting = {
        hrq["metadata"]["name"]: hrq
        for hrq in hrqs
        if name in (None, hrq["metadata"]["name"])
        and wanted <= set(map(keys.canonical, (hrq.get("spec") or {}).get("hard") or ()))
    }
    if len(fitting) == 1:
        return fitting.popitem()[1]
    if fitting:
        raise SetupError(f"{' and '.join(fitting)} each limit {limited}; choose one with --quota")
    for quota in (each.quota for each in _view_of(kubectl, namespace).over(namespace)):
        if name or quota.id.namespace != namespace or not wanted <= {x.key for x in quota.limits}:
            continue
        if quota.is_child_cap:
            raise SetupError(f"{limited} is capped by {quota.label}; {PAST_A_CHILD_CAP}")
        if quota.id.kind == names.HNC_HRQS:
            raise SetupError(
                f"{quota.label} limits {limited}, but HNC's kind has no raises; edit its "
                "spec.hard, or change its apiVersion (see docs/migration.md)"
            )
    raise SetupError(
        f'no HRQ{_called(name)} in "{namespace}" limits {limited}; '
        "describe shows where its limits are"
    )


def to_cancel(kubectl: Kubectl, hrqs: list[Json], namespace: str, name: str | None) -> Json:
    """With no raise to end, any HRQ will do, so that a second run succeeds too."""
    named = [hrq for hrq in hrqs if name in (None, hrq["metadata"]["name"])]
    if not named:
        _view_of(kubectl, namespace)
        raise SetupError(f'there is no HRQ{_called(name)} in "{namespace}"')
    raised = list(filter(live_raises, named))
    if len(raised) > 1:
        several = " and ".join(hrq["metadata"]["name"] for hrq in raised)
        raise SetupError(f"{several} each have raises; choose one with --quota")
    return (raised or named)[0]


def _called(name: str | None) -> str:
    return f" named {quoted(name)}" if name else ""


def _view_of(kubectl: Kubectl, namespace: str) -> "UserView":
    """Read the quotas over a namespace, and fail if it does not exist."""
    from quotatree.cli.plugin.view import UserView  # That is slow, and only an error needs it.

    view = UserView(kubectl)
    try:
        view.look_up(namespace)
    except SetupError as error:
        if view.read_project(namespace):
            problem = "the ProjectQuota of that name has no raises, so edit its spec.hard"
            raise SetupError(f"{error}; {problem}") from error
        raise
    return view
