"""Takes a lost replica's pod out of the Service, long before the node controller would.

The pod is only marked as not ready, so its kubelet undoes a mistake within seconds.
"""

import asyncio
import logging
import time
from collections import Counter

from quotatree.cluster import listing, resources
from quotatree.cluster.client import Client
from quotatree.cluster.errors import ApiError
from quotatree.cluster.shapes import MANIFEST
from quotatree.cluster.shell import Shell
from quotatree.controllers.identity import Identity
from quotatree.core import Json, names
from quotatree.engine.runtime.effects import Succeeded
from quotatree.settings import Settings

log = logging.getLogger(__name__)

_OUR_PODS = {"labelSelector": f"app.kubernetes.io/name={names.APP}"}
_LIST_SECONDS = 10.0  # A new pod is looked after once it has been ready this long at most.
_DIAL_SECONDS = 1.5  # This lets TCP send its first packet twice.
_SILENT_DIALS = 3  # A standby is then given up about as soon as a leader is.


class Peers:
    def __init__(
        self, client: Client, shell: Shell, identity: Identity, settings: Settings
    ) -> None:
        self._client, self._shell, self._identity = client, shell, identity
        self._settings = settings
        self._silent: Counter[str] = Counter()  # By host, the dials in a row that got no answer.
        self._lost: set[str] = set()
        self._woken = asyncio.Event()
        shell.subscribe(Succeeded, self._hear)

    def _hear(self, news: Succeeded) -> None:
        if news.address:
            self._lost.add(news.address.rpartition(":")[0].strip("[]"))
            self._woken.set()

    async def run(self) -> None:
        if self._settings.webhook_url:
            return  # No Service leads to us.
        view, listed_at = self._shell.view, -_LIST_SECONDS
        hosts: list[str] = []
        while True:
            await self._shell.until(lambda: view.leading)
            try:
                if self._lost or time.monotonic() > listed_at + _LIST_SECONDS:
                    hosts, listed_at = await self._take_out_the_lost(), time.monotonic()
            except ApiError as error:
                log.warning("cannot look after the other replicas", extra={"error": str(error)})
                await asyncio.sleep(_DIAL_SECONDS / 3)
                continue
            self._woken.clear()
            await asyncio.gather(*map(self._dial, hosts))
            try:
                async with asyncio.timeout(0 if self._lost or +self._silent else _DIAL_SECONDS):
                    await self._woken.wait()
            except TimeoutError:
                continue

    async def _take_out_the_lost(self) -> list[str]:
        """Return the hosts of the other pods that stay in the Service."""
        settings, lost, hosts = self._settings, set(self._lost), []
        if lost:  # The API server would go on using its open connections.
            self._identity.renew_connections()
        path = resources.PODS.path(settings.namespace)
        for pod in await listing.list_all(self._client, path, MANIFEST, _OUR_PODS):
            status = pod.get("status") or {}
            host, conditions = status.get("podIP"), status.get("conditions") or []
            if not host or host == settings.advertise_address or not any(map(_ready, conditions)):
                continue
            if host in lost:
                await self._mark_unready(pod, conditions)
            else:
                hosts.append(host)
        self._lost -= lost
        self._silent = Counter({host: self._silent[host] for host in hosts})
        return hosts

    async def _mark_unready(self, pod: Json, conditions: list[Json]) -> None:
        unready = {
            "status": "False",
            "reason": "ReplicaLost",
            "message": "its peer cannot reach it",
        }
        marked = [each | unready if _ready(each) else each for each in conditions]
        name, version = pod["metadata"]["name"], pod["metadata"]["resourceVersion"]
        await self._client.patch(
            f"{resources.PODS.path(self._settings.namespace, name)}/status",
            {"metadata": {"resourceVersion": version}, "status": {"conditions": marked}},
        )
        log.warning("took a lost replica out of the Service", extra={"pod": name})

    async def _dial(self, host: str) -> None:
        """Only silence counts. A node that refuses the connection has a kubelet to notice."""
        try:
            async with asyncio.timeout(_DIAL_SECONDS):
                (await asyncio.open_connection(host, self._settings.port))[1].close()
        except ConnectionError:
            pass
        except OSError:  # A timeout, or no route to the host.
            self._silent[host] += 1
            if self._silent[host] >= _SILENT_DIALS:
                self._lost.add(host)
            return
        self._silent[host] = 0


def _ready(condition: Json) -> bool:
    return (condition.get("type"), condition.get("status")) == ("Ready", "True")
