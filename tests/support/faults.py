"""A proxy in front of the real API server that delays, drops and refuses on command."""

import asyncio
import json
import ssl
from collections import Counter

import aiohttp
from aiohttp import web

from quotatree.sandbox.process import free_port
from quotatree.sandbox.proxy import Background


class FaultProxy:
    """Each set holds resource names, such as `configmaps`."""

    def __init__(self, plane):
        self._plane, self._port = plane, free_port()
        self.url = f"https://127.0.0.1:{self._port}"
        self.delayed = set()  # Watch events wait, and so does the end of the watch.
        self.gone = set()  # The next watch gets a 410.
        self.slow_lists = set()
        self.slow_later_pages = set()
        self.failing = set()
        self.cut_off = False  # Nothing is answered at all.
        self.throttled = False  # All but the Lease gets a 429.
        self.injected = {}  # A line to put into a watch.
        self.seen = Counter()  # By verb and resource.
        self._cuts = Counter()

    def __enter__(self):
        self._background = Background()
        self._background.call(self._start())
        return self

    def __exit__(self, *_):
        self._background.call(self._stop())
        self._background.close()

    def cut(self, resource):
        """Break its watches in the middle of a line, losing whatever was delayed."""
        self._cuts[resource] += 1

    async def _start(self):
        folder = self._plane.folder
        connector = aiohttp.TCPConnector(
            ssl=ssl.create_default_context(cafile=self._plane.ca_file), limit=0
        )
        self._session = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout())
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(folder / "tls.crt", folder / "tls.key")
        self._runner = web.ServerRunner(
            web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.1
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, ssl_context=tls).start()

    async def _stop(self):
        await self._runner.cleanup()
        await self._session.close()

    async def _handle(self, request):
        parts = request.path.removesuffix("/status").split("/")
        watch, listing = "watch" in request.query, "continue" in request.query
        resource = parts[-1] if watch or listing or request.method == "POST" else parts[-2]
        whole_list = listing and "fieldSelector" not in request.query
        self.seen["watch" if watch else "list" if whole_list else request.method, resource] += 1
        slow = self.slow_later_pages if request.query.get("continue") else self.slow_lists
        while self.cut_off or (whole_list and resource in slow):
            await asyncio.sleep(0.02)
        if resource in self.failing:
            return web.json_response({"message": "the list fails"}, status=500)
        if self.throttled and resource != "leases":
            return web.json_response({"message": "too many requests"}, status=429)
        if watch and resource in self.gone:
            self.gone.remove(resource)
            return web.Response(text=json.dumps({"type": "ERROR", "object": {"code": 410}}) + "\n")
        headers = {
            k: v for k, v in request.headers.items() if k.lower() not in ("host", "content-length")
        }
        url, body = self._plane.url + request.path_qs, await request.read()
        async with self._session.request(
            request.method, url, headers=headers, data=body
        ) as upstream:
            if watch and upstream.status == 200:
                return await self._stream(request, upstream, resource)
            return web.Response(
                status=upstream.status, body=await upstream.read(), content_type="application/json"
            )

    async def _stream(self, request, upstream, resource):
        response, cuts = web.StreamResponse(), self._cuts[resource]
        await response.prepare(request)
        while cuts == self._cuts[resource]:
            if not self.cut_off and resource not in self.delayed:
                if data := upstream.content.read_nowait() or self.injected.pop(resource, b""):
                    await response.write(data)
                elif upstream.content.at_eof():
                    return response
            await asyncio.sleep(0.005)
        await response.write(b'{"type":"ADD')
        request.transport.close()
        return response
