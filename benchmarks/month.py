"""`python -m benchmarks.month`: how long a report of 2,000 namespaces' month takes."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.prometheus import RECORDS, TAKING_A_MONTH, Server, encoded, running
from benchmarks.report import Figure, hardware, table
from quotatree.cli.plugin.report.period import HOUR, month_in

_MONTH = "2025-01"
_PERIOD = month_in(_MONTH)
_NAMESPACES, _TREE_SIZE = 2000, 10
_KEYS = ("pods", "requests.cpu", "requests.memory")

Labels = dict[str, str]


def _namespaces() -> Iterator[tuple[str, str]]:
    """Yield each namespace with its parent. Each root has an HRQ."""
    for number in range(_NAMESPACES):
        root = number - number % _TREE_SIZE
        yield f"team-{number}", "" if number == root else f"team-{root}"


def _series() -> Iterator[tuple[Labels, list[str], list[Labels]]]:
    """Yield labels, the records that have them, and what the scraped series have beside them."""
    of_use = ["hours_with_data", "resource_hours", "peak"]
    yield {}, ["hours_scraped"], [{"__name__": "quotatree_quotas"}]
    for name, parent in _namespaces():
        placed = {"namespace": name, "parent": parent}
        yield placed, ["parent_last_seen"], [{"__name__": "quotatree_namespace_parent"}]
        for key in _KEYS:
            labels = {"namespace": name, "resource": key}
            yield labels, of_use, [{"__name__": "quotatree_subtree_usage"}]
            if not parent:
                hrq = "quotatree_hierarchical_quota"
                scraped = [{"__name__": hrq, "type": each} for each in ("used", "hard")]
                yield labels | {"name": "limits"}, [*of_use, "limit", "hours_near_limit"], scraped
                refusing = {"kind": "HierarchicalResourceQuota", "enforcement": "deny"}
                counter = {"__name__": "quotatree_key_refusals_total"}
                yield labels | refusing | {"name": "limits"}, ["refusals"], [counter]


def _load(server: Server) -> None:
    """Write a month of records, and the last two hours of scrapes for the rules to work on."""
    times = range(_PERIOD.start + HOUR + HOUR // 2, _PERIOD.end + 2 * HOUR, HOUR)
    hourly = encoded((at, 1 - at // HOUR % 24 / 97) for at in times)
    scrapes = encoded((at, at // 600) for at in range(_PERIOD.end - 2 * HOUR, _PERIOD.end, 30))
    for labels, records, scraped in _series():
        for record in records:
            server.write(labels | {"__name__": f"quotatree:{record}:1h"}, hourly)
        for more in scraped:
            server.write(labels | more, scrapes)


def _report(server: Server, *flags: str) -> tuple[float, bytes]:
    command = [sys.executable, "-m", "quotatree.cli.plugin", "report", f"--month={_MONTH}"]
    began = time.monotonic()
    printed = subprocess.check_output(
        [*command, f"--prometheus={server.url}", *flags], env=os.environ | {"no_proxy": "*"}
    )
    return time.monotonic() - began, printed


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        running(Path(folder), {}, *TAKING_A_MONTH) as server,
    ):
        _load(server)
        as_tree = [_report(server)[0] for _ in range(3)]
        as_json, printed = _report(server, "-ojson")
        assert len(json.loads(printed)["trees"]) == _NAMESPACES // _TREE_SIZE
        began = time.monotonic()
        for rule in RECORDS:
            assert server.ask("query", query=rule["expr"], time=_PERIOD.end + 1)["result"]
        figures = [
            Figure("A month's report, as a tree", as_tree, "s"),
            Figure("A month's report, as JSON", [as_json], "s"),
            Figure("One hour's recording rules", [time.monotonic() - began], "s"),
        ]
    print(f"{hardware()}\n\n{table(figures)}")


if __name__ == "__main__":
    main()
