"""What the plugin makes of its flags and says of quotas. No control plane is needed."""

import time
from argparse import ArgumentTypeError
from importlib.metadata import version
from types import SimpleNamespace

import pytest

from quotatree.cli.plugin.arguments import moment_in
from quotatree.cli.plugin.main import _parser
from quotatree.cli.plugin.raising import choice
from quotatree.cli.plugin.reported import reported_by
from quotatree.cluster import resources
from quotatree.cluster.errors import SetupError
from quotatree.core import names
from quotatree.core.quotas.raises import write_time
from quotatree.core.quotas.reading import read_quota
from tests.support import manifests as m

HNC_QUOTA = m.inside("org", m.hrq({"pods": "1", "secrets": "1"}, kind=names.HNC_HRQS))


@pytest.mark.parametrize("hours", [-1, 1])
def test_a_time_of_day_is_the_next_such_local_time(hours):
    text = time.strftime("%H:%M", time.localtime(time.time() + hours * 3600))
    moment = moment_in(text)
    assert 0 < moment - time.time() <= 25 * 3600
    assert moment_in(write_time(moment)) == moment
    assert time.strftime("%H:%M", time.localtime(moment)) == text


@pytest.mark.parametrize(
    "text", ["tonight", "25:00", "2020-01-01T00:00Z", "9999-12-31", "0001-01-01"]
)
def test_an_end_must_be_a_time_in_the_coming_years(text):
    with pytest.raises(ArgumentTypeError, match="must be a time in the next 3650 days"):
        moment_in(text)


def test_raise_says_that_hncs_kind_has_no_raises():
    lists = {resources.QUOTAS[names.HNC_HRQS].path("org"): [HNC_QUOTA]}
    kubectl = SimpleNamespace(get=lambda _: m.namespace("org"), items=lambda at: lists.get(at, []))
    with pytest.raises(
        SetupError, match="HRQ org/limits limits pods, but HNC's kind has no raises"
    ):
        choice.to_raise(kubectl, [], "org", ["pods"], None)


@pytest.mark.parametrize(
    ("flags", "is_dry"),
    [
        ([], False),
        (["--dry-run"], True),
        (["--dry-run=server"], True),
        (["--dry-run=client"], True),
        (["--dry-run=none"], False),
    ],
)
def test_a_dry_run_does_not_take_the_name_for_its_value(flags, is_dry):
    args = _parser([]).parse_args(["move", *flags, "team", "--to", "org"])
    assert (args.name, args.dry_run) == ("team", is_dry)


def test_a_key_that_hncs_kind_has_no_total_for_is_noted():
    stored = HNC_QUOTA | {"status": {"used": {"pods": "0"}}}
    (note,) = reported_by(read_quota(names.HNC_HRQS, stored), stored).troubles()
    assert "HRQ org/limits has no total for secrets;" in note


def test_the_version_needs_no_command(capsys):
    with pytest.raises(SystemExit, match="0"):
        _parser([]).parse_args(["--version"])
    assert capsys.readouterr().out == f"quotatree {version('quotatree')}\n"
