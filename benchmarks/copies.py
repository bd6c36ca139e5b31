"""Fills a cluster cheaply, by copying within etcd what the API server has stored there.

The values are protobuf, so each text that is replaced must keep its length.
"""

import re
from base64 import b64decode, b64encode
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import cast

import aiohttp

from quotatree.core import Json
from quotatree.sandbox.control_plane import ControlPlane

# ServiceAccounts come before their namespaces, so that the controller finds nothing to add.
_PLURALS = "serviceaccounts", "namespaces", "deployments", "replicasets", "pods"
_PAGE_SIZE = 100  # A transaction may have 128 operations.
_UID = re.compile(rb"[0-9a-f]{2}([0-9a-f]{6}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")


async def copy_namespaces(
    plane: ControlPlane, prefix: str, renamings: Sequence[Mapping[str, str]]
) -> None:
    """Copy the namespaces with this prefix, and their workloads, once for each renaming."""
    flags = cast(list[str], plane.etcd.popen.args)
    url = next(flag for flag in flags if flag.startswith("--listen-client-urls=")).partition("=")[2]
    async with aiohttp.ClientSession(url, raise_for_status=True) as etcd:
        for plural in _PLURALS:
            print(f"Copying {plural}", flush=True)
            async for page in _pages(etcd, f"/registry/{plural}/{prefix}".encode()):
                for number, renaming in enumerate(renamings):
                    puts = [{"requestPut": _copy(entry, renaming, number)} for entry in page]
                    await _call(etcd, "txn", {"success": puts})


async def _call(etcd: aiohttp.ClientSession, method: str, request: Json) -> Json:
    async with etcd.post(f"/v3/kv/{method}", json=request) as response:
        return cast(Json, await response.json())


async def _pages(etcd: aiohttp.ClientSession, prefix: bytes) -> AsyncIterator[list[Json]]:
    first, end = prefix, _text(prefix + b"\xff")
    while True:
        request = {"key": _text(first), "range_end": end, "limit": _PAGE_SIZE}
        page = (await _call(etcd, "range", request)).get("kvs")
        if not page:
            return
        yield page
        first = b64decode(page[-1]["key"]) + b"\0"


def _copy(entry: Json, renaming: Mapping[str, str], number: int) -> Json:
    key, value = b64decode(entry["key"]), b64decode(entry["value"])
    for old, new in renaming.items():
        assert len(old) == len(new)
        key = key.replace(old.encode(), new.encode())
        value = value.replace(old.encode(), new.encode())
    # Each copy's uids begin with two letters of its own, which no real uid has.
    letters = bytes(ord("g") + digit for digit in divmod(number, 20))
    return {"key": _text(key), "value": _text(_UID.sub(letters + rb"\1", value))}


def _text(data: bytes) -> str:
    return b64encode(data).decode()
