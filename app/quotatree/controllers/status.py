"""Publishes each quota's totals in its status."""

import time
from collections.abc import Iterable
from heapq import nsmallest
from typing import NamedTuple

from quotatree.cluster import resources
from quotatree.cluster.client import Client
from quotatree.cluster.errors import ApiError
from quotatree.cluster.pacing import paced
from quotatree.cluster.shell import Shell
from quotatree.controllers.conditions import (
    Trouble,
    conditions_of,
    is_ready,
    is_switched_off,
    not_ready,
)
from quotatree.controllers.reconciler import Reconciler
from quotatree.core import Json, names
from quotatree.core.ledger.budget import Budget
from quotatree.core.quotas import advice
from quotatree.core.quotas.quota import InProject, Limit, QuotaId
from quotatree.core.verdicts import figures, promises, shortfalls
from quotatree.core.verdicts.native import unbounded_keys
from quotatree.engine.runtime.effects import QuotasChanged

_HEAVIEST = 10
_UNBOUNDED = 50
_SUMMARISED = 3
# Ranking looks at every member, at about 3 µs each. This keeps it under 1% of a core per quota.
_RANKING_SECONDS_PER_MEMBER = 0.001
# A status write costs the API server as much as a pod does. With these pauses before and after
# each, a short burst takes one write, and a status is still under a second old.
_GATHERING_SECONDS, _RESTING_SECONDS = 0.25, 0.5
PERIOD_SECONDS = _GATHERING_SECONDS + _RESTING_SECONDS


class Survey(NamedTuple):
    """What takes a look at every member to know."""

    heaviest: list[str]
    unbounded: list[Json]
    unbounded_count: int
    fresh_until: float


class Status(Reconciler[QuotaId, QuotasChanged]):
    spacing = _RESTING_SECONDS

    def __init__(self, client: Client, shell: Shell, project_label: str) -> None:
        super().__init__(shell, QuotasChanged)
        self._client, self._project_label = client, project_label
        self.surveys: dict[QuotaId, Survey] = {}
        self._told: dict[QuotaId, object] = {}  # What the guarantees below each last heard of it.
        self._mirror_troubles: dict[str, Trouble] = {}  # By namespace.
        # What we last sent and what was stored of it. Another tool's CRD may prune fields.
        self._written: dict[QuotaId, tuple[Json, Json | None]] = {}

    def everything(self) -> Iterable[QuotaId]:
        return [*self.ledger.budgets, *self.surveys]

    def changed_by(self, news: QuotasChanged) -> Iterable[QuotaId]:
        return [q for q in news.quotas if q.kind != names.EACH_CHILD or self._keeps_room(q)]

    def _keeps_room(self, cap: QuotaId) -> bool:
        """A child cap has no status, but those of the guarantees below it depend on it."""
        budget = self.ledger.budget(cap)
        return cap in self._told or bool(budget and budget.kept)

    def namespace_of(self, item: QuotaId) -> str:
        return item.namespace

    def gathering(self, item: QuotaId) -> float:
        """Someone may be waiting for a new or edited quota to be Ready, so that is not put off."""
        manifest = self.view.manifests.get(item)
        return _GATHERING_SECONDS if manifest and is_ready(manifest) else 0

    def circumstances(self) -> object:
        kinds = [(c.kind, c.usable, c.failure, c.served) for c in self.view.caches.values()]
        return kinds, self.coverage.registered, dict(self.view.ignored)

    async def reconcile(self, item: QuotaId) -> bool:
        budget = self.ledger.budget(item)
        if budget is None:
            self.surveys.pop(item, None)
            self._written.pop(item, None)
            self._tell_guarantees(item, None)
            return False
        self._tell_guarantees(item, self._bearing_on_guarantees(budget))
        if budget.quota.is_child_cap or not self._has_news(budget):
            return False
        survey = self.surveys.get(item)
        postponed = survey is not None and time.monotonic() < survey.fresh_until
        if survey and postponed:
            self.mark(item)
        else:
            survey = self.surveys[item] = await self._survey(budget)
        if self.ledger.budgets.get(item) is not budget or not self._has_news(budget):
            self.mark(item)
            return False
        try:
            return await self._write(item, self._status(budget, survey)) or postponed
        except ApiError as error:
            if _is_refusal(error):
                await self._write_without_totals(budget, survey, ("WriteFailed", str(error)))
            raise
        except Exception:
            trouble = "InternalError", "quotatree cannot work them out; its log says why"
            await self._write_without_totals(budget, survey, trouble)
            raise

    def note_mirror(self, namespace: str, trouble: Trouble) -> None:
        """Have a namespace's HRQs say what is wrong with their mirror, if anything is."""
        if self._mirror_troubles.pop(namespace, None) != trouble:
            for budget in self.ledger.hrqs_in([namespace]):
                self.mark(budget.quota.id)
        if trouble:
            self._mirror_troubles[namespace] = trouble

    async def _write_without_totals(self, budget: Budget, survey: Survey, why: Trouble) -> None:
        """Say why there are no totals, so that old ones do not pass for today's."""
        item = budget.quota.id
        current = self.ledger.budgets.get(item) is budget and self._has_news(budget)
        if current and item.kind != names.HNC_HRQS:  # HNC's CRD keeps no conditions.
            await self._write(item, self._conditions(budget, survey, why))

    async def _write(self, item: QuotaId, status: Json) -> bool:
        """Return False if this status is stored already."""
        manifest = self.view.manifests[item]
        stored = manifest.get("status")
        if stored == status or self._written.get(item) == (status, stored):
            return False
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

    def _bearing_on_guarantees(self, budget: Budget) -> object:
        """Return all of a quota that the conditions of the guarantees below it depend on."""
        if not budget.kept:
            return None
        quota, lacking = budget.quota, shortfalls.deficits(self.ledger, budget)
        return quota.keys, quota.enforcing, promises.overcommitments(budget), lacking

    def _tell_guarantees(self, item: QuotaId, bearing: object) -> None:
        if self._told.pop(item, None) != bearing:
            for budget in self.ledger.hrqs_in(self.ledger.tree.subtree(item.namespace)):
                if budget.quota.guarantees:
                    self.mark(budget.quota.id)
        if bearing:
            self._told[item] = bearing

    def _has_news(self, budget: Budget) -> bool:
        """False while a total is still loading or the first probe is out: never publish a guess."""
        if budget in self.ledger.linking:
            return False
        caches = (self.view.caches[kind] for kind in budget.quota.kinds)
        registered = self.coverage.registered
        probed = registered.kinds is not None or registered.problem is not None
        if budget.quota.id.kind == names.HNC_HRQS:  # With no Ready, `used` itself says so.
            trouble = not_ready(self.view, budget)
            if trouble and trouble[0] in ("Registering", "Labelling"):
                return False
        return probed and all(cache.usable or cache.failure for cache in caches)

    async def _survey(self, budget: Budget) -> Survey:
        quota, members = budget.quota, list(budget.members)
        shares, unbounded = [], []
        async for name in paced(members):
            used = self.ledger.account(name).used(quota)
            share = max((used.get(x.key, 0) / (x.hard or 1) for x in quota.limits), default=0)
            if share:
                shares.append((-share, name))
            if quota.is_project:
                allocations = (native.allocation for native in self.view.natives_in(name))
                if missing := unbounded_keys(quota, allocations, self.ledger.quotas_over(name)):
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

    def _conditions(self, budget: Budget, survey: Survey, no_totals: Trouble = None) -> Json:
        item = budget.quota.id
        failures = {"Mirrored": self._mirror_troubles.get(item.namespace), "TotalsShown": no_totals}
        return {
            "observedGeneration": self.view.manifests[item]["metadata"].get("generation", 0),
            "conditions": conditions_of(
                self.view,
                budget,
                survey.unbounded_count,
                self._shell.discovery.countable,
                failures,
            ),
        }

    def _state(self, budget: Budget, known: list[Limit]) -> str:
        if is_switched_off(self.view, budget):
            return "Off"
        states = [] if budget.quota.enforcing else ["WarnOnly"]
        if any(figures.is_over(self.ledger, budget, limit) for limit in known):
            states.append("OverLimit")
        return ",".join(states) or "Enforcing"

    def _status(self, budget: Budget, survey: Survey) -> Json:
        quota, counted = budget.quota, self.view.known_limits(budget, budget.quota.counted)
        known = (
            [limit for limit in counted if limit in quota.limits] if quota.guarantees else counted
        )

        def used(limit: Limit) -> int:
            return budget.used.get(limit.key, 0)

        status = figures.totals(budget, counted)
        if quota.id.kind == names.HNC_HRQS:
            if advice.uncountable(quota, self.view.caches):
                return {"hard": status["hard"]}  # It has no conditions, so `used` stands for Ready.
            columns: dict[str, list[str]] = {}  # Only the CRD of HNC's master keeps them.
            for x in known:
                column = "limitsSummary" if x.written.startswith("limits.") else "requestsSummary"
                columns.setdefault(column, []).append(figures.fraction(budget, x))
            return status | {column: ", ".join(parts) for column, parts in columns.items()}
        heaviest = []
        for name in survey.heaviest:
            amounts = self.ledger.account(name).used(quota)
            shown = {x.written: x.show(amounts[x.key]) for x in known if amounts.get(x.key)}
            if shown and name in budget.members:
                heaviest.append({"namespace": name, "used": shown})
        fullest = sorted(known, key=lambda limit: -used(limit) / (limit.hard or 1))
        summary = [
            figures.fraction(budget, limit) + _remarks(budget, limit)
            for limit in fullest[:_SUMMARISED]
        ]
        if len(fullest) > _SUMMARISED:
            summary.append(f"+{len(fullest) - _SUMMARISED} more")
        summary += [
            f"{x.written}: {x.brief(used(x))} ({x.brief(x.hard)} guaranteed)"
            for x in counted[len(known) :][:_SUMMARISED]
        ]
        if short := shortfalls.shortfalls(self.ledger, budget)[:_SUMMARISED]:
            lacking = (f"{x.guarantee.written}={x.guarantee.brief(x.amount)}" for x in short)
            summary.append(f"short: {' '.join(lacking)}")
        if quota.each_child:
            caps = (f"{x.written}={x.brief(x.hard)}" for x in quota.each_child[:_SUMMARISED])
            summary.append(f"each child: {' '.join(caps)}")
        status |= {
            **figures.sharing(self.ledger, budget, counted),
            "waiting": self.view.waiting_for(quota.id),
            "state": self._state(budget, known),
            "summary": ", ".join(summary),
            "namespaceCount": len(budget.members),
            **self._conditions(budget, survey),
        }
        if ignored := sorted(
            name
            for name, claim in self.view.ignored.items()
            if claim.parent in budget.members or InProject(claim.project or "") == quota.members
        ):
            status["excludedNamespaces"] = ignored
        if not quota.is_project:
            return status | {"heaviestNamespaces": heaviest}
        return status | {
            "project": quota.members.name,
            "projectLabel": self._project_label,
            "remaining": {x.written: x.show(max(0, x.hard - used(x))) for x in known},
            "largestAllocations": heaviest,
            "unboundedNamespaces": survey.unbounded,
            "unboundedCount": survey.unbounded_count,
        }


def _is_refusal(error: ApiError) -> bool:
    """Whether the same status would fail again. etcd's limit on size arrives as a 500."""
    too_large = "too large" in str(error) or "larger than max" in str(error)
    return too_large or error.code in (400, 403, 413, 422)


def _remarks(budget: Budget, limit: Limit) -> str:
    guaranteed = (budget.guarantees or {}).get(limit.key)
    amounts = {
        "guaranteed": guaranteed.amount if guaranteed else 0,
        "kept": budget.kept_of(limit.key).stored,
        "kept for workloads": budget.vacant.get(limit.key, 0),
        "raised": limit.raised,
        "surge": limit.surge if budget.used.get(limit.key, 0) > limit.hard else 0,
    }
    said = [f"{limit.brief(amount)} {word}" for word, amount in amounts.items() if amount]
    return f" ({', '.join(said)})" if said else ""
