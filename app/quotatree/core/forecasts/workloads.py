"""The pods that a Deployment, StatefulSet, ReplicaSet or Job is going to ask for."""

import copy
import math
from collections.abc import Collection, Iterable, Iterator

from quotatree.core import Json
from quotatree.core.costs import pods, quantity
from quotatree.core.costs.charge import Charge

KINDS = ("deployments.apps", "statefulsets.apps", "replicasets.apps", "jobs.batch")

_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"


def wanted_pods(kind: str, workload: Json) -> int:
    """Return how many pods the workload runs at once."""
    spec, status = workload.get("spec") or {}, workload.get("status") or {}
    if kind != "jobs.batch":
        return _count(spec.get("replicas"))
    finished = any(
        condition.get("type") in ("Complete", "Failed") and condition.get("status") == "True"
        for condition in status.get("conditions") or ()
    )
    if finished or spec.get("suspend"):
        return 0
    parallel = _count(spec.get("parallelism"))
    if spec.get("completions") is None:
        return parallel
    return max(0, min(parallel, int(spec["completions"]) - int(status.get("succeeded", 0))))


def _count(stated: int | None) -> int:
    return 1 if stated is None else int(stated)


def rolling_update(kind: str, workload: Json) -> tuple[int, int] | None:
    """Return a Deployment's maxSurge and maxUnavailable in pods, if it rolls its updates."""
    strategy = (workload.get("spec") or {}).get("strategy") or {}
    if kind != "deployments.apps" or strategy.get("type") == "Recreate":
        return None
    stated = strategy.get("rollingUpdate") or {}

    def share(field: str) -> float:
        value = stated.get(field, "25%")
        if isinstance(value, str):
            return int(value.removesuffix("%")) * wanted_pods(kind, workload) / 100
        return int(value)

    return math.ceil(share("maxSurge")), math.floor(share("maxUnavailable"))


def pod_selector(workload: Json) -> str:
    """Write the workload's `spec.selector` as a query."""
    selector = (workload.get("spec") or {}).get("selector") or {}
    terms = [f"{key}={value}" for key, value in (selector.get("matchLabels") or {}).items()]
    for term in selector.get("matchExpressions") or ():
        key, operator, values = term["key"], term["operator"], ",".join(term.get("values") or ())
        bare = {"Exists": key, "DoesNotExist": f"!{key}"}
        terms.append(bare.get(operator) or f"{key} {operator.lower()} ({values})")
    return ",".join(terms)


def live_charges(found: Iterable[Json]) -> list[Charge]:
    """Return the charges of those pods that have not ended and are not being deleted."""
    charges = (pods.pod_charge(pod) for pod in found if not pods.ends_at(pod))
    return [charge for charge in charges if "pods" in charge.amounts]


def defaulted_pod(spec: Json, limit_ranges: Iterable[Json]) -> Json:
    """Return a pod with this spec as quotas will see it, after the API server's defaults."""
    spec = copy.deepcopy(spec)
    defaults: dict[str, Json] = {"requests": {}, "limits": {}}
    for limit_range in limit_ranges:
        for item in (limit_range.get("spec") or {}).get("limits") or ():
            if item.get("type") == "Container":
                limits = {**(item.get("max") or {}), **(item.get("default") or {})}
                requests = {
                    **(item.get("min") or {}),
                    **limits,
                    **(item.get("defaultRequest") or {}),
                }
                defaults["limits"] = limits | defaults["limits"]
                defaults["requests"] = requests | defaults["requests"]
    for container in pods.containers(spec):
        stated = container.get("resources") or {}
        limits = stated.get("limits") or {}
        container["resources"] = {
            "limits": limits,
            "requests": limits | (stated.get("requests") or {}),
        }
    if pod_limits := (spec.get("resources") or {}).get("limits"):
        summed = pods.pod_total({**spec, "resources": None, "overhead": None}, {}, "requests")
        requests = {name: quantity.render(amount) for name, amount in summed.items()}
        spec["resources"]["requests"] = (
            pod_limits | requests | (spec["resources"].get("requests") or {})
        )
    for container in pods.containers(spec):
        for side, fallback in defaults.items():
            container["resources"][side] = fallback | container["resources"][side]
    return {"metadata": {}, "spec": spec}


def missing_claims(
    name: str, spec: Json, wanted: int, existing: Collection[str]
) -> Iterator[tuple[Json, int]]:
    """Yield each claim template of a StatefulSet, with how many of its claims do not exist yet."""
    first = (spec.get("ordinals") or {}).get("start", 0)
    for template in spec.get("volumeClaimTemplates") or ():
        prefix = f"{template['metadata']['name']}-{name}-"
        ordinals = (claim.removeprefix(prefix) for claim in existing if claim.startswith(prefix))
        yield (
            template,
            wanted - sum(n.isdecimal() and first <= int(n) < first + wanted for n in ordinals),
        )


def default_class(storage_classes: Iterable[Json]) -> str | None:
    marked = [
        (metadata.get("creationTimestamp", ""), str(metadata["name"]))
        for metadata in (storage_class["metadata"] for storage_class in storage_classes)
        if (metadata.get("annotations") or {}).get(_DEFAULT_CLASS) == "true"
    ]
    return max(marked)[1] if marked else None


def with_class(claim: Json, storage_class: str | None) -> Json:
    """Return a claim with this storage class, unless it names one itself."""
    if claim["spec"].get("storageClassName") is not None:
        return claim
    return claim | {"spec": claim["spec"] | {"storageClassName": storage_class}}
