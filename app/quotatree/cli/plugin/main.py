"""The plugin's flags, and the way from a command to its output.

Imports take most of a short command's time. So each command's modules are imported only when it
runs, which is while kubectl starts.
"""

import argparse
import atexit
import gc
import json
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING

from quotatree.cli.plugin import connecting
from quotatree.cli.plugin.arguments import moment_in, namespace_in, seconds_in
from quotatree.cli.plugin.kubectl import Kubectl
from quotatree.cluster.errors import ApiError, SetupError
from quotatree.core import Json
from quotatree.core.text import printable

if TYPE_CHECKING:
    from quotatree.cli.plugin.screen import Screen

Draw = Callable[["Screen", Json], None]


def _add_timeout(parser: argparse.ArgumentParser, default: str) -> None:
    summary = f"how long to wait; {default} by default"
    parser.add_argument("--timeout", type=seconds_in, default=default, metavar="TIME", help=summary)


class _Version(argparse.Action):
    """argparse's own action needs the version beforehand, and that is slow to look up."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"quotatree {version('quotatree')}")
        parser.exit()


def _parser(words: list[str]) -> argparse.ArgumentParser:
    """A command whose flags come from its own module gets them only if it is among the words."""
    # Shared by the main parser and each command's, so that flags may stand on either side.
    shared = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    shared.add_argument("-n", "--namespace", type=namespace_in, help="the namespace to start from")
    shared.add_argument(
        "-A", "--all-namespaces", action="store_true", help="every tree, or every project"
    )
    shared.add_argument(
        "-o", "--output", choices=["json", "yaml", "csv"], help="print data; csv is only for report"
    )
    connecting.add_flags(shared)
    parser = argparse.ArgumentParser(
        prog="kubectl quotatree",
        description="See and try quotas, with your own rights.",
        parents=[shared],
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the plugin's version")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, parents=[shared])

    for name, summary in (
        ("tree", "draw the hierarchy, with a bar for each limit"),
        ("describe", "list every limit that binds a namespace, and the room left"),
        (
            "audit",
            "propose limits for a subtree; -o yaml prints an HRQ, and -A surveys the cluster",
        ),
    ):
        command(name, summary).add_argument(
            "name", nargs="?", type=namespace_in, metavar="NAMESPACE"
        )
    if "audit" in words:
        from quotatree.cli.plugin.audit import flags as audit_flags

        audit_flags.add_to(commands.choices["audit"])
    command("project", "show a project's caps and allocations").add_argument(
        "name", nargs="?", metavar="NAME"
    )
    reporting = command("report", "show what was used in a past period, from Prometheus")
    reporting.add_argument("name", nargs="?", type=namespace_in, metavar="NAMESPACE")
    if "report" in words:
        from quotatree.cli.plugin.report import command as past_use

        past_use.add_flags(reporting)
    checking = command("check", "say whether manifests would fit together; exit 1 if not")
    if "check" in words:
        from quotatree.cli.plugin.check import flags

        flags.add_to(checking)
    creating = command("create", "make a child namespace, and wait until it is ready")
    creating.add_argument("name", type=namespace_in, metavar="NAME")
    creating.add_argument(
        "--parent", required=True, type=namespace_in, help="the namespace above it"
    )
    _add_timeout(creating, "30s")  # This outlasts a change of leader.
    deleting = command("delete", "delete a namespace, and wait until it has gone")
    deleting.add_argument("name", type=namespace_in, metavar="NAME")
    _add_timeout(deleting, "5m")  # This is ten times the default grace period of a pod.
    adding = command("raise", "add to an HRQ's limits for a while")
    adding.add_argument("name", type=namespace_in, metavar="NAMESPACE")
    # With nargs="*", argparse would not take the amounts after a flag.
    adding.add_argument("amounts", nargs="+", default=[], metavar="KEY=AMOUNT").required = False
    lasting = adding.add_mutually_exclusive_group(required=True)
    lasting.add_argument("--for", dest="duration", type=seconds_in, help="such as 12h or 7d")
    lasting.add_argument(
        "--until", type=moment_in, metavar="TIME", help="such as 20:00, or 2030-01-31T18:00Z"
    )
    lasting.add_argument("--cancel", action="store_true", help="end the HRQ's raises instead")
    adding.add_argument(
        "--reason", default="", metavar="TEXT", help="why; it is kept with the raise"
    )
    adding.add_argument("--quota", metavar="NAME", help="the HRQ, if several limit these keys")
    moving = command("move", "give a namespace another parent")
    moving.add_argument("name", type=namespace_in, metavar="NAMESPACE")
    moving.add_argument(
        "--to",
        required=True,
        type=lambda text: text and namespace_in(text),
        metavar="PARENT",
        help="'' for none",
    )
    moving.add_argument(
        "--dry-run", action="store_true", help="only show what each quota would become"
    )
    # As for kubectl, it takes a value only after "=", and never the next word.
    hidden: Json = {"dest": "dry_run", "help": argparse.SUPPRESS}
    moving.add_argument("--dry-run=server", "--dry-run=client", action="store_true", **hidden)
    moving.add_argument("--dry-run=none", action="store_false", **hidden)
    return parser


@contextmanager
def _importing(module: str) -> Iterator[None]:
    """Import a command's module in a thread, while the block waits for a call of kubectl."""
    thread = threading.Thread(target=import_module, args=[f"{__package__}.{module}"])
    thread.start()
    try:
        yield
    finally:
        thread.join()


def _check(args: argparse.Namespace, kubectl: Kubectl, namespace: str | None) -> tuple[Json, Draw]:
    from quotatree.cli.plugin.check import sources

    with _importing("check.command"):
        found = sources.named_by(args, kubectl)
    from quotatree.cli.plugin.check import command, drawing

    return command.report(kubectl, found, args, namespace), drawing.draw


def _describe(kubectl: Kubectl, name: str | None) -> tuple[Json, Draw]:
    if not name:
        with _importing("describe"):
            name = kubectl.current_namespace()
    from quotatree.cli.plugin import describe
    from quotatree.cli.plugin.view import UserView

    return describe.report(UserView(kubectl), name), describe.draw


def _look(args: argparse.Namespace, kubectl: Kubectl, namespace: str | None) -> tuple[Json, Draw]:
    """Run a command that works from the user's view of namespaces and quotas."""
    from quotatree.cli.plugin.view import UserView

    view = UserView(kubectl)
    match args.command:
        case "audit":
            from quotatree.cli.plugin.audit import command as audit

            return audit.run(view, args)
        case "tree":
            from quotatree.cli.plugin import tree

            return tree.report(view.read_all(), args.name or namespace), tree.draw
        case "project":
            from quotatree.cli.plugin import project

            return project.report(view.read_all(), args.name, namespace), project.draw
    from quotatree.cli.plugin import move

    report = move.report(view.read_all(), args.name, args.to or None, dry_run=args.dry_run)
    return report, move.draw


def _run(args: argparse.Namespace, kubectl: Kubectl, namespace: str | None) -> tuple[Json, Draw]:
    match args.command:
        case "check":
            return _check(args, kubectl, namespace)
        case "describe":
            return _describe(kubectl, args.name or namespace)
        case "create":
            from quotatree.cli.plugin import create

            return create.report(kubectl, args.name, args.parent, args.timeout), create.draw
        case "delete":
            from quotatree.cli.plugin import delete

            return delete.report(kubectl, args.name, args.timeout), delete.draw
        case "raise":
            from quotatree.cli.plugin.raising import command as raising

            return raising.run(kubectl, args), raising.draw
    return _look(args, kubectl, namespace)


def _answer(args: argparse.Namespace) -> tuple[Json, Draw]:
    given = vars(args)
    namespace = None if given.get("all_namespaces") else given.get("namespace")
    if args.command == "report":  # It asks Prometheus alone, so it works without a cluster.
        from quotatree.cli.plugin.report import command as past_use
        from quotatree.cli.plugin.report import drawing

        return past_use.run(args, args.name or namespace), drawing.draw
    if given.get("output") == "csv":
        raise SetupError("only report takes -o csv")
    if given.get("all_namespaces") and args.command not in ("tree", "project", "check", "audit"):
        raise SetupError(f"{args.command} takes one namespace; tree -A shows them all")
    with connecting.kubectl_for(args) as kubectl:
        return _run(args, kubectl, namespace)


def _print(report: Json, draw: Draw, output: str | None) -> None:
    match output:
        case "json":
            print(json.dumps(report, indent=2))
        case "csv":
            from quotatree.cli.plugin.report import spreadsheet

            spreadsheet.write(report)
        case "yaml":
            import yaml

            print(yaml.safe_dump(report.get("hrq", report), sort_keys=False), end="")
            for note in report["notes"] if "hrq" in report else ():
                print(f"# {printable(note)}")
                if not sys.stdout.isatty():  # `kubectl apply` would swallow the comment.
                    print(f"# {printable(note)}", file=sys.stderr)
        case _:
            from quotatree.cli.plugin.screen import Screen

            screen = Screen()
            draw(screen, report)
            screen.notes(report["notes"])
    sys.stdout.flush()


def main() -> int:
    """Exit 0 on success, 1 if the answer is no, and 2 if there is no answer."""
    # A command is short and makes little garbage, so looking for it only costs time. Python would
    # look once more as it exits, but it passes over frozen objects.
    gc.disable()
    atexit.register(gc.freeze)
    args = _parser(sys.argv).parse_args()
    given = vars(args)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the proxy ends with us.
    try:
        report, draw = _answer(args)
    except (ApiError, SetupError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    try:
        _print(report, draw, given.get("output"))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # For Python's last flush.
    if report.get("fits") is False or report.get("allowed") is False:
        return 1
    return 2 if given.get("strict") and report["unknown"] else 0
