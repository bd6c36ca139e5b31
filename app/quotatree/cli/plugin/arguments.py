"""Reads the values of flags. kubectl starts only after that, so this imports little."""

import argparse
import re

from quotatree.core.ledger.placement import is_namespace_name

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_LONGEST = 3650 * 86400


def invalid(text: str, problem: str) -> argparse.ArgumentTypeError:
    from quotatree.core.quotas.validation import quoted

    return argparse.ArgumentTypeError(f"{quoted(text)} {problem}")


def namespace_in(text: str) -> str:
    if not is_namespace_name(text):
        raise invalid(text, "is not a namespace's name")
    return text


def seconds_in(text: str) -> int:
    seconds = 0
    if re.fullmatch(r"([0-9]{1,9}[smhdw])+", text):
        seconds = sum(int(n) * _UNITS[unit] for n, unit in re.findall(r"([0-9]+)(.)", text))
    if not 0 < seconds <= _LONGEST:
        raise invalid(text, "must be a time such as 90m, 12h or 7d, up to 3650d")
    return seconds
