"""Connections that never finish are closed, and crowd out nobody."""

import asyncio
import math
import resource
import socket
import ssl
import threading
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest
import uvloop

from quotatree.cluster.connection import load_key_pair
from quotatree.controllers.credentials import from_secret
from quotatree.listeners.acceptor import MAX_STRANGERS
from quotatree.listeners.protocol import REQUEST_SECONDS
from quotatree.sandbox.proxy import Background
from tests.support import manifests as m
from tests.support.api import at_once, codes
from tests.support.fleet import peak_memory
from tests.support.reviews import key_and_tls

HOME, ELSEWHERE = "127.0.0.1", "127.0.0.2"
HALF_A_HELLO = b"\x16\x03\x01"
HALF_A_REQUEST = b"POST /validate/usage HTTP/1.1\r\nHost: x\r\n"


@pytest.fixture
def replica(fleet):
    """It starts with as few files as a container may have, and the test then takes all it can."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (512, hard))
    try:
        replica = fleet.start()
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        yield replica
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


class Crowd(threading.Thread):
    """Opens connections that send one thing, and then wait to be closed."""

    def __init__(self, size, source, port, tls, sent):
        super().__init__()
        self._source = source
        self.size, self._port, self._tls, self._sent = size, port, tls, sent
        self.lives = []  # For each connection, the seconds from when it was open until it closed.

    def run(self):
        uvloop.run(self._open_all())

    async def _open_all(self):
        dialling = asyncio.Semaphore(64)
        await asyncio.gather(*(self._open(dialling) for _ in range(self.size)))

    async def _open(self, dialling):
        async with dialling:
            dialled = time.monotonic()
            try:
                reader, writer = await asyncio.open_connection(
                    "127.0.0.1", self._port, ssl=self._tls, local_addr=(self._source, 0)
                )
            except ConnectionResetError:  # It was closed before its handshake had ended.
                self.lives.append(time.monotonic() - dialled)
                return
        opened = time.monotonic()
        writer.write(self._sent)
        with suppress(OSError):
            await asyncio.wait_for(reader.read(), 60)
        self.lives.append(time.monotonic() - opened)
        writer.transport.abort()


def open_files(replica):
    return len(list(Path(f"/proc/{replica.process.popen.pid}/fd").iterdir()))


def test_crowds_are_closed_in_seconds_while_reviews_and_probes_go_on(replica, admin):
    _, _, child = admin.tree({"secrets": "0"}, children=1)
    before, tls = peak_memory(replica), key_and_tls(admin)[1]
    crowds = [
        Crowd(1536, ELSEWHERE, replica.port, None, HALF_A_HELLO),
        Crowd(1536, ELSEWHERE, replica.port, tls, HALF_A_REQUEST),
        Crowd(8000, HOME, replica.port, None, HALF_A_HELLO),  # That is the API server's address.
        Crowd(1536, HOME, replica.metrics_port, None, HALF_A_REQUEST),
    ]
    for crowd in crowds:
        files, writers, peak = [], 0, peak_memory(replica)
        crowd.start()
        while not files or len(crowd.lives) < crowd.size - MAX_STRANGERS:
            writers = min(writers + 8, 40)  # The API server keeps 25, so it has to dial new ones.
            verdicts = at_once(lambda _: admin.create(m.secret(), child), range(writers))
            assert codes(verdicts) == {403: writers}
            assert replica.get("/readyz")
            files.append(open_files(replica))
            assert crowd.is_alive() or len(crowd.lives) == crowd.size
            crowd.join(0.2)
        files.append(open_files(replica))
        assert peak_memory(replica) - peak < 80 * 2**20  # Without a bound, 8,000 take 512 MiB.
        ports = 2 if crowd is crowds[-1] else 1  # The last of the crowd before are still there.
        assert max(files) < ports * MAX_STRANGERS + 200
        if crowd is not crowds[1]:  # A crowd that makes handshakes may time out as it grows.
            assert max(files) > MAX_STRANGERS
    for crowd in crowds:
        crowd.join()
        assert len(crowd.lives) == crowd.size
        assert max(crowd.lives) < 3 * REQUEST_SECONDS
    assert peak_memory(replica) - before < 2 * 80 * 2**20  # That is a crowd's worth for each port.
    log = replica.process.log.read_text()
    assert "cannot accept" not in log
    assert "traceback" not in log


def test_a_review_gets_its_verdict_although_its_connection_stalls_for_seconds(
    replica, fleet, admin
):
    """One stalls in its handshake and one in its body, as they do on a starved node."""
    _, _, child = admin.tree({"secrets": "0"}, children=1)
    large = m.secret() | {"stringData": {"text": "x" * 50_000}}
    stalls_after = [1, 20_000]

    async def pump(source, target, stall_after=math.inf):
        with suppress(OSError):
            while data := await source.read(4096):
                if (stall_after := stall_after - len(data)) < 0:
                    stall_after = math.inf
                    await asyncio.sleep(6)
                target.write(data)
        target.close()

    async def relay(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(HOME, replica.port)
        stall_after = stalls_after.pop() if stalls_after else math.inf
        with suppress(asyncio.CancelledError):
            await asyncio.gather(pump(reader, far_writer, stall_after), pump(far_reader, writer))

    with closing(Background()) as background:
        slow = background.call(asyncio.start_server(relay, HOME, 0))
        fleet.front.backends = [slow.sockets[0].getsockname()[1], replica.port]
        while stalls_after:
            verdicts = at_once(lambda _: admin.create(large, child), range(40))
            assert codes(verdicts) == {403: 40}


def test_the_api_server_repeats_a_review_that_meets_the_closing_of_a_spare_connection(
    replica, fleet, admin
):
    """Our last words on an unused connection are played to the API server in answer to a review."""
    _, _, child = admin.tree({"secrets": "0"}, children=1)
    plain = socket.create_connection((HOME, replica.port), 30, (ELSEWHERE, 0))
    tls = key_and_tls(admin)[1]
    with tls.wrap_socket(plain, server_hostname=HOME) as spare, ExitStack() as crowd:
        assert replica.get("/readyz")  # Its end of the handshake has ended by now.
        for _ in range(MAX_STRANGERS):
            crowd.enter_context(socket.create_connection((HOME, replica.port), 30))
        last_words = spare.recv(4096)
        assert spare.recv(1) == b""

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    served = from_secret(admin.get(m.OUR_SECRET)["data"]).certificates[1]
    load_key_pair(tls, served.certificate, served.key)
    heard = []

    def close_one(listener):
        """The API server may give a new connection up unused, once another has become free."""
        while not heard:
            fleet.front.backends = [listener.getsockname()[1], replica.port]
            with (
                suppress(ssl.SSLEOFError, ConnectionError),
                tls.wrap_socket(listener.accept()[0], server_side=True) as connection,
            ):
                fleet.front.backends = [replica.port]
                if request := connection.recv(4096):
                    heard.append(request)
                    connection.sendall(last_words)
                    with suppress(OSError):
                        connection.unwrap()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        closer = threading.Thread(target=close_one, args=(listener,))
        closer.start()
        while closer.is_alive():
            verdicts = at_once(lambda _: admin.create(m.secret(), child), range(40))
            assert codes(verdicts) == {403: 40}
    assert heard[0].startswith(b"POST /validate/usage/")
