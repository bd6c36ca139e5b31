"""What a leader that is stopping leaves in the Lease for its successor."""

import base64
import time
import zlib

import msgspec

from quotatree.cluster.caches import Caches
from quotatree.core.costs.charge import Charge, charge
from quotatree.core.costs.scopes import Traits
from quotatree.core.ledger.holds import Hold, Ref
from quotatree.core.ledger.placement import Placement

_MAX_CHARACTERS = 240_000  # An object's annotations may take 256 KiB in all.


class _Held(msgspec.Struct, array_like=True):
    ref: Ref
    uid: str
    after: int
    seconds_left: float  # Clocks differ between nodes, so the successor counts from when it reads.
    owner: str
    placement: Placement | None
    amounts: dict[str, int]
    traits: Traits | None


class _Handover(msgspec.Struct):
    holds: list[_Held]
    # A hold ends when our watch shows its write, which the successor's may not have yet.
    versions: dict[str, int]


def pack(caches: Caches) -> str | None:
    """Return the handover, or None if the successor must treat this as a crash."""
    if not all(informer.trusted for informer in caches.informers if informer.failure is None):
        return None
    now, holds = time.monotonic(), []
    for ref, hold in caches.ledger.holds():
        value = hold.value
        parts = (
            (None, dict(value.amounts), value.traits)
            if isinstance(value, Charge)
            else (value, {}, None)
        )
        holds.append(_Held(ref, hold.uid, hold.after, hold.deadline - now, hold.owner, *parts))
    versions = {i.kind: i.newest for i in caches.informers if i.failure is None}
    text = base64.b64encode(zlib.compress(msgspec.json.encode(_Handover(holds, versions)))).decode()
    return text if len(text) <= _MAX_CHARACTERS else None


def unpack(caches: Caches, text: str) -> bool:
    """Take over the holds. Return False if the text is no handover."""
    try:
        handover = msgspec.json.decode(zlib.decompress(base64.b64decode(text)), type=_Handover)
    except (ValueError, zlib.error):
        return False
    now = time.monotonic()
    for held in handover.holds:
        value = charge(held.amounts, held.traits) if held.traits else held.placement
        deadline = now + held.seconds_left
        caches.ledger.hold(held.ref, Hold(value, held.uid, held.after, deadline, held.owner))
    for informer in caches.informers:
        if informer.kind in handover.versions:
            informer.require(handover.versions[informer.kind])
        else:
            informer.distrust()
    return True
