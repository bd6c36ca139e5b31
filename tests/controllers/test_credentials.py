import base64
import hashlib
import json
import time

import msgspec
import pytest

from quotatree.cluster.errors import SetupError
from quotatree.controllers.credentials import from_secret, issue, renewed

HOST, DAY = "quotatree.quotatree-system.svc", 86400


def stored(document):
    text = json.dumps(document).encode()
    fields = {"credentials.json": text, "sha256": hashlib.sha256(text).hexdigest().encode()}
    return {name: base64.b64encode(value).decode() for name, value in fields.items()}


def test_format_1_opens_whole():
    """Spelled out here, so that no change to the code can change what users have stored."""
    issued = issue(HOST, 1_800_000_000, DAY)
    document = {
        "format": 1,
        "host": HOST,
        "certificates": [{"ca": issued.ca, "certificate": issued.certificate, "key": issued.key}]
        * 3,
        "certificatesMovedAt": 1_800_000_000.0,
        "keys": ["a", "b", "c"],
        "keysMovedAt": 1_800_000_001.0,
        "mountedCas": [issued.ca],
    }
    assert json.loads(msgspec.json.encode(from_secret(stored(document)))) == document


def test_a_newer_format_is_never_overwritten():
    with pytest.raises(SetupError, match="format 2"):
        from_secret(stored({"format": 2}))


def test_what_is_in_use_was_handed_out_a_step_before_and_is_far_from_expiry():
    now = time.time()
    old = renewed(None, HOST, now, 90 * DAY, 7 * DAY)
    seen = set()
    for day in range(200):
        new = renewed(old, HOST, now + day * DAY, 90 * DAY, 7 * DAY)
        assert new.certificates[1] in old.certificates
        assert old.certificates[1] in new.certificates
        assert new.keys[1] in old.keys
        assert old.keys[1] in new.keys
        assert new.certificates[1].expires_at() > now + (day + 25) * DAY
        seen.add(new.certificates[1])
        old = new
    assert len(seen) == 7


@pytest.mark.parametrize(("host", "days"), [(HOST, 100), ("elsewhere", 0)])
def test_useless_certificates_are_replaced_at_once(host, days):
    now = time.time()
    old = renewed(None, HOST, now, 90 * DAY, 600)
    new = renewed(old, host, now + days * DAY, 90 * DAY, 600)
    assert new.host == host
    assert not set(new.certificates) & set(old.certificates)
