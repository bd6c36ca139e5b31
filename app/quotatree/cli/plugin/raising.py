"""`raise`: adds to an HRQ's limits for a while, or ends its raises."""

import time
from collections.abc import Callable
from typing import NamedTuple

from quotatree.cli.plugin.appliers import applier_of
from quotatree.cli.plugin.kubectl import Kubectl
from quotatree.cli.plugin.reply import Reply
from quotatree.cli.plugin.screen import Screen, listed
from quotatree.cli.plugin.text import styled
from quotatree.cli.plugin.view import UserView
from quotatree.cluster import resources
from quotatree.cluster.errors import SetupError
from quotatree.core import Json, names
from quotatree.core.costs import keys
from quotatree.core.quotas.raises import parse_time, write_time
from quotatree.core.quotas.validation import problem_with_limit, quoted

_TRIES = 10  # The service writes the HRQ's status meanwhile, so a patch can meet a conflict.


def amounts_in(pairs: list[str]) -> dict[str, str]:
    amounts = {}
    for pair in (each for text in pairs for each in text.split(",")):
        key, equals, value = pair.partition("=")
        problem = problem_with_limit(key, value) if equals else "must be KEY=AMOUNT"
        if problem:
            raise SetupError(f"{quoted(pair)}: {problem}")
        amounts[key] = value
    return amounts


class _Edit(NamedTuple):
    quota: Json  # The HRQ as it was before.
    live: list[Json]  # Those of its raises that had not ended.
    raises: list[Json]
    reply: Reply

    def summary(self) -> Json:
        metadata = self.quota["metadata"]
        return {
            "quota": f"HRQ {metadata['namespace']}/{metadata['name']}",
            "dropped": len(_raises_of(self.quota)) - len(self.live),
            "allowed": self.reply.ok,
            "refusal": None if self.reply.ok else self.reply.message,
            "notes": self.reply.warnings,
        }


def report(
    kubectl: Kubectl,
    namespace: str,
    amounts: dict[str, str],
    seconds: int,
    reason: str,
    name: str | None,
) -> Json:
    if not amounts:
        raise SetupError("say what to add, such as cpu=4")

    def with_the_raise(live: list[Json]) -> list[Json]:
        new = {"add": amounts, "until": _free_end(live, time.time() + seconds + 1)}
        if reason:
            new["reason"] = reason
        return [*live, new]

    edit = _edit(
        kubectl, namespace, lambda hrqs: _choose(hrqs, namespace, amounts, name), with_the_raise
    )
    summary = edit.summary() | edit.raises[-1]
    if edit.reply.ok and (applier := applier_of(edit.quota, "spec", "raises")):
        summary["notes"].append(
            f"the manifest that {applier} applies has spec.raises, so its next apply removes "
            "this raise; add the raise to that manifest"
        )
    return summary


def cancel(kubectl: Kubectl, namespace: str, amounts: list[str], name: str | None) -> Json:
    if amounts:
        raise SetupError("--cancel ends all the raises of an HRQ, so it takes no KEY=AMOUNT")
    edit = _edit(
        kubectl, namespace, lambda hrqs: _choose_raised(hrqs, namespace, name), lambda _: []
    )
    summary: Json = edit.summary() | {"ended": edit.live if edit.reply.ok else []}
    if summary["ended"] and (applier := applier_of(edit.quota, "spec", "raises", in_part=True)):
        summary["notes"].append(
            f"the manifest that {applier} applies has spec.raises, so its next apply brings "
            "those back; remove them from that manifest"
        )
    return summary


def _edit(
    kubectl: Kubectl,
    namespace: str,
    choose: Callable[[list[Json]], Json],
    change: Callable[[list[Json]], list[Json]],
) -> _Edit:
    """Choose one of a namespace's HRQs, and change the raises of it that have not ended."""
    hrqs = resources.QUOTAS[names.HRQS]
    for _ in range(_TRIES):
        found = (kubectl.get(hrqs.path(namespace)) or {}).get("items") or []
        if not found:
            UserView(kubectl).look_up(namespace)  # This fails if the namespace does not exist.
        quota = choose(found)
        live = _live_raises(quota)
        raises = change(live)
        version = {"resourceVersion": quota["metadata"]["resourceVersion"]}
        patch = {"metadata": version, "spec": {"raises": raises or None}}
        reply = kubectl.send("PATCH", hrqs.path(namespace, quota["metadata"]["name"]), patch)
        if reply.code != 409:
            break
    if not reply.ok and reply.code != 403:
        raise SetupError(reply.message)
    return _Edit(quota, live, raises, reply)


def _raises_of(hrq: Json) -> list[Json]:
    return (hrq.get("spec") or {}).get("raises") or []


def _live_raises(hrq: Json) -> list[Json]:
    return [each for each in _raises_of(hrq) if (parse_time(each.get("until")) or 0) > time.time()]


def _free_end(raises: list[Json], unix_time: float) -> str:
    """The API server tells raises apart by their ends, so no two may have the same."""
    taken = {each["until"] for each in raises}
    while write_time(unix_time) in taken:
        unix_time += 1
    return write_time(unix_time)


def _choose(hrqs: list[Json], namespace: str, amounts: dict[str, str], name: str | None) -> Json:
    wanted = set(map(keys.canonical, amounts))
    fitting = {
        hrq["metadata"]["name"]: hrq
        for hrq in hrqs
        if name in (None, hrq["metadata"]["name"])
        and wanted <= set(map(keys.canonical, (hrq.get("spec") or {}).get("hard") or ()))
    }
    if len(fitting) == 1:
        return fitting.popitem()[1]
    limited = ", ".join(amounts)
    if fitting:
        raise SetupError(f"{' and '.join(fitting)} each limit {limited}; choose one with --quota")
    called = f" named {quoted(name)}" if name else ""
    raise SetupError(
        f'no HRQ{called} in "{namespace}" limits {limited}; describe shows where its limits are'
    )


def _choose_raised(hrqs: list[Json], namespace: str, name: str | None) -> Json:
    """With no raise to end, any HRQ will do, so that a second run succeeds too."""
    named = [hrq for hrq in hrqs if name in (None, hrq["metadata"]["name"])]
    if not named:
        called = f" named {quoted(name)}" if name else ""
        raise SetupError(f'there is no HRQ{called} in "{namespace}"')
    raised = list(filter(_live_raises, named))
    if len(raised) > 1:
        several = " and ".join(hrq["metadata"]["name"] for hrq in raised)
        raise SetupError(f"{several} each have raises; choose one with --quota")
    return (raised or named)[0]


def draw(screen: Screen, report: Json) -> None:
    quota = report["quota"]
    dropped = f"; dropped {report['dropped']} that had ended" if report["dropped"] else ""
    if not report["allowed"]:
        screen.lines([styled(report["refusal"], "red")])
    elif "ended" not in report:
        screen.lines(
            [f"{quota} raised by {listed(report['add'])} until {report['until']}{dropped}"]
        )
    elif not report["ended"]:
        screen.lines([f"{quota} has no raise to end{dropped}"])
    else:
        screen.lines(
            f"{quota} is no longer raised by {listed(each['add'])} until {each['until']}"
            for each in report["ended"]
        )
