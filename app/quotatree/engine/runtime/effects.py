"""What comes out of the engine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import msgspec

from quotatree.core.ledger.holds import Ref
from quotatree.core.quotas.quota import Quota, QuotaId
from quotatree.core.quotas.raises import Raise
from quotatree.engine.runtime.calls import Call
from quotatree.engine.runtime.objects import Workload
from quotatree.engine.runtime.questions import Outcome


class Start(NamedTuple):
    """Make this call, and report its end as `Replied`."""

    call: int
    request: Call[Any]


class Cancel(NamedTuple):
    """This call's reply is no longer wanted."""

    call: int


class Answered(msgspec.Struct, frozen=True):
    review: int
    outcome: Outcome


class WakeAt(NamedTuple):
    """Send a `Tick` at this time. It replaces the last such request."""

    time: float


class Log(NamedTuple):
    level: Literal["debug", "info", "warning", "error"]
    message: str
    fields: Mapping[str, object]
    error: Exception | None = None


class QuotasChanged(msgspec.Struct, frozen=True):
    """These quotas' use, limits or members have changed. Nearly every event brings this."""

    quotas: set[QuotaId]


@dataclass(slots=True)
class Changed:
    """What else those who publish the engine's state should look at again."""

    labels: set[str] = field(default_factory=set)  # Those of these namespaces, and their leads.
    mirrors: set[str] = field(default_factory=set)  # Those in these namespaces.
    limit_ranges: set[str] = field(default_factory=set)  # Those in these namespaces.
    sources: set[str] = field(default_factory=set)  # The inherited LimitRanges in these.
    circumstances: bool = False  # Who leads, which caches can be trusted, or what is governed.


class Breached(NamedTuple):
    """A quota refused a write, or would have if it were enforcing."""

    ref: Ref
    quota: Quota
    summary: str
    user: str
    workload: Workload | None


class RaisesEdited(NamedTuple):
    """An edit was admitted that would leave a quota with these live raises."""

    quota: QuotaId
    raises: tuple[Raise, ...]
    user: str


class Succeeded(NamedTuple):
    """This replica has taken the Lease from one that did not give it up."""

    identity: str
    address: str | None


# Any number of subscribers may follow each of these.
News = QuotasChanged | Changed | Breached | RaisesEdited | Succeeded
Effect = Start | Cancel | Answered | WakeAt | Log | News
