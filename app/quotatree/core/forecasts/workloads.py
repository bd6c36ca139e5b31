"""The pods that a Deployment, StatefulSet, ReplicaSet or Job is going to ask for."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from quotatree.core import Json
from quotatree.core.costs import keys, pods, quantity
from quotatree.core.costs.charge import Charge
from quotatree.core.costs.pod_totals import is_pod_level, pod_total, stated
from quotatree.core.costs.rules import DEFAULT_RULES, Rules

KINDS = ("deployments.apps", "statefulsets.apps", "replicasets.apps", "jobs.batch")

_CONTAINER_FIELDS = ("containers", "initContainers")
_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
# Every default goes into every container. Past this many in all, only the defaults for cpu, memory
# and ephemeral storage do, or a small LimitRange and a small template would make a huge pod.
_MOST_DEFAULTS = 10_000
_PERCENT_DIGITS = 18  # The API server accepts any number of digits. No rollout can use more.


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


def _count(written: int | None) -> int:
    return 1 if written is None else int(written)


def rolling_update(kind: str, workload: Json) -> tuple[int, int] | None:
    """Return a Deployment's maxSurge and maxUnavailable in pods, if it rolls its updates."""
    strategy = (workload.get("spec") or {}).get("strategy") or {}
    if kind != "deployments.apps" or strategy.get("type") == "Recreate":
        return None
    rolling = strategy.get("rollingUpdate") or {}

    def hundredths(field: str) -> int:
        value = rolling.get(field, "25%")
        if isinstance(value, str):
            percent = value.removesuffix("%").lstrip("0")[:_PERCENT_DIGITS]
            return int(percent or "0") * wanted_pods(kind, workload)
        return int(value) * 100

    return -(-hundredths("maxSurge") // 100), hundredths("maxUnavailable") // 100


def pod_selector(workload: Json) -> str:
    """Write the workload's `spec.selector` as a query."""
    selector = (workload.get("spec") or {}).get("selector") or {}
    terms = [f"{key}={value}" for key, value in (selector.get("matchLabels") or {}).items()]
    for term in selector.get("matchExpressions") or ():
        key, operator, values = term["key"], term["operator"], ",".join(term.get("values") or ())
        bare = {"Exists": key, "DoesNotExist": f"!{key}"}
        terms.append(bare.get(operator) or f"{key} {operator.lower()} ({values})")
    return ",".join(terms)


def live_charges(found: Iterable[Json], rules: Rules = DEFAULT_RULES) -> list[Charge]:
    """Return the charges of those pods that have not ended and are not being deleted."""
    charges = (pods.pod_charge(pod, rules) for pod in found if not pods.ends_at(pod))
    return [charge for charge in charges if "pods" in charge.amounts]


def defaulted_pod(spec: Json, limit_ranges: Iterable[Json]) -> Json:
    """Return a pod with this spec as quotas will see it, after the API server's defaults."""
    spec = dict(spec)
    requests, limits = _defaults(limit_ranges)
    if len(pods.containers(spec)) * (len(requests) + len(limits)) > _MOST_DEFAULTS:
        requests = {name: requests[name] for name in keys.COMPUTE if name in requests}
        limits = {name: limits[name] for name in keys.COMPUTE if name in limits}
    if pod_limits := stated(spec, "limits"):
        # The pod's own requests are filled in before any LimitRange applies.
        bare = {field: _defaulted(spec, field, {}, {}) for field in _CONTAINER_FIELDS}
        summed = pod_total(bare, {}, "requests")
        own = {name: quantity.render(summed[name]) for name in summed if is_pod_level(name)}
        spec["resources"] = {
            "limits": pod_limits,
            "requests": pod_limits | own | stated(spec, "requests"),
        }
    for field in _CONTAINER_FIELDS:
        spec[field] = _defaulted(spec, field, requests, limits)
    return {"metadata": {}, "spec": spec}


def _defaults(limit_ranges: Iterable[Json]) -> tuple[Json, Json]:
    """Return the default requests and limits of a container. The first LimitRange wins."""
    requests: Json = {}
    limits: Json = {}
    for limit_range in reversed(list(limit_ranges)):
        for item in reversed((limit_range.get("spec") or {}).get("limits") or ()):
            if item.get("type") == "Container":
                own = (item.get("max") or {}) | (item.get("default") or {})
                limits |= own
                requests |= (item.get("min") or {}) | own | (item.get("defaultRequest") or {})
    return requests, limits


def _defaulted(spec: Json, field: str, requests: Json, limits: Json) -> list[Json]:
    """Give containers their defaults. A stated limit is also the request, unless that is stated."""
    found = []
    for container in spec.get(field) or ():
        own = stated(container, "limits")
        if not (own or requests or limits):
            found.append(container)
            continue
        resources = {
            "limits": limits | own,
            "requests": {**requests, **own, **stated(container, "requests")},
        }
        found.append(container | {"resources": resources})
    return found


def missing_claims(
    name: str, spec: Json, wanted: int, existing: Collection[str]
) -> Iterator[tuple[Json, int]]:
    """Yield each claim template of a StatefulSet, with how many of its claims do not exist yet."""
    first = (spec.get("ordinals") or {}).get("start", 0)
    present: Counter[str] = Counter()
    for claim in existing:
        stem, _, ordinal = claim.rpartition("-")
        if ordinal.isdecimal() and first <= int(ordinal) < first + wanted:
            present[stem] += ordinal == str(int(ordinal))
    for template in spec.get("volumeClaimTemplates") or ():
        yield template, wanted - present[f"{template['metadata']['name']}-{name}"]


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
