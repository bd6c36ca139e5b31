"""`move`: gives a namespace another parent, and shows what that does to each quota."""

from contextlib import suppress

from quotatree.cli.plugin.appliers import applier_of
from quotatree.cli.plugin.inventory import Inventory, MissingRightError
from quotatree.cli.plugin.reported import Reported
from quotatree.cli.plugin.screen import Cell, Screen, without_repeats
from quotatree.cli.plugin.standing import refusal_of_parent
from quotatree.cli.plugin.text import styled
from quotatree.cli.plugin.units import Units, amounts_of
from quotatree.cli.plugin.view import UserView
from quotatree.cluster import resources
from quotatree.cluster.errors import SetupError
from quotatree.core import Json, names

_LEAVES_SHORT = " too little under "  # This marks the service's warning about a guarantee.


def report(view: UserView, name: str, parent: str | None, *, dry_run: bool) -> Json:
    notes = view.complete([name, *filter(None, [parent])])
    lineages = [*view.look_up(name), *(view.look_up(parent, must_exist=False) if parent else ())]
    if name not in view.namespaces:
        raise SetupError(f'you may not read namespace "{name}"')
    notes += view.blind_spots(dict.fromkeys(lineages))
    notes += view.ask_for_own_use(dict.fromkeys(lineages))
    changes = _changes(view, name, parent)
    left = view.ledger.tree.placed[name].parent
    if left != parent:
        raise SetupError(
            f'"{left}" would still be the parent, since HNC or Accurate says so. Move it with that '
            "tool, or if none runs, remove what it left: the labels that end in "
            f"{names.HNC_DEPTH_SUFFIX}, {names.HNC_SUBNAMESPACE_OF} or {names.ACCURATE_PARENT}"
        )
    if any(change["after"] is None for change in changes):
        notes.append("you may not list everything that moves, so some figures are unknown")
    if any(change["over"] for change in changes):
        notes.append(
            "an HRQ never blocks a move and removes nothing, but a key that is over cannot grow"
        )
    notes += _undoing(view, name, parent)
    patch = {"metadata": {"labels": {names.PARENT: parent}}}
    query = {"dryRun": "All"} if dry_run else {}
    reply = view.kubectl.send("PATCH", resources.NAMESPACES.path(name=name), patch, **query)
    short = [warning for warning in reply.warnings if _LEAVES_SHORT in warning]
    notes += [warning for warning in reply.warnings if warning not in short]
    return {
        "namespace": name,
        "parent": parent,
        "dryRun": dry_run,
        "allowed": reply.ok,
        "refusal": None if reply.ok else refusal_of_parent(view.kubectl, parent, reply),
        "guaranteesLeftShort": short,
        "changes": changes,
        "notes": notes if reply.ok else reply.warnings,  # The others are about its effects.
    }


def _undoing(view: UserView, name: str, parent: str | None) -> list[str]:
    """Say if a manifest names another parent. The view may lack the managers, so they are read."""
    stored = view.kubectl.send("GET", resources.NAMESPACES.path(name=name))
    if not stored.ok or (stored.body["metadata"].get("labels") or {}).get(names.PARENT) == parent:
        return []
    if applier := applier_of(stored.body, "metadata", "labels", names.PARENT):
        return [
            f"the manifest that {applier} applies has the label {names.PARENT}, so its next "
            "apply undoes this move; change the label in that manifest"
        ]
    return []


def _changes(view: UserView, name: str, parent: str | None) -> list[Json]:
    """Make the move in the view, and count what each quota loses or gains."""
    before = {key: set(budget.members) for key, budget in view.budgets().items()}
    reports = view.all_reports()
    metadata = view.namespaces[name]["metadata"]
    labels = {**(metadata.get("labels") or {}), names.PARENT: parent or ""}
    view.put_namespace({"metadata": metadata | {"labels": labels}})
    now = {key: budget.members for key, budget in view.budgets().items()}
    for key in now.keys() - before.keys():  # The new parent gives it this child cap.
        quota = view.ledger.child_caps.by_id[key].quota
        reports[key] = Reported(quota, dict.fromkeys(quota.keys, 0))
    inventory, changes = Inventory(view.kubectl, view.rules), []
    for key, reported in reports.items():
        quota, old, new = reported.quota, before.get(key, set()), now.get(key, set())
        if old == new:
            continue
        gained = lost = None
        with suppress(MissingRightError):
            gained, lost = inventory.usage(quota, new - old), inventory.usage(quota, old - new)
        for limit in quota.limits:
            after = used = reported.used.get(limit.key)
            if used is None or gained is None or lost is None:
                after = None
            else:
                after = max(0, used + gained.get(limit.key, 0) - lost.get(limit.key, 0))
            changes.append(
                reported.row(limit)
                | {
                    "effect": "joins" if name in new else "leaves",
                    "after": None if after is None else limit.show(after),
                    "over": after is not None and after > limit.hard,
                }
            )
    return changes


def draw(screen: Screen, report: Json) -> None:
    if not report["allowed"]:
        screen.lines([styled(report["refusal"], "red")])
        return
    if short := report["guaranteesLeftShort"]:
        screen.lines([*(styled(f"Warning: {warning}", "red") for warning in short), ""])
    units = Units(amounts_of(report["changes"]))
    rows: list[list[Cell]] = [
        [
            f"{row['effect']} {row['quota']}",
            row["key"],
            *(units.of(row, field) for field in ("used", "after", "hard")),
            styled("over" if row["over"] else "", "red"),
        ]
        for row in report["changes"]
    ]
    if rows:
        screen.table(["QUOTA", "KEY", "BEFORE", "AFTER", "LIMIT", ""], without_repeats(rows, 0))
    elif not short:
        screen.lines(["No quota is affected, as far as you can see."])
    where = f"under {report['parent']}" if report["parent"] else "out of its tree"
    dry_run = " (dry run)" if report["dryRun"] else ""
    screen.lines(["", f"namespace/{report['namespace']} moved {where}{dry_run}"])
