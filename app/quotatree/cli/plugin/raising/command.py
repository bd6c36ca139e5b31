"""Edits an HRQ's raises, and says what came of it."""

import argparse
import shlex
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from quotatree.cli.plugin.appliers import applier_of
from quotatree.cli.plugin.arguments import written
from quotatree.cli.plugin.kubectl import Kubectl
from quotatree.cli.plugin.raising import choice
from quotatree.cli.plugin.reply import BY_RBAC, Reply
from quotatree.cli.plugin.screen import Screen, listed
from quotatree.cli.plugin.text import styled
from quotatree.cluster import resources
from quotatree.cluster.errors import ApiError, SetupError
from quotatree.core import Json, names
from quotatree.core.costs import keys
from quotatree.core.costs.quantity import parse
from quotatree.core.quotas.raises import write_time
from quotatree.core.quotas.validation import problem_with_limit, quoted

_TRIES = 10  # The service writes the HRQ's status meanwhile, so a patch can meet a conflict.


def _amounts_in(pairs: list[str]) -> dict[str, str]:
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

    def summary(self, args: argparse.Namespace) -> Json:
        metadata = self.quota["metadata"]
        label = f"HRQ {metadata['namespace']}/{metadata['name']}"
        refusal = None if self.reply.ok else self.reply.message
        if refusal and BY_RBAC.search(refusal):
            whom = (metadata.get("annotations") or {}).get(names.CONTACT) or "a cluster admin"
            refusal = f"you may not change {label}; ask {whom} to run: {_command(args)}"
        return {
            "quota": label,
            "dropped": len(choice.raises_of(self.quota)) - len(self.live),
            "allowed": self.reply.ok,
            "refusal": refusal,
            "notes": self.reply.warnings,
        }


def run(kubectl: Kubectl, args: argparse.Namespace) -> Json:
    try:
        return _cancel(kubectl, args) if args.cancel else _add(kubectl, args)
    except ApiError as error:
        if error.code != 403:
            raise
        raise SetupError(
            f'you may not change the HRQs in "{args.name}"; ask a cluster admin, or the contact '
            f"that describe shows, to run: {_command(args)}"
        ) from error


def _command(args: argparse.Namespace) -> str:
    """Write the command for someone else, who has other flags for connecting and another clock."""
    flags = {
        "--for": args.duration and written(args.duration),
        "--until": args.until and write_time(args.until),
        "--reason": args.reason,
        "--quota": args.quota,
    }
    words = [word for flag, value in flags.items() if value for word in (flag, value)]
    if args.cancel:
        words.append("--cancel")
    return shlex.join(["kubectl", "quotatree", "raise", args.name, *args.amounts, *words])


def _add(kubectl: Kubectl, args: argparse.Namespace) -> Json:
    amounts = _amounts_in(args.amounts)
    if not amounts:
        raise SetupError("say what to add, such as cpu=4")

    def with_the_raise(live: list[Json]) -> list[Json]:
        end = args.until or time.time() + args.duration + 1
        new = {"add": amounts, "until": _free_end(live, end)}
        if args.reason:
            new["reason"] = args.reason
        return [*live, new]

    def choose(hrqs: list[Json]) -> Json:
        return choice.to_raise(kubectl, hrqs, args.name, amounts, args.quota)

    edit = _edit(kubectl, args.name, choose, with_the_raise)
    summary: Json = edit.summary(args) | edit.raises[-1] | {"limits": []}
    if not edit.reply.ok:
        return summary
    summary["limits"] = _limits(edit, amounts)
    caps = (edit.quota["spec"].get(names.EACH_CHILD) or {}).get("hard") or {}
    if capped := _on_keys(caps, amounts):
        summary["notes"].append(
            f"eachChild still caps each child at {listed(capped)}; {choice.PAST_A_CHILD_CAP}"
        )
    if applier := applier_of(edit.quota, "spec", "raises"):
        summary["notes"].append(
            f"the manifest that {applier} applies has spec.raises, so its next apply removes "
            "this raise; add the raise to that manifest"
        )
    return summary


def _on_keys(amounts: Json, spelled: Iterable[str]) -> Json:
    """Return the amounts of some keys, however each side spells them."""
    wanted = set(map(keys.canonical, spelled))
    return {key: amount for key, amount in amounts.items() if keys.canonical(key) in wanted}


def _limits(edit: _Edit, amounts: Json) -> list[Json]:
    """Return what each raised limit now comes to."""
    found = []
    for key, hard in _on_keys(edit.quota["spec"]["hard"], amounts).items():
        added = [
            {"add": str(amount), "until": each["until"]}
            for each in edit.raises
            for amount in _on_keys(each["add"], [key]).values()
        ]
        total = keys.render(key, parse(hard) + sum(parse(each["add"]) for each in added))
        found.append({"key": key, "hard": total, "withoutRaises": str(hard), "raises": added})
    return found


def _cancel(kubectl: Kubectl, args: argparse.Namespace) -> Json:
    if args.amounts:
        raise SetupError("--cancel ends all the raises of an HRQ, so it takes no KEY=AMOUNT")

    def choose(hrqs: list[Json]) -> Json:
        return choice.to_cancel(kubectl, hrqs, args.name, args.quota)

    edit = _edit(kubectl, args.name, choose, lambda _: [])
    summary: Json = edit.summary(args) | {"ended": edit.live if edit.reply.ok else []}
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
        quota = choose((kubectl.get(hrqs.path(namespace)) or {}).get("items") or [])
        live = choice.live_raises(quota)
        raises = change(live)
        version = {"resourceVersion": quota["metadata"]["resourceVersion"]}
        patch = {"metadata": version, "spec": {"raises": raises or None}}
        reply = kubectl.send("PATCH", hrqs.path(namespace, quota["metadata"]["name"]), patch)
        if reply.code != 409:
            break
    if not reply.ok and reply.code != 403:
        raise SetupError(reply.message)
    return _Edit(quota, live, raises, reply)


def _free_end(raises: list[Json], unix_time: float) -> str:
    """The API server tells raises apart by their ends, so no two may have the same."""
    taken = {each["until"] for each in raises}
    while write_time(unix_time) in taken:
        unix_time += 1
    return write_time(unix_time)


def _sum_of(limit: Json) -> str:
    parts = (f" + {each['add']} until {each['until']}" for each in limit["raises"])
    return f"{limit['key']} is now {limit['hard']}: {limit['withoutRaises']}{''.join(parts)}"


def draw(screen: Screen, report: Json) -> None:
    quota = report["quota"]
    dropped = f"; dropped {report['dropped']} that had ended" if report["dropped"] else ""
    if not report["allowed"]:
        screen.lines([styled(report["refusal"], "red")])
    elif "ended" not in report:
        screen.lines(
            [f"{quota} raised by {listed(report['add'])} until {report['until']}{dropped}"]
        )
        screen.lines(map(_sum_of, report["limits"]))
    elif not report["ended"]:
        screen.lines([f"{quota} has no raise to end{dropped}"])
    else:
        screen.lines(
            f"{quota} is no longer raised by {listed(each['add'])} until {each['until']}"
            for each in report["ended"]
        )
