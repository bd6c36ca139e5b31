"""Writes and repairs the webhook entries, and proves that the API server is using them."""

import asyncio
import logging
import time

from quotatree.cluster import resources
from quotatree.cluster.caches import Caches
from quotatree.cluster.client import Client
from quotatree.cluster.coverage import PROBE_REPLY, Coverage
from quotatree.cluster.errors import ApiError
from quotatree.cluster.lease import Lease
from quotatree.controllers.entries import PROBE_LABEL, Entries
from quotatree.controllers.identity import Identity
from quotatree.controllers.reconciler import TICK_SECONDS
from quotatree.core import Json, names
from quotatree.settings import Settings

log = logging.getLogger(__name__)

# A probe reaches one API server. Others load the same change from the same etcd event.
_OTHER_SERVERS_SECONDS = 0.1
# How long a Service may take to list a pod that has just become ready.
_PATIENCE_SECONDS = 5.0

_DELETED = (
    "the webhook configuration was deleted, so no quota is enforced; helm upgrade restores it"
)
_NO_SECRET = ("SecretMissing", "our Secret was deleted; helm upgrade restores it")


class Registration:
    def __init__(
        self,
        client: Client,
        caches: Caches,
        lease: Lease,
        identity: Identity,
        coverage: Coverage,
        settings: Settings,
    ) -> None:
        self._client, self._caches, self._lease = client, caches, lease
        self._identity, self._coverage, self._settings = identity, coverage, settings
        self._built: tuple[Entries, list[Json], str] | None = None
        self._confirmed = ""  # The fingerprint that a probe last came through with.
        self._written: tuple[Json, list[Json]] | None = None  # What we replaced, and with what.

    async def run(self) -> None:
        coverage, failing_since = self._coverage, None
        while True:
            await asyncio.sleep(TICK_SECONDS)
            config = self._caches.webhooks.obj
            if not self._lease.leading or config is None:
                self._confirmed, coverage.kinds, failing_since = "", None, None
                self._report(None if config else ("WebhookConfigurationMissing", _DELETED))
            elif self._identity.serving and self._caches.usable and self._caches.settled:
                try:
                    await self._step(config)
                    failing_since = None
                    self._report(None)
                except ApiError as error:
                    failing_since = failing_since or time.monotonic()
                    if time.monotonic() - failing_since > _PATIENCE_SECONDS:
                        unreachable = (
                            "WebhookUnreachable",
                            f"cannot put the webhook in force: {error}",
                        )
                        self._report(unreachable if self._caches.secret.obj else _NO_SECRET)
                        await asyncio.sleep(1)

    def _report(self, problem: tuple[str, str] | None) -> None:
        # By reason alone: messages hold port numbers, and each new one would rewrite every status.
        old = self._coverage.problem
        if (problem and problem[0]) != (old and old[0]):
            self._coverage.problem = problem
            if problem:
                log.error(problem[1], extra={"reason": problem[0]})

    async def _step(self, config: Json) -> None:
        identity, coverage, now = self._identity, self._coverage, time.monotonic()
        credentials = identity.credentials
        assert credentials is not None
        coverage.wanted_namespaces = {
            n: end for n, end in coverage.wanted_namespaces.items() if end > now
        }
        wanted = Entries(
            self._settings,
            identity.ca_bundle,
            credentials.keys[1],
            self._caches.limited,
            frozenset(coverage.wanted_namespaces),
        )
        if self._built is None or self._built[0] != wanted:
            self._built = (wanted, *wanted.build())
        _, entries, fingerprint = self._built
        if config.get("webhooks") != entries and self._written != (config, entries):
            self._confirmed = ""
            coverage.kinds = coverage.kinds and coverage.kinds & wanted.kinds
            coverage.namespaces &= wanted.by_name
            patch = [{"op": "add", "path": "/webhooks", "value": entries}]
            await self._client.patch(resources.WEBHOOKS.path(name=names.APP), patch)
            self._written = (config, entries)
            log.info("wrote the webhook entries", extra={"kinds": sorted(wanted.kinds)})
        identity.registered = credentials
        if self._confirmed != fingerprint:
            await self._probe(fingerprint)
            await asyncio.sleep(_OTHER_SERVERS_SECONDS)
            self._confirmed = fingerprint
        coverage.kinds, coverage.namespaces = wanted.kinds, wanted.by_name

    async def _probe(self, fingerprint: str) -> None:
        """Send a dry run that only the newest entries catch, and that we then refuse."""
        path = resources.SECRETS.path(self._settings.namespace, names.APP)
        try:
            patch = {"metadata": {"labels": {PROBE_LABEL: fingerprint}}}
            await self._client.patch(path, patch, {"dryRun": "All"})
        except ApiError as error:
            if PROBE_REPLY in str(error):
                return
            raise
        raise ApiError(0, "the API server has not loaded the new entries")
