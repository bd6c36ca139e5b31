"""Reaches the cluster through kubectl, so that all its flags and ways of signing in work."""

import json
import re
import subprocess
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from urllib.parse import urlencode

from quotatree.cluster.errors import ApiError, SetupError
from quotatree.core import Json

T = TypeVar("T")
R = TypeVar("R")

_CODES = {"Forbidden": 403, "NotFound": 404}
_REASON = re.compile(r"Error from server \((\w+)\)")
_AT_ONCE = 8


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(work, items))


class Kubectl:
    def __init__(self, flags: Sequence[str]) -> None:
        self._flags = flags

    def run(self, *args: str, stdin: str | None = "") -> subprocess.CompletedProcess[str]:
        """With `stdin` None, kubectl reads ours."""
        try:
            command = ["kubectl", *self._flags, *args]
            return subprocess.run(
                command, input=stdin, capture_output=True, encoding="utf-8", errors="replace"
            )
        except FileNotFoundError as error:
            raise SetupError("kubectl is not on the PATH") from error

    def output(self, *args: str, stdin: str | None = "") -> str:
        done = self.run(*args, stdin=stdin)
        if done.returncode:
            reason = _REASON.search(done.stderr)
            # Lines such as `E0102 15:04:05.000000 ...` are client-go's log, and repeat the error.
            lines = [
                line for line in done.stderr.splitlines() if not re.match(r"[EWI]\d{4} ", line)
            ]
            raise ApiError(
                _CODES.get(reason[1], 500) if reason else 0, " ".join(lines).removeprefix("error: ")
            )
        return done.stdout

    def get(self, path: str, **query: str) -> Json | None:
        """Return an object or a list, or None if it does not exist."""
        try:
            found: Json = json.loads(self.output("get", "--raw", f"{path}?{urlencode(query)}"))
        except ApiError as error:
            if error.code == 404:
                return None
            raise
        return found

    def items(self, path: str, **query: str) -> list[Json] | None:
        """Return a collection, which is empty if the kind does not exist, or None if forbidden."""
        try:
            return list((self.get(path, **query) or {}).get("items") or ())
        except ApiError as error:
            if error.code == 403:
                return None
            raise

    def current_namespace(self) -> str:
        return (
            self.output("config", "view", "--minify", "-o", "jsonpath={..namespace}") or "default"
        )

    def manifests(self, *flags: str) -> Iterator[Json]:
        """Read files as kubectl does, and yield each object with its namespace filled in."""
        text = self.output(
            "create", "--dry-run=client", "--validate=false", "-o", "json", *flags, stdin=None
        )
        decoder, start = json.JSONDecoder(), 0
        while (start := text.find("{", start)) >= 0:
            obj, start = decoder.raw_decode(text, start)
            yield obj
