"""Speaks HTTP with `kubectl proxy`."""

import http.client
import re
import socket

import msgspec

from quotatree.cli.plugin.reply import NOT_CONNECTED, Reply
from quotatree.cluster.errors import ApiError


class _SocketConnection(http.client.HTTPConnection):
    def __init__(self, path: str, timeout: float) -> None:
        super().__init__("localhost", timeout=timeout)
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(self._path)


class Endpoint:
    def __init__(self, address: str, *, is_a_file: bool) -> None:
        """The address is that of a Unix socket, or else a host and a port."""
        self.address = address
        self._connect = _SocketConnection if is_a_file else http.client.HTTPConnection

    def exchange(
        self, method: str, url: str, headers: dict[str, str], data: bytes | None, seconds: float
    ) -> Reply:
        connection = self._connect(self.address, timeout=seconds)
        try:
            connection.request(method, url, data, headers)
            response = connection.getresponse()
            content = response.read()
        except (OSError, http.client.HTTPException) as error:
            raise ApiError(0, f"no answer from the cluster: {error}") from error
        finally:
            connection.close()
        if response.status == 401:
            raise ApiError(401, "you must be logged in to the cluster (Unauthorized)")
        warnings = list(map(_warning, response.headers.get_all("Warning", ())))
        if "json" in response.getheader("Content-Type", ""):
            return Reply(response.status, msgspec.json.decode(content), warnings)
        text = content.decode(errors="replace")
        if response.status == 500:  # The proxy could not get through. An older one sends no text.
            raise ApiError(0, text or NOT_CONNECTED)
        if response.status > 500 and not text:
            raise ApiError(0, f"no answer from the cluster: HTTP {response.status}")
        return Reply(response.status, {"message": text}, warnings)


def _warning(header: str) -> str:
    """A header is `299 - "TEXT"`."""
    text = header.encode("latin-1").decode(errors="replace").partition('"')[2].removesuffix('"')
    return re.sub(r"\\(.)", r"\1", text)
