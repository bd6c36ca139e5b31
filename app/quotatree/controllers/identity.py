"""Serves the current certificate and path keys on every replica; the leader renews and repairs."""

import asyncio
import base64
import hmac
import logging
import ssl
import time
from pathlib import Path

import msgspec

from quotatree.cluster import resources
from quotatree.cluster.caches import Caches
from quotatree.cluster.client import Client
from quotatree.cluster.connection import load_key_pair
from quotatree.cluster.errors import ApiError, SetupError
from quotatree.cluster.lease import Lease
from quotatree.controllers.credentials import (
    Certificate,
    Credentials,
    from_secret,
    renewed,
    to_secret,
)
from quotatree.core import Json, names
from quotatree.settings import Settings

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
_MOUNT_SECONDS = 1.0  # How often a mounted Secret is read, and API servers' time to load a new CA.


class Identity:
    def __init__(self, client: Client, caches: Caches, lease: Lease, settings: Settings) -> None:
        self._client, self._caches, self._lease, self._settings = client, caches, lease, settings
        self.server_context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.credentials: Credentials | None = None
        self.registered: Credentials | None = None  # What the webhook configuration was given.
        self.serving: Certificate | None = None
        self.expires_at: float | None = None
        self._secret: Json | None = None
        self._intact = False
        self._mounted = _read_mounted(settings.tls_dir) if settings.tls_dir else None
        self._mounted_is_trusted = False
        self._accepted: Certificate | None = None
        self._mount_read_at = 0.0

    @property
    def ca_bundle(self) -> str:
        if self.credentials is None:
            return ""
        own = [certificate.ca for certificate in self.credentials.certificates]
        # Both sets, so that replicas with and without a mounted Secret can work side by side.
        return "".join(dict.fromkeys([*own, *self.credentials.mounted_cas]))

    def accepts(self, key: str) -> bool:
        known = self.credentials.keys if self.credentials else ()
        return any(hmac.compare_digest(key.encode(), other.encode()) for other in known)

    async def run(self) -> None:
        while True:
            self._adopt()
            self._serve()
            if self._lease.leading and self._secret:
                try:
                    await self._store(self._secret)
                except ApiError as error:
                    if error.code != 409:
                        log.warning("cannot write our Secret", extra={"error": str(error)})
                        await asyncio.sleep(1)
            await asyncio.sleep(_TICK_SECONDS)

    def _adopt(self) -> None:
        secret = self._caches.secret.obj
        if secret is self._secret:
            return
        self._secret = secret
        if secret is None:
            log.error(
                "our Secret was deleted; nothing can be renewed until helm upgrade restores it"
            )
            return
        data = secret.get("data") or {}
        stored = from_secret(data)
        self._intact = stored is not None and len(data) == len(to_secret(stored))
        if stored and stored.host == self._settings.webhook_host:
            self.credentials = stored

    async def _store(self, secret: Json) -> None:
        settings, old = self._settings, self.credentials
        new = old
        # Moving on twice before the API server has heard of the first move would lock it out.
        if new is None or new == self.registered or self._caches.webhooks.obj is None:
            new = renewed(
                old,
                settings.webhook_host,
                time.time(),
                settings.certificate_seconds,
                settings.path_key_seconds,
            )
        if self._mounted and self._mounted.ca not in new.mounted_cas:
            new = msgspec.structs.replace(
                new, mounted_cas=(*new.mounted_cas[-1:], self._mounted.ca)
            )
        if new is old and self._intact:
            return
        await self._client.patch(
            resources.SECRETS.path(settings.namespace, names.APP),
            [
                {
                    "op": "add",
                    "path": "/metadata/resourceVersion",
                    "value": secret["metadata"]["resourceVersion"],
                },
                {"op": "add", "path": "/data", "value": to_secret(new)},
            ],
        )
        log.info("repaired our Secret" if old and not self._intact else "stored new credentials")

    def _serve(self) -> None:
        """Serve our own certificate until there is a mounted one that the API server trusts."""
        if self.credentials is None:
            return
        if self._settings.tls_dir and time.monotonic() > self._mount_read_at + _MOUNT_SECONDS:
            self._mount_read_at = time.monotonic()
            self._look_at_mount(self._settings.tls_dir)
        wanted = self._accepted or self.credentials.certificates[1]
        if wanted != self.serving:
            load_key_pair(self.server_context, wanted.certificate, wanted.key)
            self.serving, self.expires_at = wanted, wanted.expires_at()
            log.info("serving a new certificate", extra={"expires_at": self.expires_at})

    def _look_at_mount(self, folder: Path) -> None:
        try:
            found = _read_mounted(folder)
        except SetupError as error:
            log.warning("keeping the certificate in use", extra={"error": str(error)})
            return
        if (
            self._mounted_is_trusted and found == self._mounted
        ):  # Since the last look, a moment ago.
            self._accepted = found
        entries = (self._caches.webhooks.obj or {}).get("webhooks") or ()
        bundles = [base64.b64decode(entry["clientConfig"].get("caBundle", "")) for entry in entries]
        self._mounted = found
        self._mounted_is_trusted = bool(bundles) and all(found.ca.encode() in b for b in bundles)


def _read_mounted(folder: Path) -> Certificate:
    try:
        ca, certificate, key = (
            (folder / name).read_text() for name in ("ca.crt", "tls.crt", "tls.key")
        )
        # On a spare context: a pair that does not match would spoil the one in use.
        load_key_pair(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), certificate, key)
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=ca)
    except (OSError, ValueError, TypeError) as error:
        raise SetupError(
            f"{folder} must hold ca.crt and a matching tls.crt and tls.key: {error}"
        ) from error
    return Certificate(ca.strip() + "\n", certificate, key)
