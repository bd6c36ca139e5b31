"""Reads the values of flags. kubectl starts only after that, so this imports little."""

import argparse
import re
import time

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


def written(seconds: int) -> str:
    """Write a length of time as `seconds_in` reads it."""
    unit = next(unit for unit in "dhms" if seconds % _UNITS[unit] == 0)
    return f"{seconds // _UNITS[unit]}{unit}"


def moment_in(text: str) -> float:
    """Return a Unix time. A time with no zone is local, and one with no date is the next such."""
    from datetime import datetime, timedelta

    now, is_dated = time.time(), not re.fullmatch(r"[0-9]{2}:[0-9]{2}", text)
    try:
        moment = datetime.fromisoformat(text if is_dated else f"{time.strftime('%Y-%m-%d')}T{text}")
        if not is_dated and moment.timestamp() <= now:
            moment += timedelta(days=1)
        unix_time = moment.timestamp()
    except (ValueError, OverflowError, OSError):
        unix_time = 0
    if not now < unix_time <= now + _LONGEST:
        raise invalid(
            text, "must be a time in the next 3650 days, such as 20:00 or 2030-01-31T18:00Z"
        )
    return unix_time
