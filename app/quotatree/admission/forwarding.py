"""A standby's calls to the leader."""

import asyncio
import ssl
from collections.abc import Callable
from typing import Self

import aiohttp

from quotatree.cluster.connection import trusting
from quotatree.cluster.lease import Lease

FORWARDED = "x-quotatree-forwarded"
NOT_THE_LEADER = 421

_LEADER_CHECK_SECONDS = 0.1


class Forwarder:
    def __init__(self, lease: Lease, host: str, ca_bundle: Callable[[], str]) -> None:
        self._lease, self._host, self._ca_bundle = lease, host, ca_bundle
        self._tls: tuple[str, ssl.SSLContext] | None = None
        connector = aiohttp.TCPConnector(limit=0)
        self._session = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def forward(self, path: str, body: bytes) -> tuple[int, bytes] | None:
        """Return the leader's status and body, or None if there is no leader that answers.

        Sending a review again is safe, since a hold is keyed by its object.
        """
        leader = self._lease.leader
        if leader is None:
            return None
        call = asyncio.create_task(self._call(f"https://{leader[1]}{path}", body))
        try:
            while not call.done() and self._lease.leader == leader:  # It may be frozen.
                await asyncio.wait([call], timeout=_LEADER_CHECK_SECONDS)
            return call.result() if call.done() else None
        finally:
            call.cancel()

    async def _call(self, url: str, body: bytes) -> tuple[int, bytes] | None:
        bundle = self._ca_bundle()
        if self._tls is None or self._tls[0] != bundle:
            self._tls = (bundle, trusting(bundle))
        headers = {FORWARDED: "1", "content-type": "application/json"}
        try:
            async with self._session.post(
                url,
                data=body,
                headers=headers,
                ssl=self._tls[1],
                server_hostname=self._host,
                allow_redirects=False,
            ) as response:
                answer = response.status, await response.read()
        except (aiohttp.ClientError, OSError):
            return None
        return None if response.status == NOT_THE_LEADER else answer
