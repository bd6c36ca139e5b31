"""Reaches the cluster through kubectl, so that all its flags and ways of signing in work.

A command sends all its requests through one `kubectl proxy`. That process alone signs in, and it
keeps the credential in its memory. The other calls of kubectl here only read files.

This module is imported before the proxy starts, so it leaves its slower imports until afterwards.
"""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Self, TypeVar
from urllib.parse import urlencode

from quotatree.cli.plugin.reply import NOT_CONNECTED, Reply
from quotatree.cluster.errors import ApiError, SetupError
from quotatree.core import Json

if TYPE_CHECKING:
    from quotatree.cli.plugin.endpoint import Endpoint

T = TypeVar("T")
R = TypeVar("R")

# Windows has no such sockets. There the proxy has a port, and a secret in front of every path.
UNIX_SOCKETS = hasattr(socket, "AF_UNIX")
# Flux undoes the edits of every manager whose name begins with "kubectl", as the default's does.
_FIELD_MANAGER = "quotatree-plugin"
_AT_ONCE = 8
_TIMEOUT = 70  # The API server's own limit for a request is 60 s.
_TIMEOUT_TO_SIGN_IN = 600  # A person may have to fetch a second factor, or log in with a browser.
_TRIES_WHEN_THROTTLED = 5
_LOG_LINE = re.compile(r"[EWI]\d{4} .*?\] ")  # It begins as `E0102 15:04:05.000000 1 x.go:2] `.
_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_SERVING = b"Starting to serve on "
_BINDING = b'{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding"}'


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    items = list(items)
    if len(items) < 2:
        return list(map(work, items))
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(wait=False)  # A signal ends the command even while a prompt is unanswered.


class Kubectl:
    """Within its `with` block, calls go through a `kubectl proxy` that is this user's alone."""

    def __init__(self, flags: Sequence[str], timeout: float = 0) -> None:
        """`timeout` is the seconds that a request may take, or 0 for the defaults."""
        self._flags, self._timeout, self._stack = flags, timeout, ExitStack()
        self._prefix = "" if UNIX_SOCKETS else f"/{os.urandom(16).hex()}"
        self._endpoint: Endpoint | None = None
        self._signing_in = threading.Lock()
        self._failure: ApiError | None = None

    def __enter__(self) -> Self:
        folder = self._stack.enter_context(tempfile.TemporaryDirectory())
        where = f"--unix-socket={folder}/api" if UNIX_SOCKETS else "--port=0"
        flags = where, f"--api-prefix={self._prefix}/", "--append-server-path"
        # A credential plugin prompts on kubectl's stderr, and reads its stdin if that is a
        # terminal. So the proxy shares ours. Any other stdin may hold the user's manifests.
        stdin = None if os.isatty(0) else subprocess.DEVNULL
        proxy = self._start("proxy", *flags, stdin=stdin, stderr=None)
        self._proxy = self._stack.enter_context(proxy)
        self._stack.callback(self._proxy.kill)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _start(self, *args: str, stdin: int | None, stderr: int | None) -> subprocess.Popen[bytes]:
        try:
            command = ["kubectl", *self._flags, *args]
            return subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE, stderr=stderr)
        except FileNotFoundError as error:
            raise SetupError("kubectl is not on the PATH") from error

    def output(self, *args: str, stdin: bytes = b"") -> str:
        """Run a kubectl command that needs no cluster. One that does would sign in again."""
        with self._start(*args, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            printed, errors = process.communicate(stdin)
        if process.returncode:
            raise SetupError(_complaint(errors))
        return printed.decode()

    def _read_address(self) -> str:
        """Before it serves, kubectl may ask on stdout for a user's name and password."""
        assert self._proxy.stdout
        while printed := os.read(self._proxy.stdout.fileno(), 4096):
            prompt, serving, address = printed.partition(_SERVING)
            print(prompt.decode(errors="replace"), end="", file=sys.stderr, flush=True)
            if serving:
                return address.decode().strip()
        raise ApiError(0, NOT_CONNECTED)

    def _sign_in(self) -> "Endpoint":
        """Send one request ahead of all others, and none after it if it fails.

        kubectl runs a credential plugin for each request until it has a credential, so a person
        who declines would be asked again for every request that is waiting.
        """
        with self._signing_in:
            if self._failure:
                raise self._failure
            if not self._endpoint:
                from quotatree.cli.plugin.endpoint import Endpoint

                url, seconds = f"{self._prefix}/version", self._timeout or _TIMEOUT_TO_SIGN_IN
                try:
                    self._endpoint = Endpoint(self._read_address(), is_a_file=UNIX_SOCKETS)
                    self._endpoint.exchange("GET", url, {}, None, seconds)
                except ApiError as error:
                    self._failure = error
                    raise
            return self._endpoint

    def send(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        accept: str = "",
        applier: str = "",
        **query: str,
    ) -> Reply:
        """A patch is a merge patch, or else a server-side apply by the field manager `applier`."""
        patch = "application/apply-patch+yaml" if applier else "application/merge-patch+json"
        style = patch if method == "PATCH" else "application/json"
        headers = {"Content-Type": style, "Accept": accept or "application/json"}
        if body is not None:
            query["fieldManager"] = applier or _FIELD_MANAGER
        data = None if body is None else json.dumps(body).encode()
        endpoint, url = self._sign_in(), f"{self._prefix}{path}?{urlencode(query)}"
        for _ in range(_TRIES_WHEN_THROTTLED):
            reply = endpoint.exchange(method, url, headers, data, self._timeout or _TIMEOUT)
            if reply.code != 429 or "denied the request" in reply.message:
                break
            time.sleep(1)
        return reply

    def get(self, path: str, *, accept: str = "", **query: str) -> Json | None:
        """Return an object or a list, or None if it does not exist."""
        reply = self.send("GET", path, accept=accept, **query)
        if not reply.ok and reply.code != 404:
            raise ApiError(reply.code, reply.message)
        return reply.body if reply.ok else None

    def items(self, path: str, *, metadata_only: bool = False, **query: str) -> list[Json] | None:
        """Return a collection, which is empty if the kind does not exist, or None if forbidden."""
        try:
            found = self.get(path, accept=_METADATA if metadata_only else "", **query)
        except ApiError as error:
            if error.code == 403:
                return None
            raise
        return list((found or {}).get("items") or ())

    def current_namespace(self) -> str:
        """Return the namespace that kubectl would use: the context's, the pod's or "default".

        kubectl has no command that prints it. But it fills it in for a ServiceAccount that is
        bound without one, and with --local it needs no cluster for that.
        """
        bind = "set", "subject", "--local", "--filename=-", "--serviceaccount=:any"
        return self.output(*bind, "--output=jsonpath={..namespace}", stdin=_BINDING)

    def manifests(self, *flags: str, stdin: bytes) -> Iterator[Json]:
        """Read files as kubectl does. Their kinds need not be served yet."""
        text = self.output(
            "patch", "--local", "--type=merge", "-p", "{}", "-o", "json", *flags, stdin=stdin
        )
        decoder, start = json.JSONDecoder(), text.find("{")
        while start >= 0:
            obj, end = decoder.raw_decode(text, start)
            yield obj
            start = text.find("{", end)


def _complaint(printed: bytes) -> str:
    """client-go's log repeats the error, so it is used only if there is nothing else."""
    lines = printed.decode(errors="replace").splitlines()
    plain = [line for line in lines if not _LOG_LINE.match(line)]
    said = " ".join(plain) or _LOG_LINE.sub("", lines[-1] if lines else "kubectl failed")
    return said.removeprefix("error: ").replace("passed to patch", "in the files")
