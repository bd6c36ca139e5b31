"""Writes Events, at a bounded rate. Those that are alike share one, whose count grows."""

import time
from collections import Counter, OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from quotatree.cluster import resources
from quotatree.cluster.client import Client
from quotatree.cluster.errors import ApiError
from quotatree.cluster.shell import Shell
from quotatree.controllers.reconciler import Reconciler
from quotatree.core import Json, names
from quotatree.core.costs.keys import LIMIT_RANGES
from quotatree.core.ledger.holds import Ref
from quotatree.core.quotas.quota import QuotaId
from quotatree.core.quotas.validation import quoted
from quotatree.engine.runtime.effects import Breached

_MAX_MESSAGE = 1024  # The API server's limit.
_LIFE_SECONDS = 3600.0  # The API server keeps an Event this long by default.
MOST_IN_A_NAMESPACE = 50  # Past this many Events, its further workloads and senders share one.

_API_VERSIONS = names.API_VERSIONS | {LIMIT_RANGES: "v1"}
_KIND_NAMES = names.KIND_NAMES | {LIMIT_RANGES: "LimitRange"}


class About(NamedTuple):
    """The object that an Event is on."""

    api_version: str
    kind: str
    name: str
    uid: str = ""


class Series(NamedTuple):
    """What the occurrences of one Event have in common."""

    namespace: str
    about: About
    reason: str
    topic: str = ""  # This keeps apart Events that have all the rest in common.
    type: str = "Warning"


@dataclass
class _Tally:
    message: str = ""
    last_at: float = 0
    unreported: int = 0
    reported: int = 0
    event: str | None = None


class Events(Reconciler[Series, Breached]):
    spacing = 5.0  # A controller that retries in a loop costs one write in this time.
    writes_a_second = 40

    def __init__(self, client: Client, shell: Shell) -> None:
        super().__init__(shell, Breached)
        self._client = client
        self._tallies: OrderedDict[Series, _Tally] = OrderedDict()  # The latest comes last.
        self._series_in: Counter[str] = Counter()  # By namespace.

    def warn(self, about: Ref, reason: str, message: str) -> None:
        """Record a warning on a quota or a LimitRange, unless that has gone."""
        if subject := self._subject(about):
            self._record(Series(about.namespace, subject, reason), message)

    def tell(self, about: Ref, reason: str, message: str) -> None:
        """Record a normal Event, which is joined with no other unless it says the same."""
        if subject := self._subject(about):
            self._record(Series(about.namespace, subject, reason, message, "Normal"), message)

    def changed_by(self, news: Breached) -> Iterable[Series]:
        self._record_refusal(news)
        return ()

    def _record_refusal(self, refusal: Breached) -> None:
        """It is told on the quota, and in the namespace whose request it was."""
        ref, quota = refusal.ref, refusal.quota
        reason = "Refused" if quota.enforcing else "WouldRefuse"
        what = f"{ref.kind} {quoted(ref.name)}"
        where = f' in namespace "{ref.namespace}"' if ref.namespace else ""
        if quota.is_child_cap:
            where += f' (eachChild, for "{quota.id.namespace}")'
        self.warn(Ref(*quota.origin), reason, _signed(f"{what}{where}: {refusal.summary}", refusal))
        if not ref.namespace:
            return
        shared = Series(ref.namespace, About("v1", "Namespace", ref.namespace), reason)
        if refusal.workload and refusal.workload.uid:
            series = shared._replace(about=About(*refusal.workload))
        else:
            series = shared._replace(topic=f"{ref.kind} sent by {refusal.user}")
        message = f"{what}: {quota.label}: {refusal.summary}"
        if series not in self._tallies and self._series_in[ref.namespace] >= MOST_IN_A_NAMESPACE:
            series, message = shared, f"(the last of several senders or workloads) {message}"
        self._record(series, _signed(message, refusal))

    def _record(self, series: Series, message: str) -> None:
        now = time.monotonic()
        while self._tallies and next(iter(self._tallies.values())).last_at < now - _LIFE_SECONDS:
            self._forget(next(iter(self._tallies)))
        if series not in self._tallies:
            self._tallies[series] = _Tally()
            self._series_in[series.namespace] += 1
        self._tallies.move_to_end(series)
        tally = self._tallies[series]
        tally.message, tally.last_at = message[:_MAX_MESSAGE], now
        tally.unreported += 1
        self.mark(series)

    def _forget(self, series: Series) -> None:
        del self._tallies[series]
        self._series_in[series.namespace] -= 1
        if not self._series_in[series.namespace]:
            del self._series_in[series.namespace]

    def namespace_of(self, item: Series) -> str:
        return item.namespace

    def everything(self) -> Iterable[Series]:
        return self._tallies

    async def reconcile(self, item: Series) -> bool:
        tally, placed = self._tallies.get(item), self.ledger.tree.placed.get(item.namespace)
        if tally is None or not tally.unreported:
            return False
        if item.namespace and (placed is None or placed.terminating):
            self._forget(item)  # Nothing can be stored there.
            return False
        async with self.paced_write():
            await self._write(item, tally)
        return True

    async def _write(self, item: Series, tally: _Tally) -> None:
        namespace = item.namespace or "default"  # Where Events of cluster-scoped objects go.
        now, news = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"), tally.unreported
        event: Json = {
            "count": tally.reported + news,
            "message": tally.message,
            "lastTimestamp": now,
        }
        if tally.event:
            try:
                await self._client.patch(resources.EVENTS.path(namespace, tally.event), event)
            except ApiError as error:
                if error.code == 404:  # It has expired.
                    tally.event, tally.reported = None, 0
                raise
        else:
            # A tenant may have written any text as a workload's name.
            name = f"{names.APP}.{time.time_ns():x}"
            fields = zip(("apiVersion", "kind", "name", "uid"), item.about, strict=True)
            event |= {
                "metadata": {"name": name},
                "involvedObject": dict(fields) | {"namespace": item.namespace},
                "type": item.type,
                "reason": item.reason,
                "firstTimestamp": now,
                "source": {"component": names.APP},
            }
            await self._client.create(resources.EVENTS.path(namespace), event)
            tally.event = name
        tally.reported += news
        tally.unreported -= news

    def _subject(self, about: Ref) -> About | None:
        if about.kind == LIMIT_RANGES:
            stored = self.view.limit_ranges_in(about.namespace).get(about.name)
            uid = stored.uid if stored else None
        else:
            manifest = self.view.manifests.get(QuotaId(*about))
            uid = manifest["metadata"]["uid"] if manifest else None
        if uid is None:
            return None
        return About(_API_VERSIONS[about.kind], _KIND_NAMES[about.kind], about.name, uid)


def _signed(message: str, refusal: Breached) -> str:
    """Add whom to ask, and whose request it was. A long message is cut short before those."""
    whose = f"; contact: {refusal.quota.contact}" if refusal.quota.contact else ""
    whose += f"; sent by {quoted(refusal.user)}"
    if refusal.workload:
        whose += f" for {quoted(refusal.workload.title)}"
    return message[: _MAX_MESSAGE - len(whose)] + whose
