"""The flags of `audit`."""

import argparse

from quotatree.cli.plugin import prometheus
from quotatree.cli.plugin.arguments import seconds_in

PEAKS_SINCE = "31d"  # This takes in a Job that runs once a month.


def add_to(parser: argparse.ArgumentParser) -> None:
    prometheus.add_flags(parser, required=False)
    summary = f"how far back to look for peaks; {PEAKS_SINCE} by default"
    parser.add_argument("--since", type=seconds_in, metavar="TIME", help=summary)
