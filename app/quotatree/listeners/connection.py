"""One caller's connection, from before its TLS handshake until it is closed.

A connection is a *stranger* until a request on it has shown the path key, or a token that may read
metrics. A stranger's life is short, unless it may be a *spare*: one that the API server dialled in
a burst and has not needed yet.
"""

import socket
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Protocol

from uvicorn import Config
from uvicorn.server import ServerState

from quotatree.listeners.protocol import KEEP_ALIVE_SECONDS, REQUEST_SECONDS, HttpProtocol

_ANSWER_SECONDS = 10.0  # Prometheus waits this long for an answer by default.
_TRUST = "trust"
# The API server may take a spare just as we close it to make room. It never repeats a review after
# a broken connection, but it does after this answer.
_ASK_AGAIN = (
    b"HTTP/1.1 429 Too Many Requests\r\n"
    b"retry-after: 0\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
)
_LINGER_SECONDS = 0.1  # Time for that answer to leave, and to cross the cluster's network.


def trust(scope: Mapping[str, Any]) -> None:
    """Say that the connection of this request is no stranger."""
    if note := scope.get("state", {}).get(_TRUST):
        note()


class Owner(Protocol):
    def trusts_host(self, host: str) -> bool: ...
    def trust(self, connection: "Connection") -> None: ...
    def forget(self, connection: "Connection") -> None: ...


class Connection(HttpProtocol):
    def __init__(
        self, accepted: socket.socket, host: str, owner: Owner, config: Config, state: ServerState
    ) -> None:
        super().__init__(config, state, {_TRUST: self._trust})
        self.host, self.accepted_at = host, time.monotonic()
        self._socket, self._owner = accepted, owner
        self._deadline = self.loop.call_later(REQUEST_SECONDS, self._end_stay)

    @property
    def is_answering(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    async def open(self, tls: ssl.SSLContext | None) -> None:
        try:
            await self.loop.connect_accepted_socket(lambda: self, self._socket, ssl=tls)
        except OSError:  # The handshake failed, so `connection_lost` will not be called.
            self._forget()

    def connection_lost(self, exc: Exception | None) -> None:
        self._forget()
        super().connection_lost(exc)

    def drop(self) -> None:
        """Close the connection, whether or not the caller takes part."""
        self._forget()
        if self.transport is None:
            # The event loop has the socket during a handshake, and closes it when it sees this.
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
        elif self.scheme == "https" and self.is_unused and not self.transport.is_closing():
            self.transport.write(_ASK_AGAIN)
            self.transport.close()
            self.loop.call_later(_LINGER_SECONDS, self.transport.abort)
        else:
            self.transport.abort()

    def _end_stay(self) -> None:
        """A spare is left for the API server to close, as any of its idle connections is."""
        if self.transport and self.is_unused and self._owner.trusts_host(self.host):
            self._deadline = self.loop.call_later(KEEP_ALIVE_SECONDS, self._dismiss)
        else:
            self._dismiss()

    def _dismiss(self) -> None:
        if self.cycle is None:
            self.drop()
        else:
            self.shutdown()  # This lets an answer finish.
            self._deadline = self.loop.call_later(_ANSWER_SECONDS, self.drop)

    def _trust(self) -> None:
        # Later requests on this connection then have nothing to do.
        if self.app_state.pop(_TRUST, None):
            self._deadline.cancel()
            self._owner.trust(self)

    def _forget(self) -> None:
        self.app_state.clear()
        self._deadline.cancel()
        self._owner.forget(self)
