"""What a pod costs, by the arithmetic of Kubernetes' own quota evaluator."""

from collections import OrderedDict
from datetime import datetime

import msgspec

from quotatree.core import Json
from quotatree.core.costs import keys, pools
from quotatree.core.costs.charge import Charge, charge
from quotatree.core.costs.pod_totals import obtainable_spec, pod_level, pod_total, stated
from quotatree.core.costs.quantity import ONE, parse
from quotatree.core.costs.rules import DEFAULT_RULES, IMPLICIT_PREFIX, Rules
from quotatree.core.costs.scopes import PRIORITY_CLASS, Traits

_SIDES, _MUST_SPECIFY = ("requests", "limits"), ("cpu", "memory")
_REMEMBERED_PODS, _REMEMBERED_BYTES = 512, 4096  # Bounded, since tenants write these keys.
_remembered: OrderedDict[bytes, Charge] = OrderedDict()


def pod_charge(pod: Json, rules: Rules = DEFAULT_RULES) -> Charge:
    """Replicas, and most versions of one pod, differ in no field that we decode: price one."""
    spec, status = obtainable_spec(pod), pod.get("status") or {}
    # No pod's charge depends on the DeviceClasses, which are the rest of the rules.
    text = msgspec.json.encode((spec, status, rules.minor))
    if cost := _remembered.get(text):
        _remembered.move_to_end(text)
        return cost
    cost = _price(spec, status, rules)
    if len(text) <= _REMEMBERED_BYTES:
        _remembered[text] = cost
        if len(_remembered) > _REMEMBERED_PODS:
            _remembered.popitem(last=False)
    return cost


def _price(spec: Json, status: Json, rules: Rules) -> Charge:
    amounts = {"count/pods": ONE}
    if status.get("phase") not in ("Succeeded", "Failed"):
        amounts["pods"] = ONE
        prefixes = ("hugepages-", IMPLICIT_PREFIX) if rules.pods_name_classes else ("hugepages-",)
        for name, amount in pod_total(spec, status, "requests", rules).items():
            if name in keys.COMPUTE or keys.is_extended(name) or name.startswith(prefixes):
                amounts[f"requests.{name}"] = amount
        for name, amount in pod_total(spec, status, "limits", rules).items():
            if name in keys.COMPUTE:
                amounts[f"limits.{name}"] = amount
    return charge(amounts, _traits(spec, status))


def ended(running: Charge) -> Charge:
    """Return what a pod costs once it no longer runs: it is still an object."""
    return charge({"count/pods": ONE}, running.traits)


def ends_at(pod: Json) -> float | None:
    """Return the Unix time after which a pod that is being deleted counts as ended."""
    metadata = pod["metadata"]
    deleted, grace = metadata.get("deletionTimestamp"), metadata.get("deletionGracePeriodSeconds")
    if not deleted or grace is None:
        return None
    return datetime.fromisoformat(deleted).timestamp() + int(grace)


def unspecified(pod: Json) -> dict[str, list[str]]:
    """Name the containers that leave out each cpu or memory key, which a quota on it forbids."""
    spec = pod.get("spec") or {}
    missing: dict[str, list[str]] = {}
    if spec.get("resources") and (pod_level(spec, "requests") or pod_level(spec, "limits")):
        return missing
    for container in containers(spec):
        for side in _SIDES:
            amounts = stated(container, side)
            for name in _MUST_SPECIFY:
                if name not in amounts:
                    missing.setdefault(f"{side}.{name}", []).append(container.get("name", ""))
    return missing


def containers(spec: Json) -> list[Json]:
    return [*(spec.get("containers") or ()), *(spec.get("initContainers") or ())]


def _traits(spec: Json, status: Json) -> Traits:
    facts = [
        ("BestEffort" if _is_best_effort(spec, status) else "NotBestEffort", ""),
        ("NotTerminating" if spec.get("activeDeadlineSeconds") is None else "Terminating", ""),
    ]
    if priority := spec.get("priorityClassName"):
        facts.append((PRIORITY_CLASS, priority))
    if (affinity := spec.get("affinity")) and _crosses_namespaces(affinity):
        facts.append(("CrossNamespacePodAffinity", ""))
    if (affinity or spec.get("nodeSelector")) and (wishes := pools.wishes(spec)):
        facts.append((pools.NODES, wishes))
    return Traits(keys.PODS, frozenset(facts))


def _is_best_effort(spec: Json, status: Json) -> bool:
    if qos := status.get("qosClass"):
        return bool(qos == "BestEffort")
    holders = [spec] if spec.get("resources") is not None else containers(spec)
    amounts = (stated(holder, side) for holder in holders for side in _SIDES)
    return not any(parse(each.get(name)) for each in amounts if each for name in _MUST_SPECIFY)


def _crosses_namespaces(affinity: Json) -> bool:
    terms: list[Json] = []
    for field in ("podAffinity", "podAntiAffinity"):
        rules = affinity.get(field) or {}
        terms += rules.get("requiredDuringSchedulingIgnoredDuringExecution") or ()
        for weighted in rules.get("preferredDuringSchedulingIgnoredDuringExecution") or ():
            terms.append(weighted.get("podAffinityTerm") or {})
    return any(t.get("namespaces") or t.get("namespaceSelector") is not None for t in terms)
