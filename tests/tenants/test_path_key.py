"""A failed call prints the path key to whoever made the request, so the key then changes."""

import json
import socket
import time

from quotatree.sandbox import release
from tests.support import manifests as m
from tests.support.api import Api, eventually
from tests.support.fleet import Fleet
from tests.support.reviews import key_and_tls, post, review

MINUTE = 60  # The least time between two changes.


def hang_up(admin, replica, body, sent):
    """Send the first bytes of a review, and leave before the verdict."""
    key, tls = key_and_tls(admin)
    head = f"POST /validate/usage/{key} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n"
    plain = socket.create_connection(("127.0.0.1", replica.port), 30)
    with tls.wrap_socket(plain, server_hostname="127.0.0.1") as connection:
        connection.sendall(head.encode() + body[:sent])
        time.sleep(0.2)  # The caller's patience.


def test_the_key_changes_after_a_failed_call_but_not_often_or_for_a_hang_up(own_plane):
    release.install(own_plane)
    with Fleet(own_plane) as fleet, Api(own_plane) as admin:

        def key():
            return key_and_tls(admin)[0]

        def fail_a_call():
            assert post(admin, replica.port, b"not a review").status_code == 400

        def key_after_another_failure():
            fail_a_call()
            return key()

        replica = fleet.start("--path-key-seconds=86400")
        _, _, a = admin.tree({"secrets": "1"}, children=1)
        first, began = key(), time.monotonic()
        # For over a minute, so that it is not the limit on changes that keeps the key.
        while time.monotonic() - began < MINUTE + 5:
            # One of these takes a hold that never lands, and the later ones wait for it.
            body = json.dumps(review(m.secret(), a, "secrets")).encode()
            for sent in (0, len(body) // 2, len(body)):
                hang_up(admin, replica, body, sent)
            assert key() == first

        failed_at = time.monotonic()
        fail_a_call()
        eventually(lambda: key() != first)
        second = key()
        eventually(lambda: key_after_another_failure() != second, seconds=2 * MINUTE)
        assert time.monotonic() - failed_at >= MINUTE
        admin.make(m.secret(), a)
