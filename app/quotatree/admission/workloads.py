"""`/validate/workloads`: warns when a workload's pods will not fit. It never refuses."""

import asyncio
from contextlib import aclosing
from dataclasses import replace

from quotatree.admission.context import Context
from quotatree.admission.review import MalformedError, Request, reading
from quotatree.cluster import listing, resources, surroundings
from quotatree.cluster.client import Client
from quotatree.cluster.shapes import COUNTED, MANIFEST, POD
from quotatree.core import Json
from quotatree.core.costs.charge import Amounts, Charge, add
from quotatree.core.costs.rules import Rules
from quotatree.core.forecasts import workloads
from quotatree.core.forecasts.children import Existing, rollout_of
from quotatree.core.forecasts.defaults import Surroundings
from quotatree.core.forecasts.hints import contacts, ways_out_of_pools
from quotatree.core.forecasts.rollouts import forecast
from quotatree.core.ledger.room import QuotaRoom
from quotatree.engine.runtime.questions import ALLOWED, Answer, Lookup
from quotatree.engine.view import View

AT_ONCE = 3  # Each keeps up to two pages of pods in memory.
_SECONDS = 2.5  # The API server waits 3, and then goes on without a warning.


class Forecasts:
    def __init__(self, client: Client) -> None:
        """`client` is for forecasts alone, so that their reads never delay a verdict's."""
        self._client = client
        self._turns = asyncio.Semaphore(AT_ONCE)

    async def review(self, context: Context, request: Request) -> Answer:
        if request.kind not in (*workloads.KINDS, workloads.AUTOSCALERS) or not request.namespace:
            raise MalformedError
        try:
            async with asyncio.timeout(_SECONDS):
                await context.ask(Lookup(request.caller, [request.namespace]))
                view = context.view
                over = view.ledger.budgets_over(request.namespace)
                limited = {kind for budget in over for kind in budget.quota.kinds}
                if any(map(view.can_count, limited & workloads.POD_KINDS)):
                    async with self._turns:
                        return Answer(await self._forecast(context, request))
        except TimeoutError:
            pass
        return ALLOWED

    async def _forecast(self, context: Context, request: Request) -> list[str]:
        namespace = request.namespace
        with reading():
            kind, workload, old = await self._subject(request)
            if workload is None:
                return []
            template = workloads.template_of(kind, workload)["spec"]
            around = await self._surroundings(context, namespace, workload, template)
            existing = await self._existing(kind, namespace, workload, old, around.rules)
            wanted, most = workloads.wanted_pods(kind, workload), None
            if kind == workloads.DAEMON_SETS:
                (wanted,) = await surroundings.count_nodes(self._client, [template])
            elif kind in workloads.SCALABLE:
                scalers = [request.new(MANIFEST)] if request.kind == workloads.AUTOSCALERS else []
                scalers += await surroundings.every(self._client, resources.AUTOSCALERS, namespace)
                least, most = workloads.autoscaled(kind, workload, scalers) or (wanted, None)
                wanted = max(wanted, least)
            rollout = rollout_of(kind, workload, wanted, existing, around)
            rooms = _rooms(context.view, namespace, old["metadata"]["uid"] if old else "")
            warnings = forecast(rollout, rooms) + ways_out_of_pools(rollout, rooms)
            if most and most > wanted and not warnings:
                rollout = replace(rollout_of(kind, workload, most, existing, around), rolling=None)
                warnings = [f"at its autoscaler's maximum, {w}" for w in forecast(rollout, rooms)]
            if warnings:
                warnings += contacts(rollout, rooms)
            name = workload["metadata"].get("name", "")
        # kubectl drops a warning whose text it has printed before.
        return [f"{workloads.KINDS[kind]} {namespace}/{name}: {text}" for text in warnings]

    async def _subject(self, request: Request) -> tuple[str, Json | None, Json | None]:
        """Return the workload's kind, and the workload as it will be and as it is."""
        kind, new = request.kind, request.new(MANIFEST)
        if kind != workloads.AUTOSCALERS and request.sub_resource != "scale":
            return kind, new, request.old(MANIFEST) if request.operation == "UPDATE" else None
        name, change = new["metadata"]["name"], {}
        if kind == workloads.AUTOSCALERS:
            target = new["spec"]["scaleTargetRef"]
            kinds = (each for each, named in workloads.SCALABLE.items() if named == target["kind"])
            kind, name = next(kinds, ""), target["name"]
        else:
            change = {"replicas": (new.get("spec") or {}).get("replicas", 0)}
        path = resource_of(kind).path(request.namespace)
        old = await listing.read_one(self._client, path, MANIFEST, name) if kind else None
        return kind, old and old | {"spec": old["spec"] | change}, old

    async def _surroundings(
        self, context: Context, namespace: str, workload: Json, template: Json
    ) -> Surroundings:
        """Read only what can matter to this workload, under these quotas."""
        client, view = self._client, context.view
        volumes = template.get("volumes") or ()
        claims = workload["spec"].get("volumeClaimTemplates") or any(
            "ephemeral" in v for v in volumes
        )
        scoped = any(room.quota.scope for room in _rooms(view, namespace))
        served = context.discovery.countable.get(surroundings.CLAIM_TEMPLATES)
        devices = []
        if served and template.get("resourceClaims"):
            devices = await surroundings.every(client, served, namespace)
        runtime = template.get("runtimeClassName")
        return Surroundings(
            await surroundings.every(client, resources.LIMIT_RANGES, namespace),
            await surroundings.default_storage_class(client) if claims else None,
            await surroundings.default_priority_class(client) if scoped else None,
            await surroundings.runtime_classes(client, [runtime] if runtime else []),
            {each["metadata"]["name"]: each for each in devices},
            view.rules,
        )

    async def _existing(
        self, kind: str, namespace: str, workload: Json, old: Json | None, rules: Rules
    ) -> Existing:
        running: list[Charge] = []
        claims = []
        if old:
            path = resources.PODS.path(namespace)
            query = {"labelSelector": workloads.pod_selector(old, kind)}
            async with aclosing(listing.each(self._client, path, POD, query)) as own:
                async for pod in own:
                    if workloads.is_pod_of(kind, old, pod):
                        running += workloads.live_charges([pod], rules)
        if workload["spec"].get("volumeClaimTemplates"):
            path = resources.VOLUME_CLAIMS.path(namespace)
            async with aclosing(listing.each(self._client, path, COUNTED)) as found:
                claims = [claim["metadata"]["name"] async for claim in found]
        templates = [workloads.template_of(kind, each) for each in (workload, old or workload)]
        return Existing(old, templates[0] != templates[1], running, claims)


def resource_of(kind: str) -> resources.Resource:
    """Every kind of workload is served at v1 of its group."""
    plural, _, group = kind.partition(".")
    return resources.Resource(f"{group}/v1".lstrip("/"), plural)


def _rooms(view: View, namespace: str, workload: str = "") -> list[QuotaRoom]:
    """The room that is kept for the workload with this uid is open to it."""
    # Holds are left out, since they only delay a pod.
    rooms = list(view.ledger.rooms_over(namespace, workload=workload).values())
    vacancies = view.ledger.account(namespace).vacancies
    jobs = [each for uid, each in vacancies.items() if each.is_for_a_job and uid != workload]
    for native in view.natives_in(namespace):
        if not native.derived:
            quota, vacant = native.enforced, Amounts()
            for job in jobs:
                add(vacant, job.amounts(quota))
            used = {limit.key: native.used.get(limit.written, 0) for limit in quota.limits}
            rooms.append(QuotaRoom(quota, used, vacant=vacant))
    return rooms
