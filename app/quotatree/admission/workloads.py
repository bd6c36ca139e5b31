"""`/validate/workloads`: warns when a workload's pods will not fit. It never refuses."""

import asyncio
from contextlib import aclosing

from quotatree.admission.context import Context
from quotatree.admission.review import MalformedError, Request, reading
from quotatree.cluster import listing, resources
from quotatree.cluster.client import Client
from quotatree.cluster.shapes import COUNTED, MANIFEST, POD
from quotatree.core import Json
from quotatree.core.costs import keys
from quotatree.core.costs.charge import Charge
from quotatree.core.costs.pricing import charge_of
from quotatree.core.costs.rules import Rules
from quotatree.core.forecasts import workloads
from quotatree.core.forecasts.rollouts import Rollout, Room, forecast
from quotatree.core.ledger.guarantees import kept_from
from quotatree.engine.questions import ALLOWED, Answer, Lookup
from quotatree.engine.state import State

AT_ONCE = 3  # Each keeps up to two pages of pods in memory.
_SECONDS = 2.5  # The API server waits 3, and then goes on without a warning.


class Forecasts:
    def __init__(self, client: Client) -> None:
        """`client` is for forecasts alone, so that their reads never delay a verdict's."""
        self._client = client
        self._turns = asyncio.Semaphore(AT_ONCE)

    async def review(self, context: Context, request: Request) -> Answer:
        if request.kind not in workloads.KINDS or not request.namespace:
            raise MalformedError
        try:
            async with asyncio.timeout(_SECONDS):
                await context.ask(Lookup(request.caller, request.namespace))
                state = context.state
                over = state.ledger.budgets_over(request.namespace)
                limited = {kind for budget in over for kind in budget.quota.kinds}
                if any(map(state.can_count, limited & {keys.PODS, keys.VOLUME_CLAIMS})):
                    async with self._turns:
                        return Answer(await self._forecast(state, request))
        except TimeoutError:
            pass
        return ALLOWED

    async def _forecast(self, state: State, request: Request) -> list[str]:
        kind, namespace = request.kind, request.namespace
        with reading():
            workload = request.new(MANIFEST)
            old = request.old(MANIFEST) if request.operation == "UPDATE" else None
            if request.sub_resource == "scale":
                replicas = (workload.get("spec") or {}).get("replicas", 0)
                path = resources.Resource("apps/v1", request.resource.resource).path(namespace)
                name = workload["metadata"]["name"]
                if (old := await listing.read_one(self._client, path, MANIFEST, name)) is None:
                    return []
                workload = old | {"spec": old["spec"] | {"replicas": replicas}}
            rollout = await _rollout(self._client, kind, namespace, workload, old, state.rules)
        return forecast(rollout, _rooms(state, namespace))


async def _rollout(
    client: Client, kind: str, namespace: str, workload: Json, old: Json | None, rules: Rules
) -> Rollout:
    spec, wanted = workload["spec"], workloads.wanted_pods(kind, workload)
    limit_ranges = await listing.list_all(client, resources.LIMIT_RANGES.path(namespace), MANIFEST)
    running: list[Charge] = []
    claims, missing = [], []
    if old:
        query = {"labelSelector": workloads.pod_selector(workload)}
        async with aclosing(
            listing.each(client, resources.PODS.path(namespace), POD, query)
        ) as own:
            async for pod in own:
                running += workloads.live_charges([pod], rules)
    if spec.get("volumeClaimTemplates"):
        path = resources.VOLUME_CLAIMS.path(namespace)
        async with aclosing(listing.each(client, path, COUNTED)) as found:
            existing = [claim["metadata"]["name"] async for claim in found]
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
        rules=rules,
    )


def _rooms(state: State, namespace: str) -> list[Room]:
    over = state.ledger.budgets_over(namespace)
    kept = kept_from(over)
    rooms = [
        Room(b.quota, {key: b.total(key) for key in b.quota.keys}, kept.get(b, {})) for b in over
    ]
    for native in state.natives.of(namespace):
        if not native.derived:
            limits = native.enforced.limits
            rooms.append(
                Room(native.enforced, {x.key: native.used.get(x.written, 0) for x in limits})
            )
    return rooms
