"""The plugin's flags, and the way from a command to its output."""

import argparse
import json
import sys
from collections.abc import Callable

import yaml

from quotatree.cli.plugin import check, describe, move, project, tree
from quotatree.cli.plugin.screen import Screen, printable
from quotatree.cli.plugin.view import View
from quotatree.cluster.errors import ApiError, SetupError
from quotatree.cluster.kubectl import Kubectl
from quotatree.core import Json
from quotatree.core.ledger.placement import is_namespace_name
from quotatree.core.quotas.validation import quoted

_PASSED_ON = (
    "context",
    "kubeconfig",
    "as",
    "as-group",
    "cluster",
    "user",
    "server",
    "token",
    "request-timeout",
)


def _namespace(text: str) -> str:
    if not is_namespace_name(text):
        raise argparse.ArgumentTypeError(f"{quoted(text)} is not a namespace's name")
    return text


def _parser() -> argparse.ArgumentParser:
    # Shared by the main parser and each command's, so that flags may stand on either side.
    shared = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    shared.add_argument("-n", "--namespace", type=_namespace, help="the namespace to start from")
    shared.add_argument(
        "-A", "--all-namespaces", action="store_true", help="every tree, or every project"
    )
    shared.add_argument("-o", "--output", choices=["json", "yaml"], help="print the report as data")
    for flag in _PASSED_ON:
        shared.add_argument(
            f"--{flag}", dest=flag, action="append", metavar="VALUE", help="as for kubectl"
        )
    parser = argparse.ArgumentParser(
        prog="kubectl quotatree",
        description="See and try quotas, with your own rights.",
        parents=[shared],
    )
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, parents=[shared])

    for name, summary in (
        ("tree", "draw the hierarchy, with a bar for each limit"),
        ("describe", "list every limit that binds a namespace, and the room left"),
    ):
        command(name, summary).add_argument("name", nargs="?", type=_namespace, metavar="NAMESPACE")
    command("project", "show a project's caps and allocations").add_argument(
        "name", nargs="?", metavar="NAME"
    )
    checking = command("check", "say whether manifests would fit together; exit 1 if not")
    checking.add_argument(
        "-f", "--filename", action="extend", nargs="+", required=True, help="a file, a folder or -"
    )
    checking.add_argument(
        "-R", "--recursive", action="store_true", help="also read folders within folders"
    )
    moving = command("move", "give a namespace another parent")
    moving.add_argument("name", type=_namespace, metavar="NAMESPACE")
    moving.add_argument(
        "--to",
        required=True,
        type=lambda text: text and _namespace(text),
        metavar="PARENT",
        help="'' for none",
    )
    moving.add_argument(
        "--dry-run",
        nargs="?",
        const="server",
        default="none",
        choices=["server", "client", "none"],
        help="only show what each quota would become",
    )
    return parser


def _run(args: argparse.Namespace) -> tuple[Json, Callable[[Screen, Json], None]]:
    given = vars(args)
    kubectl = Kubectl([f"--{flag}={value}" for flag in _PASSED_ON for value in given.get(flag, ())])
    namespace = None if given.get("all_namespaces") else given.get("namespace")
    if args.command == "check":
        flags = [f"--filename={name}" for name in args.filename] + ["--recursive"] * args.recursive
        flags += [f"--namespace={namespace}"] if namespace else []
        return check.report(kubectl, list(kubectl.manifests(*flags))), check.draw
    if args.command in ("describe", "move") and given.get("all_namespaces"):
        raise SetupError(f"{args.command} takes one namespace; tree -A shows them all")
    view = View(kubectl)
    if args.command == "tree":
        return tree.report(view, args.name or namespace), tree.draw
    if args.command == "describe":
        return describe.report(
            view, args.name or namespace or kubectl.current_namespace()
        ), describe.draw
    if args.command == "project":
        return project.report(view, args.name, namespace), project.draw
    return move.report(view, args.name, args.to or None, dry_run=args.dry_run != "none"), move.draw


def main() -> int:
    """Exit 0 on success, 1 if the answer is no, and 2 if there is no answer."""
    args = _parser().parse_args()
    try:
        report, draw = _run(args)
    except (ApiError, SetupError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    match vars(args).get("output"):
        case "json":
            print(json.dumps(report, indent=2))
        case "yaml":
            print(yaml.safe_dump(report, sort_keys=False), end="")
        case _:
            screen = Screen()
            draw(screen, report)
            screen.notes(report["notes"])
    return int(report.get("fits") is False or report.get("allowed") is False)
