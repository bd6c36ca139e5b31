"""Ends what no event will end: holds whose write failed, and pods that never finish deleting."""

import asyncio
import logging
import time
from typing import Any

from quotatree.cluster.caches import Caches
from quotatree.cluster.errors import ApiError
from quotatree.cluster.shapes import version_of
from quotatree.core.ledger.holds import Hold, Ref

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.5
_READS_AT_ONCE = 8


async def expire(caches: Caches) -> None:
    ledger = caches.ledger
    while True:
        await asyncio.sleep(_TICK_SECONDS)
        ledger.end_pods(time.time())
        now = time.monotonic()
        overdue = [(ref, hold) for ref, hold in ledger.holds() if hold.deadline < now]
        for start in range(0, len(overdue), _READS_AT_ONCE):
            batch = overdue[start : start + _READS_AT_ONCE]
            await asyncio.gather(*(_confirm(caches, ref, hold) for ref, hold in batch))


async def _confirm(caches: Caches, ref: Ref, hold: Hold[Any]) -> None:
    informer = caches.informer_of(ref.kind)
    if informer and not informer.loaded:
        return
    try:
        live = await caches.read(ref)
    except ApiError as error:
        log.debug("cannot confirm a hold", extra={"kind": ref.kind, "error": str(error)})
        return
    caches.ledger.expire(ref, hold, None if live is None else version_of(live))
