"""What a pod costs, by the arithmetic of Kubernetes' own quota evaluator."""

from datetime import datetime
from functools import lru_cache

import msgspec

from quotatree.core import Json
from quotatree.core.costs import keys
from quotatree.core.costs.charge import Amounts, Charge, add, charge, raise_to
from quotatree.core.costs.quantity import ONE, parse
from quotatree.core.costs.scopes import PRIORITY_CLASS, Traits

_MUST_SPECIFY = [(side, name) for side in ("requests", "limits") for name in ("cpu", "memory")]
_REMEMBERED_PODS, _REMEMBERED_BYTES = 512, 4096  # Bounded, since tenants write these keys.


def pod_charge(pod: Json) -> Charge:
    """Replicas, and most versions of one pod, differ in no field that we decode: price one."""
    parts = pod.get("spec") or {}, pod.get("status") or {}
    text = msgspec.json.encode(parts)
    return _remembered(text) if len(text) <= _REMEMBERED_BYTES else _price(*parts)


@lru_cache(maxsize=_REMEMBERED_PODS)
def _remembered(text: bytes) -> Charge:
    return _price(*msgspec.json.decode(text))


def _price(spec: Json, status: Json) -> Charge:
    amounts = {"count/pods": ONE}
    if status.get("phase") not in ("Succeeded", "Failed"):
        amounts["pods"] = ONE
        for name, amount in pod_total(spec, status, "requests").items():
            if name in keys.COMPUTE or name.startswith("hugepages-") or keys.is_extended(name):
                amounts[f"requests.{name}"] = amount
        for name, amount in pod_total(spec, status, "limits").items():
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
    if _pod_level(spec, "requests") or _pod_level(spec, "limits"):
        return missing
    for container in containers(spec):
        resources = container.get("resources") or {}
        for side, name in _MUST_SPECIFY:
            if name not in (resources.get(side) or ()):
                missing.setdefault(f"{side}.{name}", []).append(container.get("name", ""))
    return missing


def containers(spec: Json) -> list[Json]:
    return [*(spec.get("containers") or ()), *(spec.get("initContainers") or ())]


def pod_total(spec: Json, status: Json, side: str) -> Amounts:
    """Sum a pod's `requests` or `limits` at its most demanding moment."""
    reported = {
        entry.get("name"): entry
        for field in ("containerStatuses", "initContainerStatuses")
        for entry in status.get(field) or ()
        if entry.get("resources") is not None
    }

    def running(container: Json) -> Amounts:
        entry = reported.get(container.get("name"))
        if entry is None:
            return _stated(container, side)
        amounts = {} if _resize_is_infeasible(status) else _stated(container, side)
        raise_to(amounts, _stated(entry, side))
        if side == "requests":
            raise_to(amounts, _amounts(entry.get("allocatedResources")))
        return amounts

    total: Amounts = {}
    starting: Amounts = {}
    for container in spec.get("initContainers") or ():
        if container.get("restartPolicy") == "Always":
            add(total, running(container))
        else:
            beside_sidecars = _stated(container, side)
            add(beside_sidecars, total)
            raise_to(starting, beside_sidecars)
    for container in spec.get("containers") or ():
        add(total, running(container))
    raise_to(total, starting)
    total.update(_pod_level(spec, side))
    for name, amount in _amounts(spec.get("overhead")).items():
        if side == "requests" or total.get(name):
            total[name] = total.get(name, 0) + amount
    return total


def _amounts(stated: Json | None) -> Amounts:
    return {name: parse(value) for name, value in stated.items()} if stated else {}


def _stated(holder: Json, side: str) -> Amounts:
    resources = holder.get("resources")
    return _amounts(resources.get(side)) if resources else {}


def _pod_level(spec: Json, side: str) -> Amounts:
    return {
        name: amount
        for name, amount in _stated(spec, side).items()
        if name in ("cpu", "memory") or name.startswith("hugepages-")
    }


def _resize_is_infeasible(status: Json) -> bool:
    for condition in status.get("conditions") or ():
        if condition.get("type") == "PodResizePending":
            return bool(condition.get("reason") == "Infeasible")
    return False


def _traits(spec: Json, status: Json) -> Traits:
    facts = [
        ("BestEffort" if _is_best_effort(spec, status) else "NotBestEffort", ""),
        ("NotTerminating" if spec.get("activeDeadlineSeconds") is None else "Terminating", ""),
    ]
    if priority := spec.get("priorityClassName"):
        facts.append((PRIORITY_CLASS, priority))
    if (affinity := spec.get("affinity")) and _crosses_namespaces(affinity):
        facts.append(("CrossNamespacePodAffinity", ""))
    return Traits(keys.PODS, frozenset(facts))


def _is_best_effort(spec: Json, status: Json) -> bool:
    if qos := status.get("qosClass"):
        return bool(qos == "BestEffort")
    holders = [spec] if spec.get("resources") is not None else containers(spec)
    return not any(_stated(h, side).get(name) for h in holders for side, name in _MUST_SPECIFY)


def _crosses_namespaces(affinity: Json) -> bool:
    terms: list[Json] = []
    for field in ("podAffinity", "podAntiAffinity"):
        rules = affinity.get(field) or {}
        terms += rules.get("requiredDuringSchedulingIgnoredDuringExecution") or ()
        for weighted in rules.get("preferredDuringSchedulingIgnoredDuringExecution") or ():
            terms.append(weighted.get("podAffinityTerm") or {})
    return any(t.get("namespaces") or t.get("namespaceSelector") is not None for t in terms)
