import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from quotatree.core import names
from quotatree.core.costs import quantity
from quotatree.core.costs.quantity import CEILING, QuantityError, parse, render
from quotatree.core.quotas.reading import read_quota
from tests.support import manifests as m


@pytest.mark.parametrize(
    ("value", "thousandths"),
    [
        ("100m", 100),
        ("1.5", 1500),
        (1.5, 1500),
        (2, 2000),
        (".5", 500),
        ("1.", 1000),
        (" 1 ", 1000),
        ("+1k", 10**6),
        ("-1m", -1),
        ("1n", 1),
        ("1001u", 2),
        ("7e300", 10**63),
        ("0e300", 0),
        ("1E", 10**21),
        ("1E3", 10**6),
        (1e21, 10**24),
        ("1.5Ki", 1536000),
        ("100Ei", (2**63 - 1) * 1000),
        ("1e100000", CEILING),
        ("1e-100000", 1),
        ("0e999999999", 0),
        pytest.param("9" * 100_000, CEILING, id="many digits"),
        pytest.param(f"1.{'0' * 100_000}1", 1001, id="many decimals"),
        (None, 0),
    ],
)
def test_parses(value, thousandths):
    assert parse(value) == thousandths


@pytest.mark.parametrize(
    "value",
    [
        "",
        "1K",
        "1KiB",
        "1 Gi",
        "1,5",
        "1e",
        "1e1.5",
        "1.2.3",
        "0x10",
        "1_0",
        "\u0661",
        True,
        [],
        float("inf"),
    ],
)
def test_refuses(value):
    with pytest.raises(QuantityError):
        parse(value)


@pytest.mark.parametrize(
    "text", ["0", "1", "1500m", "1k", "1G", "1Gi", "1536Mi", "1000Mi", "-2Gi", "1e21"]
)
def test_renders_as_people_write(text):
    assert render(parse(text), binary=True) == text


@given(st.integers(-CEILING, CEILING), st.integers(0, 70), st.booleans())
def test_rendering_loses_nothing(amount, shift, binary):
    for value in (amount, (amount % 1000 << shift) * 1000, -(amount % 1000 << shift) * 1000):
        assert parse(render(value, binary=binary)) == value


@given(st.text() | st.text("0123456789.+-eEinumkKMGTP"))
def test_any_text_is_a_bounded_amount_or_a_clear_error(text):
    with contextlib.suppress(QuantityError):
        assert abs(parse(text)) <= CEILING


@pytest.mark.parametrize(
    ("key", "hard", "used", "shown"),
    [
        ("memory", "400Gi", "73216Mi", "71.5Gi/400Gi"),
        ("memory", "1024Gi", "1Ti", "1024Gi/1024Gi"),
        ("memory", "400Gi", "64Mi", "64Mi/400Gi"),
        ("memory", "400Gi", "409599Mi", "399.9Gi/400Gi"),
        ("memory", "400Gi", "409601Mi", "400.1Gi/400Gi"),
        ("memory", "1.25Gi", "1280Mi", "1280Mi/1280Mi"),
        ("memory", 2**31, "1536Mi", "1.5Gi/2Gi"),
        ("memory", "10G", "1Gi", "1G/10G"),
        ("cpu", 2, "1500m", "1.5/2"),
        ("cpu", "2000m", "1", "1000m/2000m"),
        ("pods", "1000", "0", "0/1000"),
        ("pods", "1e60", "5", "5/1e60"),
    ],
)
def test_use_is_shown_in_its_limits_unit(key, hard, used, shown):
    (limit,) = read_quota(names.HRQS, m.hrq({key: hard})).limits
    assert f"{limit.brief(quantity.parse(used))}/{limit.brief(limit.hard)}" == shown
