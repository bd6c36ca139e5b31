"""Creates of a name that is taken.

The API server finds those out only after admission. Left to it, each would leave a dead hold
with us and a false charge on the mirror.
"""

import time

import msgspec

from quotatree.admission.review import Answer, Request, reading, refuse
from quotatree.cluster.caches import Caches
from quotatree.cluster.waiting import until
from quotatree.core.ledger.holds import HOLD_SECONDS, Ref
from quotatree.core.ledger.totals import Ledger
from quotatree.core.quotas.validation import quoted

# An admitted write lands within milliseconds. One that has not after this long has likely failed.
LANDING_SECONDS = 1.0


class _Manager(msgspec.Struct):
    operation: str = ""


class _Managers(msgspec.Struct, rename="camel"):
    managed_fields: list[_Manager] | None = None


class _Managed(msgspec.Struct):
    metadata: _Managers


def may_be_taken(ledger: Ledger, ref: Ref, uid: str) -> bool:
    return ledger.version(ref) is not None or any(hold.uid != uid for hold in ledger.holds_on(ref))


async def is_taken(caches: Caches, ref: Ref, uid: str) -> bool:
    """Read the name live, after giving a rival create that is in flight its moment to land."""

    def no_rival_in_flight() -> bool:
        young = time.monotonic() + HOLD_SECONDS - LANDING_SECONDS
        holds = caches.ledger.holds_on(ref)
        return not any(not hold.after and hold.deadline > young for hold in holds)

    await until(no_rival_in_flight, LANDING_SECONDS)
    live = await caches.read(ref)
    return live is not None and live["metadata"].get("uid") != uid


def is_apply(request: Request) -> bool:
    """A server-side apply that loses a race goes on as an update, so it must not get a 409."""
    with reading():
        managers = msgspec.json.decode(request.object, type=_Managed).metadata.managed_fields
    return any(manager.operation == "Apply" for manager in managers or ())


def already_exists(request: Request, name: str) -> Answer:
    details = {"name": name, "group": request.resource.group, "kind": request.resource.resource}
    return refuse(f"{request.kind} {quoted(name)} already exists", 409, "AlreadyExists", details)
