"""Wires the service together and supervises it. If any task dies, the process exits."""

import asyncio
import gc
import logging
import math
import signal
import socket
import sys
from collections.abc import Coroutine
from typing import Any

import uvloop
from prometheus_client import CollectorRegistry, ProcessCollector, disable_created_metrics

from quotatree import logs
from quotatree.admission.app import Webhook
from quotatree.admission.context import Context
from quotatree.admission.forwarding import Forwarder
from quotatree.cluster import resources
from quotatree.cluster.caches import Caches
from quotatree.cluster.client import Client
from quotatree.cluster.connection import connect
from quotatree.cluster.coverage import Coverage
from quotatree.cluster.errors import ApiError, SetupError
from quotatree.cluster.lease import Lease
from quotatree.cluster.waiting import until
from quotatree.controllers.events import Events
from quotatree.controllers.expiry import expire
from quotatree.controllers.identity import Identity
from quotatree.controllers.labels import Labels
from quotatree.controllers.mirror import Mirror
from quotatree.controllers.registration import Registration
from quotatree.controllers.status import Status
from quotatree.core import names
from quotatree.listeners import Server, bind
from quotatree.monitoring.app import monitoring_app
from quotatree.monitoring.exposition import Exposition
from quotatree.monitoring.stalls import Stalls
from quotatree.settings import Settings

log = logging.getLogger(__name__)

# The API server stores JSON up to 10,000 levels deep, and one such object must not spoil a list.
_RECURSION_LIMIT = 11_000


def serve(settings: Settings) -> int:
    """Run until SIGTERM or SIGINT, and return the exit status."""
    logs.configure(settings.log_level)
    sys.setrecursionlimit(_RECURSION_LIMIT)
    status = 0
    try:
        uvloop.run(_serve(settings))
    except* SetupError as errors:
        raise _first(errors) from None
    except* Exception:
        log.exception("a task died; exiting so that nothing is served from a dead cache")
        status = 1
    return status


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


async def _serve(settings: Settings) -> None:
    connection = await connect(settings.kubeconfig)
    # Watches and the Lease have their own connections, and never queue behind live reads.
    async with Client(connection) as client, Client(connection, connections=0) as unqueued:
        await _check_installed(client, settings)
        await _Service(settings, client, unqueued).run()


async def _check_installed(client: Client, settings: Settings) -> None:
    paths = {
        f"the CRD {kind}": resources.QUOTAS[kind].path()
        for kind in (names.HRQS, names.PROJECT_QUOTAS)
    }
    paths[f"the Secret {settings.namespace}/{names.APP}"] = resources.SECRETS.path(
        settings.namespace, names.APP
    )
    for what, path in paths.items():
        try:
            await client.request("GET", path, {"limit": "1"})
        except ApiError as error:
            missing = f"{what} does not exist: install the chart first, or helm upgrade it"
            raise SetupError(missing if error.code == 404 else str(error)) from error


class _Service:
    def __init__(self, settings: Settings, client: Client, unqueued: Client) -> None:
        self._settings, self._client = settings, client
        self._caches = caches = Caches(
            client, unqueued, settings.namespace, settings.project_label, settings.excluded
        )
        self._lease = lease = Lease(
            unqueued, caches, settings.namespace, settings.peer_address, settings.lease_seconds
        )
        self._identity = Identity(client, caches, lease, settings)
        self._coverage = Coverage()
        self._status = Status(client, caches, lease, self._coverage, settings.project_label)
        self._events = Events(client, caches, lease)
        self._registry = CollectorRegistry()
        disable_created_metrics()  # type: ignore[no-untyped-call]
        ProcessCollector(registry=self._registry)
        self._webhook: Server | None = None
        self._stopping = False
        self._tasks: list[asyncio.Task[None]] = []

    def _why_unready(self) -> str | None:
        if self._stopping:
            return "stopping"
        if self._webhook is None or not self._webhook.started:
            return "waiting for a certificate" if self._caches.loaded else "loading caches"
        if not self._lease.connected:
            return "cut off from the API server"
        return None if self._caches.current else "cannot watch namespaces or quotas"

    def _stop(self) -> None:
        self._stopping = True
        if self._webhook:
            self._webhook.should_exit = True
            # As the port closes. Draining comes after, and one dead peer can make that take long.
            asyncio.get_running_loop().call_later(
                self._settings.shutdown_seconds, self._lease.resign
            )

    async def run(self) -> None:
        settings, caches, identity = self._settings, self._caches, self._identity
        for signum in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(signum, self._stop)
        # Bound now, so that a taken port fails at once; the webhook's listens only when ready.
        metrics_socket, webhook_socket = (
            bind(settings.listen_host, settings.metrics_port),
            bind(settings.listen_host, settings.port),
        )
        stalls = Stalls()
        exposition = Exposition(caches, self._lease, identity, self._status, stalls)
        monitoring = Server(monitoring_app(exposition, self._registry, self._why_unready))
        async with asyncio.TaskGroup() as group:
            group.create_task(monitoring.serve([metrics_socket]))
            self._start(group, caches.run())
            await until(lambda: caches.loaded or self._stopping, math.inf)
            if not self._stopping:
                gc.freeze()  # Full collections then skip the modules and all that was just listed.
                log.info("caches loaded", extra={"quotas": len(caches.manifests)})
                self._start(group, stalls.run())  # Until now there was no review to keep waiting.
                self._start_controllers(group)
                await until(lambda: identity.serving or self._stopping, math.inf)
            if not self._stopping:
                await self._serve_reviews(webhook_socket)
            self._lease.resign()
            await until(lambda: not self._lease.in_term, settings.lease_seconds)
            for task in self._tasks:
                task.cancel()
            monitoring.should_exit = True

    def _start(self, group: asyncio.TaskGroup, *work: Coroutine[Any, Any, None]) -> None:
        self._tasks += map(group.create_task, work)

    def _start_controllers(self, group: asyncio.TaskGroup) -> None:
        client, caches, lease, coverage = self._client, self._caches, self._lease, self._coverage
        self._start(
            group,
            lease.run(),
            expire(caches),
            self._identity.run(),
            Registration(client, caches, lease, self._identity, coverage, self._settings).run(),
            Labels(client, caches, lease).run(),
            Mirror(client, caches, lease, coverage, enabled=self._settings.mirror).run(),
            self._status.run(),
            self._events.run(),
        )

    async def _serve_reviews(self, listener: socket.socket) -> None:
        settings, identity = self._settings, self._identity
        context = Context(
            self._client,
            self._caches,
            self._lease,
            self._coverage,
            settings.project_label,
            self._events.record,
        )
        async with Forwarder(
            self._lease, settings.webhook_host, lambda: identity.ca_bundle
        ) as forwarder:
            accepts = identity.accepts if settings.path_key else lambda key: True
            self._webhook = Server(
                Webhook(context, forwarder, accepts, self._registry).app,
                ssl_context_factory=lambda *_: identity.server_context,
                timeout_lame_duck=settings.shutdown_seconds,
            )
            log.info("ready", extra={"port": settings.port})
            await self._webhook.serve([listener])
