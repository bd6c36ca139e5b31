"""Which replica decides.

A standby takes the Lease once it has seen no renewal for a whole duration, by its own clock. The
leader stops deciding two thirds of a duration after it *sent* its last successful renewal, by its
own clock. So the two never decide at once, whatever the nodes' clocks say and however slow the
API server is.
"""

import asyncio
import logging
import secrets
import socket
import time
from datetime import UTC, datetime

from quotatree.cluster import handover, resources
from quotatree.cluster.caches import Caches
from quotatree.cluster.client import Client
from quotatree.cluster.errors import ApiError
from quotatree.cluster.shapes import version_of
from quotatree.cluster.waiting import rest
from quotatree.core import Json, names

log = logging.getLogger(__name__)

_ADDRESS = "quotatree.io/address"
_HANDOVER = "quotatree.io/handover"
_POLL_SECONDS = 0.3  # With a 6 s Lease and 1 s of replay, keeps a takeover under 8 s.


class Lease:
    def __init__(
        self, client: Client, caches: Caches, namespace: str, address: str, seconds: int
    ) -> None:
        self._client, self._caches, self._namespace = client, caches, namespace
        self._address, self._seconds = address, seconds
        self._path = resources.LEASES.path(namespace, names.APP)
        self.identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self.term = 0  # Grows each time that this replica becomes the leader.
        self.in_term = False  # No other replica has held the Lease since we took it.
        self._lease: Json | None = None
        self._renewal: object = ()
        self._renewal_seen_at = 0.0
        self._valid_until = 0.0
        self._heard_at = 0.0
        self._resigned = False
        self._hurry = asyncio.Event()

    @property
    def leading(self) -> bool:
        return time.monotonic() < self._valid_until and not self._resigned

    @property
    def connected(self) -> bool:
        return time.monotonic() - self._heard_at < self._seconds

    @property
    def leader(self) -> tuple[str, str] | None:
        """The identity and address of the other replica that was last seen holding the Lease."""
        holder, address = self._spec.get("holderIdentity"), self._annotations.get(_ADDRESS)
        return (holder, address) if holder and address and holder != self.identity else None

    @property
    def _spec(self) -> Json:
        return (self._lease or {}).get("spec") or {}

    @property
    def _annotations(self) -> Json:
        return (self._lease or {}).get("metadata", {}).get("annotations") or {}

    def hurry(self) -> None:
        """Look at the Lease now, because a review is waiting for a leader."""
        if not self.leading:
            self._hurry.set()

    async def run(self) -> None:
        failure = ""
        while True:
            self._hurry.clear()
            try:
                # Long enough for a slow API server, and short enough to try again before a standby
                # takes over.
                async with asyncio.timeout(self._seconds / 2):
                    await self._step()
                failure = ""
            except (ApiError, TimeoutError) as error:
                failure, before = str(error) or "timed out", failure
                if failure != before:
                    log.warning("cannot read or renew the Lease", extra={"error": failure})
            renewed = self.leading and not failure
            await rest(self._seconds / 6 if renewed else _POLL_SECONDS, self._hurry)

    def resign(self) -> None:
        """Stop deciding for good, and pass the Lease on. `run` goes on tracking who leads."""
        self._resigned = True
        self._hurry.set()

    async def _release(self) -> None:
        """Stop deciding, and leave our holds for the next leader."""
        self._valid_until = 0.0
        text = handover.pack(self._caches)
        try:
            if text is not None:
                await self._client.patch(
                    self._path,
                    [
                        {"op": "test", "path": "/spec/holderIdentity", "value": self.identity},
                        {"op": "remove", "path": "/spec/holderIdentity"},
                        {"op": "add", "path": "/metadata/annotations", "value": {_HANDOVER: text}},
                    ],
                )
                log.info("passed the Lease on")
        finally:
            self.in_term = False  # If that failed, the Lease runs out as after a crash.

    async def _step(self) -> None:
        # A replica whose watches fail must make way for one that can decide.
        willing = not self._resigned and self._caches.current
        if self.in_term and not willing:
            await self._release()
        await self._read()
        if not willing:
            return
        holder = self._spec.get("holderIdentity")
        if holder == self.identity or (not holder and self.leading):
            # Ours, or wiped while it was still ours: no standby has waited a duration yet.
            await self._write(informed=self.in_term)
            return
        if self.in_term:
            log.warning("lost the Lease", extra={"holder": holder})
        self.in_term, self._valid_until = False, 0.0
        unrenewed = time.monotonic() - self._renewal_seen_at
        passed_on = not holder and handover.unpack(
            self._caches, self._annotations.get(_HANDOVER, "")
        )
        if passed_on or (self._lease is None and self._never_ran()):
            await self._write(informed=True)
        elif unrenewed > self._spec.get("leaseDurationSeconds", self._seconds):
            await self._write(informed=False)

    def _never_ran(self) -> bool:
        secret, webhooks = self._caches.secret.obj, self._caches.webhooks.obj
        return not (secret or {}).get("data") and not (webhooks or {}).get("webhooks")

    async def _read(self) -> None:
        last_version = version_of(self._lease) if self._lease else 0
        try:
            self._lease = await self._client.get(self._path)
        except ApiError as error:
            if error.code != 404:
                raise
            self._lease = None
        if self._lease and version_of(self._lease) < last_version:
            # A watch from a version in the future gets no error and no events.
            log.warning(
                "the cluster has gone back in time, as after a restore; listing everything again"
            )
            for informer in self._caches.informers:
                informer.start_over()
        self._heard_at = time.monotonic()
        renewal = (self._spec.get("holderIdentity"), self._spec.get("renewTime"))
        if renewal != self._renewal:
            self._renewal, self._renewal_seen_at = renewal, self._heard_at

    async def _write(self, *, informed: bool) -> None:
        """Take or renew the Lease. `informed` says that we know every hold of the last leader."""
        sent_at = time.monotonic()
        metadata: Json = {"name": names.APP, "annotations": {_ADDRESS: self._address}}
        if secret := self._caches.secret.obj:  # So that uninstalling removes the Lease.
            owner = {"apiVersion": "v1", "kind": "Secret", "name": names.APP}
            metadata["ownerReferences"] = [{**owner, "uid": secret["metadata"]["uid"]}]
        spec = {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self._seconds,
            "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        }
        lease = {"metadata": metadata, "spec": spec}
        try:
            if self._lease is None:
                self._lease = await self._client.create(
                    resources.LEASES.path(self._namespace), lease
                )
            else:
                metadata["resourceVersion"] = self._lease["metadata"]["resourceVersion"]
                self._lease = await self._client.replace(self._path, lease)
        except ApiError as error:
            if error.code == 409:
                return  # Another replica was quicker.
            raise
        if not self.in_term:
            self.in_term, self.term = True, self.term + 1
            log.info("leading", extra={"identity": self.identity, "after_crash": not informed})
            if not informed:
                for informer in self._caches.informers:
                    informer.distrust()
        self._valid_until = sent_at + self._seconds * 2 / 3
