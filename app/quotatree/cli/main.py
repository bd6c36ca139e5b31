"""`quotatree serve` and `quotatree demo`."""

import argparse
import os
import signal
import sys
from pathlib import Path

from quotatree.cluster.errors import SetupError


def main() -> int:
    if sys.argv[1:2] == ["serve"]:
        # A container's first process ignores a signal that it has no handler for, so this comes
        # before any slow import. Until the service takes over, there is nothing to clean up.
        signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])  # The image starts us blocked.
    from importlib.metadata import version

    parser = argparse.ArgumentParser(
        prog="quotatree", description="Quotas for trees of namespaces and for projects."
    )
    parser.add_argument("--version", action="version", version=f"quotatree {version('quotatree')}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("serve", help="run the admission webhook", add_help=False)
    demo = commands.add_parser("demo", help="show quotatree at work on a throwaway control plane")
    demo.add_argument(
        "--keep",
        action="store_true",
        help="leave it running until Ctrl-C, and print its KUBECONFIG",
    )
    demo.add_argument(
        "--binaries",
        type=Path,
        metavar="DIR",
        help="a folder with etcd, kube-apiserver, "
        "kube-controller-manager, kubectl and helm, to fetch nothing",
    )
    args, rest = parser.parse_known_args()
    try:
        # Imported late, so that the service's memory holds nothing of the demo.
        if args.command == "serve":
            from quotatree.settings import read_settings

            settings = read_settings(rest)
            from quotatree.service import serve

            return serve(settings)
        parser.parse_args()
        from quotatree.cli.demo import run_demo

        run_demo(args.binaries, keep=args.keep)
    except SetupError as error:
        print(f"quotatree: {' '.join(str(error).split())}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
