"""Wires the service together and supervises it. If any task dies, the process exits."""

import asyncio
import gc
import logging
import secrets
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

import uvloop
from prometheus_client import CollectorRegistry, ProcessCollector, disable_created_metrics

from quotatree import logs
from quotatree.admission import enforcing, inquiries, workloads
from quotatree.admission.app import Endpoint, Webhook
from quotatree.admission.forwarding import Forwarder
from quotatree.cluster import resources
from quotatree.cluster.client import Client
from quotatree.cluster.connection import connect
from quotatree.cluster.errors import ApiError, SetupError
from quotatree.cluster.shell import Shell
from quotatree.controllers.copies import Copies
from quotatree.controllers.creators import Creators
from quotatree.controllers.descendants import Descendants
from quotatree.controllers.events import Events
from quotatree.controllers.identity import Identity
from quotatree.controllers.labels import Labels
from quotatree.controllers.mirror import Mirror
from quotatree.controllers.peers import Peers
from quotatree.controllers.published_ca import PublishedCa
from quotatree.controllers.raise_events import RaiseEvents
from quotatree.controllers.registration import Registration
from quotatree.controllers.status import Status
from quotatree.controllers.version import Version, read_minor
from quotatree.core import names
from quotatree.engine.engine import Config
from quotatree.engine.runtime.events import Stopping
from quotatree.listeners.server import Server, allow_enough_files, bind
from quotatree.monitoring.app import monitoring_app
from quotatree.monitoring.exposition import Exposition
from quotatree.monitoring.private import PrivateMetrics
from quotatree.monitoring.readers import PATH, Readers
from quotatree.monitoring.stalls import Stalls
from quotatree.settings import Settings

log = logging.getLogger(__name__)

# The API server stores JSON up to 10,000 levels deep, and one such object must not spoil a list.
_RECURSION_LIMIT = 11_000
# Loading the largest cluster takes a few hundred collections of Python's middle generation.
_COLLECTIONS_BEFORE_A_FULL_ONE = 1000


def serve(settings: Settings) -> int:
    """Run until SIGTERM or SIGINT, and return the exit status."""
    logs.configure(settings.log_level)
    sys.setrecursionlimit(_RECURSION_LIMIT)
    allow_enough_files()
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
    # Each kind of work has its own connections, so that none queues behind another.
    async with (
        Client(connection) as reads,
        Client(connection, connections=0) as watches,
        Client(connection) as writes,
        Client(connection, connections=2 * workloads.AT_ONCE) as advice,
        Client(connection, connections=inquiries.CONNECTIONS) as answers,
        Client(connection, connections=1) as scrapes,
    ):
        minor = await _check_installed(reads, settings)
        identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        config = Config(
            identity,
            settings.peer_address,
            settings.lease_seconds,
            settings.excluded,
            settings.mirror,
            minor,
            settings.terms_for_leads,
        )
        shell = Shell(config, reads, watches, settings.namespace, settings.project_label)
        advisers: dict[str, Endpoint] = {
            "workloads": workloads.Forecasts(advice).review,
            "inquiries": inquiries.Inquiries(answers).review,
            "hierarchicalresourcequotas": enforcing.Switches(answers).review,
        }
        await _Service(settings, shell, writes, advisers, Readers(scrapes)).run()


async def _check_installed(client: Client, settings: Settings) -> int:
    """Return the minor version of the cluster."""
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
    try:
        return await read_minor(client)
    except ApiError as error:
        raise SetupError(str(error)) from error


@contextmanager
def loading() -> Iterator[None]:
    """Keep full garbage collections from going through what is loaded here, now and later."""
    young, middle, full = gc.get_threshold()
    gc.set_threshold(young, middle, _COLLECTIONS_BEFORE_A_FULL_ONE)
    try:
        yield
    finally:
        gc.set_threshold(young, middle, full)
        gc.freeze()


class _Runs(Protocol):
    async def run(self) -> None: ...


class _Service:
    def __init__(
        self,
        settings: Settings,
        shell: Shell,
        client: Client,
        advisers: dict[str, Endpoint],
        readers: Readers,
    ) -> None:
        self._settings, self._shell, self._advisers = settings, shell, advisers
        self._view = shell.view
        self._identity = identity = Identity(client, shell, settings)
        self._registration = Registration(client, shell, identity, settings)
        self._status = Status(client, shell, settings.project_label)
        self._readers = readers
        events = Events(client, shell)
        RaiseEvents(shell, events)  # It has no task of its own, and only follows the engine's news.
        self._controllers: tuple[_Runs, ...] = (
            identity,
            self._registration,
            self._status,
            Labels(client, shell),
            Mirror(client, shell, self._status.note_mirror, enabled=settings.mirror),
            events,
            Copies(client, shell, events),
            Version(client, shell),
            Peers(client, shell, identity, settings),
            PublishedCa(client, shell, identity, settings.namespace),
        )
        if leads := self._view.leads:
            creators = Creators(client, shell)
            self._controllers += (creators, Descendants(client, shell, leads, creators))
        self._registry = CollectorRegistry()
        disable_created_metrics()  # type: ignore[no-untyped-call]
        ProcessCollector(registry=self._registry)
        self._webhook: Server | None = None
        self._stopping = False

    def _why_unready(self) -> str | None:
        if self._stopping:
            return "stopping"
        if self._webhook is None or not self._webhook.started:
            return "waiting for a certificate" if self._view.loaded else "loading caches"
        if not self._view.connected:
            return "cut off from the API server"
        return None if self._view.current else "cannot watch namespaces or quotas"

    def _stop(self) -> None:
        self._stopping = True
        self._shell.send(Stopping(resign=False))
        self._shell.shift()
        if self._webhook:
            self._webhook.should_exit = True
            # The Lease is given up when the port closes. Open connections are drained after that,
            # which one dead peer can make take long.
            asyncio.get_running_loop().call_later(
                self._settings.shutdown_seconds, self._shell.send, Stopping(resign=True)
            )

    async def run(self) -> None:
        settings, shell, identity = self._settings, self._shell, self._identity
        for signum in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(signum, self._stop)
        # Both are bound now, so that a taken port fails at once. The webhook's listens when ready.
        metrics_socket = bind(settings.listen_host, settings.metrics_port)
        webhook_socket = bind(settings.listen_host, settings.port)
        stalls = Stalls()
        exposition = Exposition(
            shell, self._view, self._registration, identity, self._status, stalls
        )
        monitoring = Server(
            monitoring_app(
                exposition, self._registry, self._why_unready, all_public=settings.public_metrics
            )
        )
        async with asyncio.TaskGroup() as group:
            group.create_task(monitoring.serve([metrics_socket]))
            tasks = [group.create_task(shell.run())]
            with loading():
                await shell.until(lambda: self._view.loaded or self._stopping)
            if not self._stopping:
                shell.starting = False
                log.info("caches loaded", extra={"quotas": len(self._view.manifests)})
                parts: tuple[_Runs, ...] = (stalls, self._readers, *self._controllers)
                tasks += [group.create_task(part.run()) for part in parts]
                await shell.until(lambda: identity.serving or self._stopping)
            if not self._stopping:
                await self._serve_reviews(webhook_socket, exposition)
            shell.send(Stopping(resign=True))
            with suppress(TimeoutError):  # If so, the Lease runs out as after a crash.
                async with asyncio.timeout(settings.lease_seconds):
                    await shell.until(lambda: self._view.has_let_go)
            for task in tasks:
                task.cancel()
            monitoring.should_exit = True

    async def _serve_reviews(self, listener: socket.socket, exposition: Exposition) -> None:
        settings, identity = self._settings, self._identity
        async with Forwarder(settings.webhook_host, lambda: identity.ca_bundle) as forwarder:
            webhook = Webhook(
                self._shell, forwarder, self._advisers, identity, settings, self._registry
            )
            if not settings.public_metrics:
                webhook.app.add_route(PATH, PrivateMetrics(exposition, self._readers).scrape)
            self._webhook = Server(
                webhook.app,
                ssl_context_factory=lambda *_: identity.server_context,
                timeout_lame_duck=settings.shutdown_seconds,
            )
            log.info("ready", extra={"port": settings.port})
            await self._webhook.serve([listener])
            webhook.trail.end_period()
