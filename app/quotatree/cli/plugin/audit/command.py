"""Makes the report that the flags of `audit` choose."""

import argparse
from collections.abc import Callable

from quotatree.cli.plugin import prometheus
from quotatree.cli.plugin.arguments import seconds_in
from quotatree.cli.plugin.audit import cluster, peaks, subtree
from quotatree.cli.plugin.audit.flags import PEAKS_SINCE
from quotatree.cli.plugin.screen import Screen
from quotatree.cli.plugin.view import UserView
from quotatree.cluster.errors import SetupError
from quotatree.core import Json


def run(view: UserView, args: argparse.Namespace) -> tuple[Json, Callable[[Screen, Json], None]]:
    given = vars(args)
    if args.since and not args.prometheus:
        raise SetupError("--since needs --prometheus")
    if given.get("all_namespaces"):
        if args.name or args.prometheus:
            raise SetupError("audit -A takes neither a namespace nor --prometheus")
        return cluster.report(view), cluster.draw
    name = args.name or given.get("namespace") or view.kubectl.current_namespace()
    recorded = None
    if args.prometheus:
        with prometheus.Prometheus.from_flags(args) as server:
            recorded = peaks.read(server, name, args.since or seconds_in(PEAKS_SINCE))
    return subtree.report(view, name, recorded), subtree.draw
