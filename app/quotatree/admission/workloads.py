"""`/validate/workloads`: warns when a workload's pods will not fit. It never refuses."""

from quotatree.admission.context import Context
from quotatree.admission.review import ALLOWED, Answer, MalformedError, Request, reading
from quotatree.cluster import listing, resources
from quotatree.cluster.caches import Caches
from quotatree.cluster.client import Client
from quotatree.cluster.shapes import COUNTED, MANIFEST, POD
from quotatree.cluster.waiting import paced
from quotatree.core import Json
from quotatree.core.costs import keys
from quotatree.core.costs.pricing import charge_of
from quotatree.core.forecasts import workloads
from quotatree.core.forecasts.rollouts import Rollout, Room, forecast


async def review(context: Context, request: Request) -> Answer:
    caches, client = context.caches, context.client
    kind, namespace = request.kind, request.namespace
    with reading():
        workload = request.new(MANIFEST)
        old = request.old(MANIFEST) if request.operation == "UPDATE" else None
    if kind not in workloads.KINDS or not namespace:
        raise MalformedError
    await caches.know_namespace(namespace)
    limited = {k for budget in caches.ledger.budgets_over(namespace) for k in budget.quota.kinds}
    if not any(map(caches.can_count, limited & {keys.PODS, keys.VOLUME_CLAIMS})):
        return ALLOWED
    if request.sub_resource == "scale":
        replicas = (workload.get("spec") or {}).get("replicas", 0)
        path = resources.Resource("apps/v1", request.resource.resource).path(namespace)
        old = await listing.read_one(client, path, MANIFEST, workload["metadata"]["name"])
        if old is None:
            return ALLOWED
        workload = old | {"spec": old["spec"] | {"replicas": replicas}}
    with reading():
        rollout = await _rollout(client, kind, namespace, workload, old)
        return Answer(forecast(rollout, _rooms(caches, namespace)))


async def _rollout(
    client: Client, kind: str, namespace: str, workload: Json, old: Json | None
) -> Rollout:
    spec, wanted = workload["spec"], workloads.wanted_pods(kind, workload)
    limit_ranges = await listing.list_all(client, resources.LIMIT_RANGES.path(namespace), MANIFEST)
    running, claims, missing = [], [], []
    if old:
        query = {"labelSelector": workloads.pod_selector(workload)}
        found = await listing.list_all(client, resources.PODS.path(namespace), POD, query)
        running = [charge async for pod in paced(found) for charge in workloads.live_charges([pod])]
    if spec.get("volumeClaimTemplates"):
        found = await listing.list_all(client, resources.VOLUME_CLAIMS.path(namespace), COUNTED)
        existing = [claim["metadata"]["name"] for claim in found]
        missing = list(
            workloads.missing_claims(workload["metadata"]["name"], spec, wanted, existing)
        )
        default = workloads.default_class(
            await listing.list_all(client, resources.STORAGE_CLASSES.path(), MANIFEST)
        )
        claims = [
            charge_of(keys.VOLUME_CLAIMS, workloads.with_class(claim, default))
            for claim, n in missing
            if n
        ]
    rolls = kind in ("deployments.apps", "statefulsets.apps")
    return Rollout(
        workloads.defaulted_pod(spec["template"]["spec"], limit_ranges),
        wanted,
        running,
        replaces_pods=bool(rolls and old and old["spec"]["template"] != spec["template"]),
        rolling=workloads.rolling_update(kind, workload),
        claims=claims,
        pods_without_claims=max((count for _, count in missing), default=0),
    )


def _rooms(caches: Caches, namespace: str) -> list[Room]:
    rooms = [
        Room(budget.quota, {key: budget.total(key) for key in budget.quota.keys})
        for budget in caches.ledger.budgets_over(namespace)
    ]
    for native in caches.natives.of(namespace):
        if not native.derived:
            limits = native.enforced.limits
            rooms.append(
                Room(native.enforced, {x.key: native.used.get(x.written, 0) for x in limits})
            )
    return rooms
