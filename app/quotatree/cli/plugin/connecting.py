"""kubectl's flags for reaching a cluster, which every command takes."""

import argparse
import re

from quotatree.cli.plugin.arguments import invalid
from quotatree.cli.plugin.kubectl import Kubectl

_WITH_VALUES = (
    "kubeconfig",
    "context",
    "cluster",
    "user",
    "server",
    "certificate-authority",
    "tls-server-name",
    "token",
    "client-certificate",
    "client-key",
    "username",
    "password",
    "as",
    "as-group",
    "as-uid",
    "cache-dir",
)
_SWITCHES = ("insecure-skip-tls-verify", "disable-compression")
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_TERM = r"([0-9]{1,5}(?:\.[0-9]+)?)(ms|s|m|h)"


def _timeout_in(text: str) -> float:
    """kubectl takes a number with no unit as seconds."""
    spelled = f"{text}s" if text.isdigit() else text
    if not re.fullmatch(f"(?:{_TERM}){{1,4}}", spelled):
        raise invalid(text, "must be a time such as 500ms, 10s or 2m")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_TERM, spelled))


def add_flags(parser: argparse.ArgumentParser) -> None:
    """The help names them in one paragraph, so that they do not bury the command's own."""
    listed = ", ".join(f"--{flag}" for flag in (*_WITH_VALUES, *_SWITCHES, "request-timeout"))
    group = parser.add_argument_group("connecting, as for kubectl", listed)
    hidden = argparse.SUPPRESS
    for flag in _WITH_VALUES:
        spellings = ["-s", "--server"] if flag == "server" else [f"--{flag}"]
        group.add_argument(*spellings, dest=flag, action="append", help=hidden)
    for flag in _SWITCHES:  # A switch takes a value only after "=", and never the next word.
        on, off = (f"--{flag}", f"--{flag}=true"), f"--{flag}=false"
        group.add_argument(*on, dest=flag, action="append_const", const="true", help=hidden)
        group.add_argument(off, dest=flag, action="append_const", const="false", help=hidden)
    group.add_argument("--request-timeout", type=_timeout_in, help=hidden)


def kubectl_for(args: argparse.Namespace) -> Kubectl:
    """`kubectl proxy` ignores --request-timeout, so that one is not passed on."""
    given = vars(args)
    flags = [
        f"--{flag}={value}" for flag in (*_WITH_VALUES, *_SWITCHES) for value in given.get(flag, ())
    ]
    return Kubectl(flags, given.get("request_timeout", 0))
