"""`audit NAMESPACE`: what a subtree uses and needs, an HRQ for that, and whom its limits break."""

from collections.abc import Iterator
from functools import cache

from quotatree.cli.plugin.audit import existing, needs
from quotatree.cli.plugin.audit.peaks import Peaks
from quotatree.cli.plugin.audit.proposal import Proposal, propose
from quotatree.cli.plugin.inventory import Inventory
from quotatree.cli.plugin.keeping import Keeping
from quotatree.cli.plugin.screen import Screen, remarks, without_repeats
from quotatree.cli.plugin.units import Units
from quotatree.cli.plugin.view import UserView
from quotatree.core import Json, names
from quotatree.core.costs import keys
from quotatree.core.costs.charge import Amounts, add
from quotatree.core.costs.pricing import charge_of
from quotatree.core.forecasts import risks
from quotatree.core.forecasts.next_pods import Sender
from quotatree.core.inquiry import Inquiry
from quotatree.core.ledger.room import QuotaRoom
from quotatree.core.text import first_few

_KINDS = (keys.PODS, keys.VOLUME_CLAIMS, keys.SERVICES)
_ALWAYS = (keys.PODS, "requests.cpu", "requests.memory")
_IF_USED = ("requests.storage", "services.loadbalancers", "services.nodeports")
_NAMED = 5  # A note names this many workloads at most, and -o json has them all.
_PARTS = {
    "now": "in use now",
    needs.MISSING: "+ pods that are missing",
    needs.UPDATE: "+ updates under way",
    needs.CRON_JOB: "+ a run of each CronJob",
    needs.AUTOSCALER: "+ autoscalers' maxima",
    needs.DAEMON_UPDATE: "+ DaemonSets' updates",
}
_CAUSES = {
    needs.MISSING: "now",
    needs.UPDATE: "once updated",
    needs.CRON_JOB: "in a run",
    needs.AUTOSCALER: "at its maximum",
    needs.DAEMON_UPDATE: "in an update",
    needs.SURGE: "in an update",
}


def report(view: UserView, name: str, peaks: Peaks | None = None) -> Json:
    view.ask(Inquiry([name], descendants=True))
    view.require(name)
    view.ask(Inquiry([name], own_limits=True))
    inventory, members = Inventory(view.kubectl, view.rules), view.ledger.tree.subtree(name)
    inventory.read_ahead({*_KINDS, *needs.KINDS}, set(members))
    branches = _use_by_branch(view, inventory, name)
    total: Amounts = {}
    for amounts in branches.values():
        add(total, amounts)
    senders, found, silent, notes = needs.needs_in(view, inventory, members)
    highest = peaks.amounts if peaks else {}
    shown = _keys_to_limit([total, highest, *(need.amounts for need in found)])
    proposals = [propose(key, total.get(key, 0), found, highest.get(key)) for key in shown]

    def written(amounts: Amounts) -> Json:
        return {key: keys.render(key, amounts.get(key, 0)) for key in shown}

    if view.partial:
        notes.append(f'some namespaces under "{name}" are hidden from you, and left out')
    elif members == [name] and not (any(total.values()) or found or highest):
        notes.append(
            f'"{name}" has no children and runs nothing; give its children the label '
            f"{names.PARENT}={name}, and audit again"
        )
    notes += _of_the_silent(silent)
    if peaks:
        over = (each.quota for each in view.over(name) if not each.quota.is_project)
        notes += peaks.notes(name, shown, {limit.key for quota in over for limit in quota.limits})
    notes += existing.notes(view, name)
    return {
        "namespace": name,
        "used": written(total),
        "children": [{"namespace": top, "used": written(sums)} for top, sums in branches.items()],
        "needs": [need._asdict() | {"amounts": written(need.amounts)} for need in found],
        "figures": {each.key: _figures(each) for each in proposals},
        "hrq": _hrq(name, proposals),
        "limitsNow": existing.limits(view, name, shown),
        "withoutRequests": [each._asdict() for each in silent],
        "atRisk": _at_risk(view, senders),
        "notes": notes,
    }


def _of_the_silent(silent: list[needs.Silent]) -> Iterator[str]:
    """Yield a note for each set of keys that some workloads leave out."""
    lacking: dict[str, list[str]] = {}
    for each in silent:
        whose = f"{each.workload} in {each.namespace}"
        lacking.setdefault(" or ".join(each.keys), []).append(whose)
    for unstated, workloads in lacking.items():
        yield (
            f"a limit on {unstated} refuses every pod that does not state it, such as those of "
            f"{first_few(workloads, _NAMED)}; give them requests or a LimitRange with defaults, "
            "and audit again, since the figures leave out what is not requested"
        )


def _use_by_branch(view: UserView, inventory: Inventory, name: str) -> dict[str, Amounts]:
    """Return the use of the namespace itself, and of each child with its descendants."""
    tree = view.ledger.tree
    branch = {n: child for child in tree.children(name) for n in tree.subtree(child)} | {name: name}
    found: dict[str, Amounts] = {top: {} for top in (name, *sorted(tree.children(name)))}
    for kind in _KINDS:
        for obj in inventory.objects_in(kind, branch):
            charge = charge_of(kind, obj, view.rules)
            add(found[branch[obj["metadata"]["namespace"]]], charge.amounts)
    return found


def _keys_to_limit(amounts: list[Amounts]) -> list[str]:
    used = {key for each in amounts for key, amount in each.items() if amount}
    extended = sorted(key for key in used if key.startswith("requests.") and "/" in key)
    return [*_ALWAYS, *extended, *(key for key in _IF_USED if key in used)]


def _figures(proposal: Proposal) -> Json:
    amounts = proposal.parts | {
        "needed": sum(proposal.parts.values()),
        "peak": proposal.peak,
        "hard": proposal.hard,
        "surge": proposal.surge,
    }
    return {name: proposal.exact(amount) for name, amount in amounts.items()}


def _hrq(name: str, proposals: list[Proposal]) -> Json:
    spec = {"hard": {each.key: each.stated(each.hard) for each in proposals}}
    if surge := {each.key: each.stated(each.surge) for each in proposals if each.surge}:
        spec["surge"] = surge
    return {
        "apiVersion": names.API_VERSIONS[names.HRQS],
        "kind": names.KIND_NAMES[names.HRQS],
        "metadata": {"name": name, "namespace": name, "annotations": {names.ENFORCEMENT: "warn"}},
        "spec": spec,
    }


def _at_risk(view: UserView, senders: list[Sender]) -> list[Json]:
    """Return the workloads that would be held back, were every HRQ enforced."""
    reports = list(view.all_reports().values())
    keeping = Keeping(reports, view.ledger)

    @cache
    def rooms_over(name: str) -> list[QuotaRoom]:
        over = [each for each in view.over(name) if not each.quota.is_project]
        return keeping.rooms(over, reports) if over else []

    found = (risks.risk_of(sender, rooms_over(sender.namespace)) for sender in senders)
    return [risk._asdict() for risk in risks.one_for_each_workload(filter(None, found))]


def _steps(figures: Json) -> dict[str, Json]:
    """Return the rows of the sum, each by its label. Those that add nothing are left out."""

    def row(name: str) -> Json:
        return {key: each[name] for key, each in figures.items()}

    def is_empty(name: str) -> bool:
        return set(row(name).values()) <= {"0", None}

    steps = {
        label: row(name) for name, label in _PARTS.items() if name == "now" or not is_empty(name)
    }
    if len(steps) > 1:
        steps["= all at once"] = row("needed")
    basis = "that"
    if any(row("peak").values()):
        steps["peak in Prometheus"], basis = row("peak"), "the larger"
    steps[f"hard: {basis} + 25%, rounded up"] = row("hard")
    if not is_empty("surge"):
        steps["surge: all Deployments roll at once"] = row("surge")
    return steps


def draw(screen: Screen, report: Json) -> None:
    steps, shown = _steps(report["figures"]), list(report["figures"])
    amounts = [each["used"] for each in report["children"]]
    amounts += [each["amounts"] for each in report["needs"]]
    amounts += [each["hard"] for each in report["limitsNow"]]
    units = Units([*amounts, *steps.values()])

    def cells(amounts: Json) -> list[str]:
        return [units.show(key, amounts[key]) if amounts[key] else "?" for key in shown]

    if len(report["children"]) > 1:
        rows = [[each["namespace"], *cells(each["used"])] for each in report["children"]]
        rows[0][0] += " (itself)"
        screen.table(["NAMESPACE", *shown], rows)
        screen.lines([""])
    if report["needs"]:
        rows = [
            [each["namespace"], each["workload"], _CAUSES[each["cause"]], *cells(each["amounts"])]
            for each in report["needs"]
        ]
        screen.table(["NAMESPACE", "WORKLOAD", "NEEDS MORE", *shown], without_repeats(rows, 0, 1))
        screen.lines([""])
    screen.table(["PROPOSAL", *shown], [[label, *cells(each)] for label, each in steps.items()])
    if report["limitsNow"]:
        rows = [
            [
                each["quota"] + remarks(each),
                *(units.show(k, each["hard"][k]) if k in each["hard"] else "-" for k in shown),
            ]
            for each in report["limitsNow"]
        ]
        screen.lines([""])
        screen.table(["LIMITS NOW", *shown], rows)
    if report["atRisk"]:
        screen.lines(["", "The limits would hold these back:"])
        rows = [[each["namespace"], each["workload"], each["reason"]] for each in report["atRisk"]]
        screen.table(["NAMESPACE", "WORKLOAD", "WHY"], without_repeats(rows, 0))
