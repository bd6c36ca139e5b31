"""`/validate/workloads`: warns when a workload's pods will not fit. It never refuses."""

from quotatree.admission.context import Context
from quotatree.admission.review import ALLOWED, Answer, MalformedError, Request, reading
from quotatree.cluster import listing, resources
from quotatree.cluster.caches import Caches
from quotatree.cluster.shapes import POD, WHOLE
from quotatree.cluster.waiting import paced
from quotatree.core import keys, workloads
from quotatree.core.forecast import Rollout, Room, forecast


async def review(context: Context, request: Request) -> Answer:
    caches, client, kind, namespace = (
        context.caches,
        context.client,
        request.kind,
        request.namespace,
    )
    with reading():
        workload = request.new(WHOLE)
        old = request.old(WHOLE) if request.operation == "UPDATE" else None
    if kind not in workloads.KINDS or not namespace:
        raise MalformedError
    await caches.know_namespace(namespace)
    limited = any(keys.PODS in budget.quota.kinds for budget in caches.ledger.reach(namespace))
    if not limited or not caches.can_count(keys.PODS):
        return ALLOWED
    if request.sub_resource == "scale":
        replicas = (workload.get("spec") or {}).get("replicas", 0)
        path = resources.Resource("apps/v1", request.resource.resource).path(namespace)
        old = await listing.read_one(client, path, WHOLE, workload["metadata"]["name"])
        if old is None:
            return ALLOWED
        workload = old | {"spec": old["spec"] | {"replicas": replicas}}
    with reading():
        selector = workloads.pod_selector(workload)
    limit_ranges = await listing.list_all(client, resources.LIMIT_RANGES.path(namespace), WHOLE)
    running = []
    if old:
        found = await listing.list_all(
            client, resources.PODS.path(namespace), POD, {"labelSelector": selector}
        )
        running = [charge async for pod in paced(found) for charge in workloads.live_charges([pod])]
    with reading():
        template = workload["spec"]["template"]
        rolls = kind in ("deployments.apps", "statefulsets.apps")
        rollout = Rollout(
            workloads.defaulted_pod(template["spec"], limit_ranges),
            workloads.wanted_pods(kind, workload),
            running,
            replaces_pods=bool(rolls and old and old["spec"]["template"] != template),
            rolling=workloads.rolling_update(kind, workload),
        )
        return Answer(forecast(rollout, _rooms(caches, namespace)))


def _rooms(caches: Caches, namespace: str) -> list[Room]:
    rooms = [
        Room(budget.quota, {key: budget.total(key) for key in budget.quota.keys})
        for budget in caches.ledger.reach(namespace)
    ]
    for native in caches.natives.of(namespace):
        if not native.derived:
            rooms.append(
                Room(native.enforced, caches.ledger.account(namespace).committed(native.enforced))
            )
    return rooms
