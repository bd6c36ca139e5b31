"""Writes and repairs the webhook entries, and proves that the API server is using them."""

import asyncio
import logging
import time

from quotatree.cluster import resources
from quotatree.cluster.client import Client
from quotatree.cluster.errors import ApiError
from quotatree.cluster.shapes import version_of
from quotatree.cluster.shell import Shell
from quotatree.controllers.entries import PROBE_LABEL, Entries
from quotatree.controllers.identity import Identity
from quotatree.controllers.reinstalls import Reinstalls
from quotatree.core import Json, names
from quotatree.engine.runtime.events import Registered
from quotatree.settings import Settings

log = logging.getLogger(__name__)

# A probe reaches one API server. Others load the same change from the same etcd event.
_OTHER_SERVERS_SECONDS = 0.1
_PATIENCE_SECONDS = 5.0  # A Service may take this long to list a pod that has just become ready.
_RETRY_SECONDS, _SLOW_RETRY_SECONDS = 0.05, 1.0
# A person's edits are undone at once. More repairs than this, with no calm between them, mean that
# a controller is undoing ours, so the pause before each doubles.
_PROMPT_REPAIRS = 6
_CALM_SECONDS, _LONGEST_PAUSE = 120.0, 30.0

_DELETED = (
    "WebhookConfigurationMissing",
    "the webhook configuration was deleted, so no quota is enforced; helm upgrade restores it",
)
_NO_SECRET = ("SecretMissing", "our Secret was deleted; helm upgrade restores it")
_UNDONE = (
    "WebhookEntriesUndone",
    "something keeps changing the webhook configuration quotatree",
)


class Registration:
    def __init__(
        self, client: Client, shell: Shell, identity: Identity, settings: Settings
    ) -> None:
        self._client, self._shell, self._identity = client, shell, identity
        self._view, self._settings = shell.view, settings
        self._reinstalls = Reinstalls(client, settings.namespace)
        self.repairs = 0
        self._built: tuple[Entries, list[Json], str] | None = None
        self._confirmed = ""  # The fingerprint that a probe last came through with.
        self._reachable = ""  # The uid of the configuration through which a probe has come.
        self._reconnected = ""  # The uid of the one for which we last had new connections made.
        self._written: tuple[int, list[Json]] = (
            0,
            [],
        )  # The version that we replaced, and with what.
        self._repairs_in_a_row, self._repaired_at = 0, 0.0

    async def run(self) -> None:
        view, failing_since = self._view, None
        while True:
            config = view.webhooks
            self._reinstalls.note(view.secret)
            if not self._view.in_term or config is None:
                self._confirmed, self._written, failing_since = "", (0, []), None
                self._reachable = ""
                self._tell(Registered(None, problem=None if config else _DELETED))
            elif self._view.leading and self._identity.serving and view.usable:
                try:
                    if await self._step(config.manifest):
                        continue
                    failing_since = None
                except ApiError as error:
                    failing_since = failing_since or time.monotonic()
                    if time.monotonic() - failing_since > _PATIENCE_SECONDS:
                        unreachable = (
                            "WebhookUnreachable",
                            f"cannot put the webhook in force: {error}",
                        )
                        problem = unreachable if view.secret else _NO_SECRET
                        self._tell(self._view.coverage.registered._replace(problem=problem))
                        await asyncio.sleep(_SLOW_RETRY_SECONDS)
                    await asyncio.sleep(_RETRY_SECONDS)
                    continue
            await self._shell.next_shift()

    def _tell(self, new: Registered) -> None:
        old = self._view.coverage.registered
        # Messages hold port numbers, and each new one would rewrite every status.
        if new.problem and old.problem and new.problem[0] == old.problem[0]:
            new = new._replace(problem=old.problem)
        elif new.problem:
            log.error(new.problem[1], extra={"reason": new.problem[0]})
        if new != old:
            self._shell.send(new)

    def _wanted(self, config: Json) -> tuple[Entries, list[Json], str]:
        identity = self._identity
        assert identity.credentials is not None
        wanted = Entries(
            self._settings,
            identity.registered_bundle,
            identity.credentials.keys[1],
            self._view.limited,
            self._view.coverage.guarded,
            self._view.coverage.by_name,
            # Entries that the API server cannot reach us by would fail users' requests.
            probe_only=len(config.get("webhooks") or ()) <= 1
            and self._reachable != config["metadata"]["uid"],
        )
        if self._built is None or self._built[0] != wanted:
            self._built = (wanted, *wanted.build())
        return self._built

    async def _step(self, config: Json) -> bool:
        """Return whether it did anything, in which time the circumstances may have changed."""
        wanted, entries, fingerprint = self._wanted(config)
        if version_of(config) == self._written[0]:
            return False  # Our watch has not shown our last write yet.
        if wanted.probe_only:
            if await self._reinstalls.may_be_left_over():
                self._tell(Registered(None))
                return False
            if self._reconnected != config["metadata"]["uid"]:
                # A connection from before would carry the probe, whether or not the Service works.
                self._reconnected = config["metadata"]["uid"]
                self._identity.renew_connections()
                return True
        if config.get("webhooks") != entries:
            undone = self._written[1] == entries
            if undone and not self._may_repair():
                self._tell(Registered(None, problem=_UNDONE))
                return False
            known = self._view.coverage.registered
            # Until the probe has come through, only what both old and new entries cover is sure.
            kinds = None if undone else known.kinds and known.kinds & wanted.kinds
            by_name = frozenset() if undone else known.by_name & wanted.by_name
            guarded = frozenset() if undone else known.guarded & wanted.guarded
            self._tell(known._replace(kinds=kinds, by_name=by_name, guarded=guarded))
            await self._write(config, entries)
            self._confirmed = ""
            return True
        if self._confirmed != fingerprint:
            await self._probe(fingerprint, first=wanted.probe_only)
            await asyncio.sleep(_OTHER_SERVERS_SECONDS)
            self._confirmed, self._reachable = fingerprint, config["metadata"]["uid"]
            return True
        self._tell(Registered(wanted.kinds, wanted.by_name, guarded=wanted.guarded))
        return False

    def _may_repair(self) -> bool:
        waited = time.monotonic() - self._repaired_at
        if waited > _CALM_SECONDS:
            self._repairs_in_a_row = 0
        beyond = self._repairs_in_a_row - _PROMPT_REPAIRS
        return beyond < 0 or waited >= min(2 ** min(beyond, 10), _LONGEST_PAUSE)

    async def _write(self, config: Json, entries: list[Json]) -> None:
        """Replace one version, so that no name is dropped that we have not seen yet."""
        patch: list[Json] = [
            {"op": "add", "path": "/metadata/resourceVersion", "value": str(version_of(config))},
            {"op": "add", "path": "/webhooks", "value": entries},
        ]
        stored = await self._client.patch(resources.WEBHOOKS.path(name=names.APP), patch)
        if self._written[1] == entries:
            self.repairs += 1
            self._repairs_in_a_row, self._repaired_at = self._repairs_in_a_row + 1, time.monotonic()
        # A write that changed nothing, because another webhook undid it, makes no new version.
        replaced = version_of(config) if version_of(stored) != version_of(config) else 0
        self._written = replaced, entries
        log.info("wrote the webhook configuration", extra={"entries": len(entries)})

    async def _probe(self, fingerprint: str, *, first: bool) -> None:
        """Send a dry run that only the newest entries catch, and that we then refuse.

        The first must reach a replica that will stay, and not one of an uninstalled release.
        """
        path = resources.SECRETS.path(self._settings.namespace, names.APP)
        try:
            patch = {"metadata": {"labels": {PROBE_LABEL: fingerprint}}}
            await self._client.patch(path, patch, {"dryRun": "All"})
        except ApiError as error:
            if names.PROBE_REPLY in str(error) and not (first and names.STOPPING in str(error)):
                return
            raise
        raise ApiError(0, "the API server has not loaded the new webhook configuration")
