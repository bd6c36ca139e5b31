"""`quotatree serve` and `quotatree demo`."""

import argparse
import sys
from importlib.metadata import version
from pathlib import Path

from pydantic import ValidationError
from pydantic_settings import SettingsError

from quotatree.cluster.errors import SetupError
from quotatree.settings import Settings


def main() -> int:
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


def read_settings(flags: list[str]) -> Settings:
    try:
        return Settings(_cli_parse_args=flags)
    except SettingsError as error:
        raise SetupError(str(error).removeprefix("error parsing CLI: ")) from error
    except ValidationError as error:
        problems = (
            "".join(f"--{str(field).replace('_', '-')}: " for field in problem["loc"][:1])
            + problem["msg"].removeprefix("Value error, ")
            for problem in error.errors()
        )
        raise SetupError("; ".join(problems)) from error
