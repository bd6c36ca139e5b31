"""`check`: would these manifests fit, taken together?"""

from functools import partial

from quotatree.cli.plugin.demands import Manifest
from quotatree.cli.plugin.dry_runs import dry_run
from quotatree.cli.plugin.inventory import Inventory
from quotatree.cli.plugin.screen import Cell, Screen, remarks, styled
from quotatree.cli.plugin.sums import Sums
from quotatree.cli.plugin.view import View
from quotatree.cluster.errors import SetupError
from quotatree.cluster.kubectl import Kubectl, in_parallel
from quotatree.core import Json
from quotatree.core.ledger.placement import is_namespace_name
from quotatree.core.quotas.validation import quoted

_UNCOUNTED = ("daemonsets.apps", "cronjobs.batch", "replicationcontrollers")


def report(kubectl: Kubectl, objects: list[Json]) -> Json:
    """The sums decide if the user can see every quota. If not, the dry runs have a say too."""
    inventory = Inventory(kubectl)
    manifests = _distinct(inventory, objects)
    sums = Sums(View(kubectl), inventory, manifests)
    outcomes = in_parallel(partial(dry_run, kubectl), manifests)
    if invalid := [outcome.invalid for outcome in outcomes if outcome.invalid]:
        raise SetupError(invalid[0])
    refused = [refusal for outcome in outcomes for refusal in outcome.no_room]
    problems = sums.problems + refused if sums.hidden else sums.problems
    fits = not problems and not any(row["over"] and row["enforcing"] for row in sums.rows)
    notes = [f"the pods of {m} are not counted" for m in manifests if m.kind in _UNCOUNTED]
    notes += [note for outcome in outcomes for note in outcome.notes]
    if sums.hidden:
        if fits and (unanswered := [o.unanswered for o in outcomes if o.unanswered]):
            raise SetupError(f"{sums.hidden[0]}, and a dry run got no verdict: {unanswered[0]}")
        notes.append(
            f"{sums.hidden[0]}, so the objects were checked one by one with server dry runs; "
            "together they may not fit"
        )
    else:
        notes += [
            f"order matters, for alone this does not fit: {refusal}" for refusal in refused if fits
        ]
        namespaces = sorted({manifest.namespace for manifest in manifests if manifest.namespace})
        notes += [
            f'no quota applies in "{name}"' for name in namespaces if not sums.quotas_over(name)
        ]
    return {
        "fits": fits,
        "checked": "one by one" if sums.hidden else "together",
        "objects": len(manifests),
        "limits": sums.rows,
        "problems": problems,
        "notes": notes,
    }


def _distinct(inventory: Inventory, objects: list[Json]) -> list[Manifest]:
    """Of two manifests for one object, the later is what applying them leaves."""
    distinct: dict[object, Manifest] = {}
    for index, obj in enumerate(objects):
        manifest = Manifest(inventory.kind_of(obj), obj)
        if not (manifest.name or obj["metadata"].get("generateName")):
            raise SetupError(f"a {obj['kind']} has no metadata.name")
        if manifest.namespace and not is_namespace_name(manifest.namespace):
            raise SetupError(f"{manifest}: {quoted(manifest.namespace)} is not a namespace's name")
        distinct[manifest.kind, manifest.namespace, manifest.name or index] = manifest
    return list(distinct.values())


def draw(screen: Screen, report: Json) -> None:
    rows: list[list[Cell]] = [
        [
            *(
                row["quota"] + remarks(row),
                row["key"],
                row["used"],
                row["asked"],
                row["after"],
                row["hard"],
            ),
            styled("over", "red") if row["over"] else "",
        ]
        for row in report["limits"]
    ]
    if rows:
        screen.table(["QUOTA", "KEY", "USED", "ASKED", "AFTER", "LIMIT", ""], rows)
    outcome = styled("Fits", "green") if report["fits"] else styled("Does not fit", "red")
    outcome.append(f": {report['objects']} object(s), checked {report['checked']}.")
    screen.lines([*(styled(problem, "red") for problem in report["problems"]), outcome])
