"""`audit -A`: who is under no quota, and what has been handed out beside what the nodes hold."""

from collections.abc import Iterator

from quotatree.cli.plugin.inventory import Inventory, MissingRightError
from quotatree.cli.plugin.kubectl import in_parallel
from quotatree.cli.plugin.reported import Reported
from quotatree.cli.plugin.screen import Screen, without_repeats
from quotatree.cli.plugin.units import Units
from quotatree.cli.plugin.view import UserView
from quotatree.core import Json, names
from quotatree.core.costs import keys, quantity
from quotatree.core.costs.charge import Amounts, add
from quotatree.core.costs.pods import pod_charge
from quotatree.core.quotas.quota import Quota

_ALWAYS = ("requests.cpu", "requests.memory", keys.PODS)  # Use is ranked in this order.
_OF_A_ROOT = ("used", "hard", "guaranteed")


def report(view: UserView) -> Json:
    inventory = Inventory(view.kubectl, view.rules)
    view.read_all()
    for kind in (keys.NAMESPACES, names.HRQS, names.PROJECT_QUOTAS):
        if kind in view.unlisted:  # With any of these hidden, the answer would be wrong.
            raise MissingRightError("list", kind)
    in_parallel(inventory.objects, ("nodes", keys.RESOURCE_QUOTAS, keys.PODS))
    held = _held_by_nodes(inventory)
    shown = [*_ALWAYS, *sorted(key for key in held if "/" in key and held[key])]
    unlimited = _use_under_no_quota(view, inventory, shown)
    ranked = sorted(unlimited, key=lambda n: ([-unlimited[n].get(key, 0) for key in shown], n))
    roots = {key: list(_roots(view, key)) for key in shown}
    totals = {
        key: {
            "nodes": held.get(key, 0),
            "limits": sum(quantity.parse(root["hard"]) for root in roots[key]),
            "guaranteed": sum(quantity.parse(root["guaranteed"]) for root in roots[key]),
            "underNoQuota": sum(use.get(key, 0) for use in unlimited.values()),
        }
        for key in shown
    }
    notes = [
        f"the guarantees of {key} add up to more than the nodes hold"
        for key, each in totals.items()
        if each["guaranteed"] > each["nodes"]
    ]
    return {
        "underNoQuota": [
            {
                "namespace": name,
                "used": {key: keys.render(key, n) for key, n in unlimited[name].items()},
            }
            for name in ranked
        ],
        "roots": sorted(
            (r for found in roots.values() for r in found), key=lambda r: r["namespace"]
        ),
        "totals": {
            key: {name: keys.render(key, n) for name, n in each.items()}
            for key, each in totals.items()
        },
        "notes": notes if held else ["the cluster has no node that takes pods"],
    }


def _held_by_nodes(inventory: Inventory) -> Amounts:
    """Return what is allocatable on the nodes that are not cordoned, by the keys of quotas."""
    total: Amounts = {}
    for node in inventory.needed("nodes", ""):
        if not (node.get("spec") or {}).get("unschedulable"):
            for name, amount in ((node.get("status") or {}).get("allocatable") or {}).items():
                key = f"requests.{name}" if keys.is_extended(name) else keys.canonical(name)
                add(total, {key: quantity.parse(amount)})
    return total


def _use_under_no_quota(
    view: UserView, inventory: Inventory, shown: list[str]
) -> dict[str, Amounts]:
    """Return what namespaces use of the keys that nothing limits for all their pods.

    One whose CPU and memory are limited is left out, unless it uses a device that is not.
    """
    limited = _limited_keys(view, inventory)
    found = {name: {key: 0 for key in shown if key not in limited[name]} for name in limited}
    for pod in inventory.needed(keys.PODS, ""):
        if use := found.get(pod["metadata"]["namespace"]):
            amounts = pod_charge(pod, view.rules).amounts
            for key in use:
                use[key] += amounts.get(key, 0)
    return {
        name: use
        for name, use in found.items()
        if any(amount if "/" in key else key != keys.PODS for key, amount in use.items())
    }


def _binds_every_pod(quota: Quota) -> bool:
    """A ProjectQuota limits no pod, and an HRQ with scopes or a pool only some of them."""
    return not (quota.is_project or quota.is_scoped)


def _limited_keys(view: UserView, inventory: Inventory) -> dict[str, set[str]]:
    """A limit on limits is one on requests too."""
    found: dict[str, set[str]] = {name: set() for name in view.namespaces}
    for name, limited in found.items():
        for quota in (each.quota for each in view.over(name)):
            if _binds_every_pod(quota):
                limited.update(limit.key for limit in quota.limits)
    for native in inventory.needed(keys.RESOURCE_QUOTAS, ""):
        name, spec = native["metadata"]["namespace"], native.get("spec") or {}
        if name in found and not (spec.get("scopes") or spec.get("scopeSelector")):
            found[name].update(map(keys.canonical, spec.get("hard") or ()))
    return {
        name: limited | {key.replace("limits.", "requests.", 1) for key in limited}
        for name, limited in found.items()
    }


def _roots(view: UserView, key: str) -> Iterator[Json]:
    """Yield a row for each namespace with an HRQ on a key, unless an ancestor has one too."""
    homes: dict[str, list[Reported]] = {}
    for reported in view.reports.values():
        quota = reported.quota
        if key in quota.keys and _binds_every_pod(quota):
            homes.setdefault(quota.id.namespace, []).append(reported)
    for name, reports in homes.items():
        if homes.keys().isdisjoint(view.ledger.tree.lineage(name)[1:]):
            limits = [
                (not r.quota.enforcing, x.hard)
                for r in reports
                for x in r.quota.limits_on({key: None})
            ]
            only_warns, hard = min(limits) if limits else (False, None)
            amounts = reports[0].used.get(key), hard, _guaranteed(view, homes, name, key)
            written = (None if amount is None else keys.render(key, amount) for amount in amounts)
            row = dict(zip(_OF_A_ROOT, written, strict=True))
            yield {"namespace": name, "key": key, **row, "enforcing": not only_warns}


def _guaranteed(view: UserView, homes: dict[str, list[Reported]], top: str, key: str) -> int:
    """Return all that is guaranteed in a subtree. A child's part comes out of its parent's."""
    tree, found = view.ledger.tree, Amounts()
    for name in reversed(tree.subtree(top)):
        enforcing = (each.quota for each in homes.get(name, ()) if each.quota.enforcing)
        own = [x.hard for quota in enforcing for x in quota.guarantees if x.key == key]
        found[name] = max([*own, sum(found.get(child, 0) for child in tree.children(name))])
    return found[top]


def draw(screen: Screen, report: Json) -> None:
    totals, roots = report["totals"], report["roots"]
    busy = [each for each in report["underNoQuota"] if set(each["used"].values()) != {"0"}]
    units = Units(
        [
            *(each["used"] for each in busy),
            *({root["key"]: root[field]} for root in roots for field in _OF_A_ROOT),
            *({key: amount} for key, amounts in totals.items() for amount in amounts.values()),
        ]
    )

    def cell(used: Json, key: str) -> str:
        return units.show(key, used[key]) if key in used else "limited"

    if busy:
        screen.lines(['Under no quota ("limited" marks a key that a quota does limit):'])
        rows = [[each["namespace"], *(cell(each["used"], key) for key in totals)] for each in busy]
        screen.table(["NAMESPACE", *totals], rows)
    if idle := len(report["underNoQuota"]) - len(busy):
        screen.lines([f"{idle} namespace(s) under no quota use none of these; see -o json."])
    if roots:
        rows = [
            [
                root["namespace"],
                root["key"],
                units.of(root, "used"),
                units.of(root, "hard", "-"),
                units.of(root, "guaranteed"),
                "" if root["enforcing"] else "warn only",
            ]
            for root in roots
        ]
        screen.lines([""])
        screen.table(["ROOT", "KEY", "USED", "LIMIT", "GUARANTEED", ""], without_repeats(rows, 0))
    rows = [
        [key, *(_beside_nodes(units, key, each, name) for name in each)]
        for key, each in totals.items()
    ]
    screen.lines([""])
    screen.table(["KEY", "NODES HOLD", "ROOTS' LIMITS", "GUARANTEED", "USED UNDER NO QUOTA"], rows)


def _beside_nodes(units: Units, key: str, totals: Json, name: str) -> str:
    text, held = units.show(key, totals[name]), quantity.parse(totals["nodes"])
    if name == "nodes" or not held:
        return text
    return f"{text} ({quantity.parse(totals[name]) * 100 // held}%)"
