"""Publishes each quota's totals in its status."""

import time
from collections.abc import Iterable
from heapq import nsmallest
from typing import NamedTuple

from quotatree.cluster import resources
from quotatree.cluster.caches import Caches
from quotatree.cluster.client import Client
from quotatree.cluster.coverage import Coverage
from quotatree.cluster.lease import Lease
from quotatree.cluster.waiting import paced
from quotatree.controllers.conditions import conditions_of, not_ready
from quotatree.controllers.reconciler import Reconciler
from quotatree.core import Json, names
from quotatree.core.ledger.account import Budget
from quotatree.core.quotas.quota import Limit, QuotaId
from quotatree.core.verdicts.native import unbounded_keys

_HEAVIEST = 10
_UNBOUNDED = 50
_SUMMARISED = 3
# Ranking looks at every member, at about 3 µs each. This keeps it under 1% of a core per quota.
_RANKING_SECONDS_PER_MEMBER = 0.001


class Survey(NamedTuple):
    """What takes a look at every member to know."""

    heaviest: list[str]
    unbounded: list[Json]
    unbounded_count: int
    fresh_until: float


class Status(Reconciler[QuotaId]):
    spacing = 0.5  # Keeps a status under a second old, at two writes a second at most.

    def __init__(
        self, client: Client, caches: Caches, lease: Lease, coverage: Coverage, project_label: str
    ) -> None:
        super().__init__(caches, lease, caches.ledger.changed)
        self._client, self._coverage, self._project_label = client, coverage, project_label
        self.surveys: dict[QuotaId, Survey] = {}
        # What we last sent and what was stored of it. Another tool's CRD may prune fields.
        self._written: dict[QuotaId, tuple[Json, Json | None]] = {}

    def everything(self) -> Iterable[QuotaId]:
        return [*self.caches.ledger.budgets, *self.surveys]

    def circumstances(self) -> object:
        kinds = [(k, i.usable, i.failure, i.resource) for k, i in self.caches.counting.items()]
        return (
            kinds,
            self._coverage.kinds,
            self._coverage.problem,
            self.caches.namespaces.ignored.copy(),
        )

    async def reconcile(self, item: QuotaId) -> bool:
        budget = self.caches.ledger.budgets.get(item)
        if budget is None:
            self.surveys.pop(item, None)
            self._written.pop(item, None)
            return False
        if not self._has_news(budget):
            return False
        survey = self.surveys.get(item)
        if survey and time.monotonic() < survey.fresh_until:
            self.changed.add(item)
        else:
            survey = self.surveys[item] = await self._survey(budget)
        if self.caches.ledger.budgets.get(item) is not budget or not self._has_news(budget):
            self.changed.add(item)
            return False
        manifest, status = self.caches.manifests[item], self._status(budget, survey)
        stored = manifest.get("status")
        if stored == status or self._written.get(item) == (status, stored):
            return item in self.changed
        # HNC's CRD has no status subresource.
        subresource = "" if item.kind == names.HNC_HRQS else "/status"
        answer = await self._client.patch(
            resources.QUOTAS[item.kind].path(item.namespace, item.name) + subresource,
            [
                {"op": "test", "path": "/metadata/uid", "value": manifest["metadata"]["uid"]},
                {"op": "add", "path": "/status", "value": status},
            ],
        )
        self._written[item] = (status, answer.get("status"))
        return True

    def _has_news(self, budget: Budget) -> bool:
        """False while a total is still loading or the first probe is out: never publish a guess."""
        informers = (self.caches.counting.get(kind) for kind in budget.quota.kinds)
        probed = self._coverage.kinds is not None or self._coverage.problem is not None
        if budget.quota.id.kind == names.HNC_HRQS:  # With no Ready, `used` itself says so.
            trouble = not_ready(self.caches, self._coverage, budget)
            if trouble and trouble[0] in ("Registering", "Labelling"):
                return False
        return probed and all(i is not None and (i.usable or i.failure) for i in informers)

    async def _survey(self, budget: Budget) -> Survey:
        quota, members = budget.quota, list(budget.members)
        shares, unbounded = [], []
        async for name in paced(members):
            used = self.caches.ledger.account(name).used(quota)
            share = max((used.get(x.key, 0) / (x.hard or 1) for x in quota.limits), default=0)
            if share:
                shares.append((-share, name))
            if quota.project is not None:
                allocations = (native.allocation for native in self.caches.natives.of(name))
                if missing := unbounded_keys(quota, allocations):
                    unbounded.append((name, missing))
        return Survey(
            [name for _, name in nsmallest(_HEAVIEST, shares)],
            [
                {"namespace": name, "keys": missing}
                for name, missing in nsmallest(_UNBOUNDED, unbounded)
            ],
            len(unbounded),
            time.monotonic() + len(members) * _RANKING_SECONDS_PER_MEMBER,
        )

    def _status(self, budget: Budget, survey: Survey) -> Json:
        quota, caches = budget.quota, self.caches
        # A key whose kind cannot be listed has no `used` at all, as in a ResourceQuota.
        known = [x for x in quota.limits if all(caches.counting[k].usable for k in x.kinds)]

        def used(limit: Limit) -> int:
            return budget.used.get(limit.key, 0)

        status: Json = {
            "hard": {limit.written: limit.show(limit.hard) for limit in quota.limits},
            "used": {limit.written: limit.show(used(limit)) for limit in known},
        }
        if quota.id.kind == names.HNC_HRQS:
            return status
        heaviest = []
        for name in survey.heaviest:
            amounts = caches.ledger.account(name).used(quota)
            shown = {x.written: x.show(amounts[x.key]) for x in known if amounts.get(x.key)}
            if shown and name in budget.members:
                heaviest.append({"namespace": name, "used": shown})
        fullest = sorted(known, key=lambda limit: -used(limit) / (limit.hard or 1))
        summary = [
            f"{x.written}: {x.show(used(x))}/{x.show(x.hard)}" for x in fullest[:_SUMMARISED]
        ]
        if len(fullest) > _SUMMARISED:
            summary.append(f"+{len(fullest) - _SUMMARISED} more")
        status |= {
            "summary": ", ".join(summary),
            "namespaceCount": len(budget.members),
            "observedGeneration": caches.manifests[quota.id]["metadata"].get("generation", 0),
            "conditions": conditions_of(caches, self._coverage, budget, survey.unbounded_count),
        }
        if ignored := sorted(
            name
            for name, claim in caches.namespaces.ignored.items()
            if claim.parent in budget.members or (claim.project and claim.project == quota.project)
        ):
            status["excludedNamespaces"] = ignored
        if quota.project is None:
            return status | {"heaviestNamespaces": heaviest}
        return status | {
            "project": quota.project,
            "projectLabel": self._project_label,
            "remaining": {x.written: x.show(max(0, x.hard - used(x))) for x in known},
            "largestAllocations": heaviest,
            "unboundedNamespaces": survey.unbounded,
            "unboundedCount": survey.unbounded_count,
        }
