"""HTTP on one connection, with limits on a request's headers and on the time to send it."""

import asyncio
from typing import cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from quotatree.core.names import REVIEW_SECONDS

# A busy node can hold up either end for seconds, and the API server never repeats a broken call.
REQUEST_SECONDS = REVIEW_SECONDS
# The API server keeps a connection idle for 90 s and never retries, so it must be the one to close.
KEEP_ALIVE_SECONDS = 120
_MAX_HEADER_BYTES = 64 * 2**10
_MAX_HEADERS = 100  # Each takes about 100 bytes of memory, however short it is.


class _OneWrite:
    """Joins the head and body of one answer. Sent apart, they wake the caller twice."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head: bytes | None = None
        self.is_closing, self.close = transport.is_closing, transport.close

    def write(self, data: bytes) -> None:
        if self._head is None:
            self._head = data
        elif not self.is_closing():
            self._transport.write(self._head + data)
            self._head = b""


class HttpProtocol(HttpToolsProtocol):
    """uvicorn would wait for a request, and buffer its headers, without end."""

    _header_bytes: int | None = 0  # It is 0 between requests, and None while a body is being read.
    _request_timer: asyncio.TimerHandle | None = None

    @property
    def is_unused(self) -> bool:
        return self.cycle is None and self._header_bytes == 0

    def data_received(self, data: bytes) -> None:
        if self._header_bytes is not None:
            self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes == 0:
            return
        if (self._header_bytes or 0) > _MAX_HEADER_BYTES or len(self.headers or ()) > _MAX_HEADERS:
            self.transport.abort()
        elif self._request_timer is None:
            self._request_timer = self.loop.call_later(REQUEST_SECONDS, self._cut_short)

    def on_headers_complete(self) -> None:
        # uvicorn answers an error here with a 400, and parses no more.
        if len(self.headers) > _MAX_HEADERS:
            raise ValueError("too many headers")
        if self.pipeline:
            raise ValueError("too many requests were sent ahead of their answers")
        self._header_bytes = None
        super().on_headers_complete()
        # No body follows the head of an answer to HEAD, or of a 100 Continue.
        if self.scope["method"] != "HEAD" and not self.expect_100_continue:
            self.cycle.transport = cast(asyncio.Transport, _OneWrite(self.transport))

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        self._stop_request_timer()
        super().on_message_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        # A timer or a cycle of references would keep the connection's TLS buffers in memory.
        self._stop_request_timer()
        self._unset_keepalive_if_required()
        self.pipeline.clear()
        self.scope = self.cycle = None  # type: ignore[assignment]

    def _cut_short(self) -> None:
        """A body that is late ends here, so that the application can still say what was wrong."""
        if self._header_bytes is not None or self.cycle.response_complete:
            self.transport.abort()
        else:
            self.cycle.keep_alive = False
            super().on_message_complete()

    def _stop_request_timer(self) -> None:
        if self._request_timer:
            self._request_timer.cancel()
            self._request_timer = None
