"""Who is closed at each bound. The server runs in this process, with small bounds."""

import asyncio
import socket
import time
from contextlib import ExitStack, suppress

import pytest
from fastapi import FastAPI, Request

from quotatree.listeners import acceptor, connection, protocol
from quotatree.listeners.server import Server, bind
from quotatree.sandbox.proxy import Background

HOME, ELSEWHERE = "127.0.0.1", "127.0.0.2"


@pytest.fixture
def dial(monkeypatch):
    monkeypatch.setattr(acceptor, "MAX_STRANGERS", 3)
    monkeypatch.setattr(acceptor, "MAX_TRUSTED", 2)
    set_seconds(monkeypatch, 60)
    app = FastAPI()

    @app.get("/{path}")
    async def answer(http: Request, path: str):
        if path in ("key", "busy"):
            connection.trust(http.scope)
        if path == "busy":
            await http.receive()
            await http.receive()  # This ends when the caller hangs up.
        if path == "slow":
            await asyncio.sleep(1)
        return await http.body() if path == "echo" else None

    server, listener, background = Server(app), bind(HOME, 0), Background()

    async def start():
        serving = asyncio.create_task(server.serve([listener]))
        while not server.started:
            await asyncio.sleep(0.01)
        return serving

    def dial(source=HOME):
        opened = socket.create_connection(listener.getsockname(), 20, (source, 0))
        return sockets.enter_context(opened)

    serving = background.call(start())
    with ExitStack() as sockets:
        yield dial
    server.should_exit = True
    background.call(asyncio.wait_for(serving, 30))
    background.close()


def set_seconds(monkeypatch, seconds):
    for module in (connection, protocol):
        monkeypatch.setattr(module, "REQUEST_SECONDS", seconds)


def request(path, headers=""):
    return f"GET /{path} HTTP/1.1\r\n{headers}\r\n".encode()


def is_answered(caller, path="open", headers=""):
    with suppress(ConnectionError):
        caller.sendall(request(path, headers))
        return caller.recv(4096).startswith(b"HTTP/1.1 200")
    return False


def until_closed(caller):
    heard = b""
    with suppress(ConnectionError):
        while more := caller.recv(4096):
            heard += more
    return heard


def test_the_oldest_stranger_makes_room_and_not_an_older_caller_with_the_key(dial):
    trusted = dial()
    assert is_answered(trusted, "key")
    oldest, *others = [dial() for _ in range(4)]
    assert until_closed(oldest) == b""
    assert all(map(is_answered, [trusted, *others]))


def test_a_stranger_from_where_the_key_was_shown_goes_last(dial):
    assert is_answered(dial(), "key")
    callers = [dial(), *(dial(ELSEWHERE) for _ in range(3))]
    assert until_closed(callers.pop(1)) == b""
    assert all(map(is_answered, callers))


def test_a_burst_from_where_the_key_was_shown_waits_and_loses_nothing(dial, monkeypatch):
    monkeypatch.setattr(acceptor, "MAX_TRUSTED", 20)
    monkeypatch.setattr(acceptor, "_GRACE_SECONDS", 60)
    assert is_answered(dial(), "key")
    burst = [dial() for _ in range(10)]
    time.sleep(0.2)  # The callers are slow to send.
    assert [is_answered(caller, "key") for caller in burst] == [True] * 10


def test_callers_with_the_key_are_bounded_too_and_an_idle_one_goes_first(dial):
    busy, idle, newest = dial(), dial(), dial()
    assert is_answered(busy, "key")
    busy.sendall(request("busy"))
    assert is_answered(idle, "key")
    assert is_answered(newest, "key")
    assert until_closed(idle) == b""
    busy.setblocking(False)
    with pytest.raises(BlockingIOError):
        busy.recv(1)


def test_time_runs_out_for_strangers_and_for_headers_but_not_for_an_answer(dial, monkeypatch):
    set_seconds(monkeypatch, 0.5)
    trusted = dial()
    assert is_answered(trusted, "key")
    silent, slow = dial(ELSEWHERE), dial()
    slow.sendall(request("slow"))
    assert until_closed(silent) == b""
    assert until_closed(slow).startswith(b"HTTP/1.1 200")
    assert is_answered(trusted)
    trusted.sendall(b"GET /")
    assert until_closed(trusted) == b""


def test_a_late_body_is_cut_short_and_its_connection_closed(dial, monkeypatch):
    trusted = dial()
    assert is_answered(trusted, "key")
    set_seconds(monkeypatch, 0.5)
    trusted.sendall(request("echo", "content-length: 9\r\n") + b"half")
    assert until_closed(trusted).endswith(b'"half"')


def test_an_answer_with_no_body_is_sent_too(dial):
    caller = dial()
    caller.sendall(b"HEAD /open HTTP/1.1\r\n\r\n")
    assert caller.recv(4096).startswith(b"HTTP/1.1 200")


def test_a_spare_from_where_the_key_was_shown_stays_as_long_as_an_idle_connection(
    dial, monkeypatch
):
    assert is_answered(dial(), "key")
    set_seconds(monkeypatch, 0.5)
    spare, silent = dial(), dial(ELSEWHERE)
    assert until_closed(silent) == b""
    assert is_answered(spare, "key")
    monkeypatch.setattr(connection, "KEEP_ALIVE_SECONDS", 0.1)
    assert until_closed(dial()) == b""


def test_short_headers_and_requests_cannot_be_piled_up(dial):
    assert is_answered(dial(), headers="a:\r\n" * 100)
    assert not is_answered(dial(), headers="a:\r\n" * 101)
    endless, hasty = dial(), dial()
    endless.sendall(b"GET / HTTP/1.1\r\n" + b"a:\r\n" * 200)
    assert until_closed(endless) == b""
    hasty.sendall(request("open") * 50)
    assert until_closed(hasty).startswith(b"HTTP/1.1 400")
