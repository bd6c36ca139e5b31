"""Adds to the review of an HRQ a warning of each workload that a switch to deny will break."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import aclosing, contextmanager

from msgspec.structs import replace

from quotatree.admission import quotas, workloads
from quotatree.admission.context import Context
from quotatree.admission.inquiries.access import Access
from quotatree.admission.review import Request, reading
from quotatree.cluster import listing, resources, surroundings
from quotatree.cluster.client import Client
from quotatree.cluster.errors import ApiError
from quotatree.cluster.pacing import paced
from quotatree.cluster.shapes import COUNTED, MALFORMED, MANIFEST, POD
from quotatree.core.costs import keys
from quotatree.core.forecasts import next_pods, risks
from quotatree.core.forecasts.defaults import Surroundings
from quotatree.core.forecasts.risks import Risk
from quotatree.core.ledger.room import QuotaRoom
from quotatree.core.ledger.view import LedgerView
from quotatree.core.quotas.quota import Quota
from quotatree.core.quotas.reading import read_quota
from quotatree.core.text import printable
from quotatree.engine.runtime.calls import Right
from quotatree.engine.runtime.questions import Answer
from quotatree.engine.view import View

# This counts from the start of the review: the API server waits 15, and a takeover may use most.
_SECONDS = 4.0
_MOST_NAMED = 5  # kubectl prints each warning on a line of its own.
_SHAPES = {keys.PODS: POD, keys.VOLUME_CLAIMS: COUNTED}
_HIDDEN = "some are hidden from you"


class Switches:
    def __init__(self, client: Client) -> None:
        """`client` is not that of the verdicts, so these reads never delay one."""
        self._client = client
        self._turn = asyncio.Lock()  # A search keeps a pod of each workload of one namespace.

    async def review(self, context: Context, request: Request) -> Answer:
        deadline = asyncio.get_running_loop().time() + _SECONDS
        answer = await quotas.review(context, request)
        if answer.status or request.operation != "UPDATE":
            return answer
        view = context.view
        with reading():
            before, quota = (
                read_quota(request.kind, manifest, context.project_label, view.rules)
                for manifest in (request.old(MANIFEST), request.new(MANIFEST))
            )
        if not next_pods.starts_refusing_pods(before, quota):
            return answer
        access = Access(self._client, view, request.caller)
        search = _Search(self._client, view, access, quota.at(time.time()))
        try:
            async with asyncio.timeout_at(deadline), self._turn:
                await search.run()
        except TimeoutError:
            search.gaps.add(f"that takes more than {_SECONDS:g}s")
        return replace(answer, warnings=[*search.warnings(), *answer.warnings])


class _HiddenError(Exception):
    """The caller may not list what we were about to read for them."""


class _Search:
    """It keeps what it has found, so that it can be stopped at any moment."""

    def __init__(self, client: Client, view: View, access: Access, quota: Quota) -> None:
        self._client, self._view, self._access, self._quota = client, view, access, quota
        self._found: list[Risk] = []
        self.gaps: set[str] = set()  # Why some workloads were not looked at.

    async def run(self) -> None:
        ledger = self._view.ledger
        rooms = await _rooms_by_namespace(ledger, self._quota)
        with self._noting_gaps():
            viewable = await self._access.viewable(rooms)
            if len(viewable) < len(rooms):
                self.gaps.add(_HIDDEN)
            for name in viewable:
                with self._noting_gaps():
                    await self._search(name, _with_kept_room(ledger, name, rooms[name]))

    def warnings(self) -> list[str]:
        found = risks.one_for_each_workload(self._found)
        said = [printable(str(risk)) for risk in found[:_MOST_NAMED]]
        see = f"see kubectl quotatree audit {self._quota.id.namespace}"
        if len(found) > _MOST_NAMED:
            said.append(f"{len(found) - _MOST_NAMED} more workload(s) will be held back; {see}")
        if self.gaps:
            why = ", and ".join(sorted(self.gaps))
            said.append(f"not every workload was checked against this HRQ, as {why}; {see}")
        return said

    @contextmanager
    def _noting_gaps(self) -> Iterator[None]:
        try:
            yield
        except _HiddenError:
            self.gaps.add(_HIDDEN)
        except (ApiError, *MALFORMED):
            self.gaps.add("quotatree could not read them all")

    async def _search(self, namespace: str, rooms: list[QuotaRoom]) -> None:
        """Nothing is read that the caller could not read, so no warning can give it away."""
        # Whoever may list a namespace's HRQs is told of its LimitRanges by any inquiry.
        limit_ranges = await surroundings.every(self._client, resources.LIMIT_RANGES, namespace)
        around = Surroundings(limit_ranges, rules=self._view.rules)
        census = next_pods.Census(lambda _: around)
        for kind in filter(census.needs, next_pods.KINDS):
            if not await self._access.has(Right("list", kind, namespace)):
                raise _HiddenError
            path, shape = workloads.resource_of(kind).path(namespace), _SHAPES.get(kind, MANIFEST)
            async with aclosing(listing.each(self._client, path, shape)) as stored:
                async for obj in stored:
                    if sender := census.take(kind, obj):
                        self._judge(sender, rooms)
        async for sender in paced(census.rest()):
            self._judge(sender, rooms)

    def _judge(self, sender: next_pods.Sender, rooms: list[QuotaRoom]) -> None:
        risk = risks.risk_of(sender, rooms)
        if risk and risk.cause != risks.ONE_MORE:
            self._found.append(risk)


async def _rooms_by_namespace(ledger: LedgerView, quota: Quota) -> dict[str, list[QuotaRoom]]:
    """Use is counted afresh, since the same edit may change what the HRQ counts."""
    home = quota.id.namespace
    whole = QuotaRoom(quota, ledger.count(quota, ledger.tree.subtree(home)))
    found = {home: [whole]}
    async for child in paced(list(ledger.tree.children(home))):
        members, rooms = ledger.tree.subtree(child), [whole]
        if quota.caps_child(child):
            cap = quota.for_child(child)
            rooms.append(QuotaRoom(cap, ledger.count(cap, members)))
        found |= dict.fromkeys(members, rooms)
    return found


def _with_kept_room(ledger: LedgerView, namespace: str, rooms: list[QuotaRoom]) -> list[QuotaRoom]:
    """Add what is kept for guarantees, which the ledger knows even while the HRQ only warns."""
    stored = {(r.quota.id, r.quota.selection): r for r in ledger.rooms_over(namespace).values()}
    pairs = ((room, stored.get((room.quota.id, room.quota.selection), room)) for room in rooms)
    return [room._replace(kept=before.kept, own=before.own) for room, before in pairs]
