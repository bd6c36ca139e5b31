"""The period of a report. It is made of whole hours in UTC, as the recording rules are."""

import argparse
import math
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from quotatree.cli.plugin.arguments import seconds_in
from quotatree.cluster.errors import SetupError
from quotatree.core.quotas.validation import quoted

HOUR = 3600
_MOST_COLUMNS = 16  # With a chart of this width, a row fits in 120 columns.
_ROUND_HOURS = (1, 2, 3, 6, 12)


class Period(NamedTuple):
    start: int  # Both are Unix times.
    end: int

    @property
    def hours(self) -> int:
        return (self.end - self.start) // HOUR

    @property
    def hours_per_column(self) -> int:
        """How long one column of a chart is: a round number of hours, or else whole days."""
        least = self.hours / _MOST_COLUMNS
        return next((n for n in _ROUND_HOURS if n >= least), 24 * math.ceil(least / 24))

    def columns(self) -> list["Period"]:
        step = self.hours_per_column * HOUR
        return [Period(at, min(at + step, self.end)) for at in range(self.start, self.end, step)]


def month_in(text: str) -> Period:
    match = re.fullmatch(r"(2[0-9]{3})-(0[1-9]|1[0-2])", text)
    if not match:
        raise argparse.ArgumentTypeError(f"{quoted(text)} must be a month such as 2027-01")
    year, month = int(match[1]), int(match[2])
    start = datetime(year, month, 1, tzinfo=UTC)
    end = datetime(year + month // 12, month % 12 + 1, 1, tzinfo=UTC)
    return Period(int(start.timestamp()), int(end.timestamp()))


def whole_hours_in(text: str) -> int:
    """Return a length of time in seconds."""
    with suppress(argparse.ArgumentTypeError):
        if (seconds := seconds_in(text)) % HOUR == 0:
            return seconds
    raise argparse.ArgumentTypeError(
        f"{quoted(text)} must be a whole number of hours, such as 12h or 30d, from 1h to 3650d"
    )


def recorded_part(month: Period, now: float) -> Period:
    if _recorded_until(now) <= month.start:
        raise SetupError("no hour of that month has been recorded yet")
    return Period(month.start, min(month.end, _recorded_until(now)))


def latest(seconds: int, now: float) -> Period:
    return Period(_recorded_until(now) - seconds, _recorded_until(now))


def _recorded_until(now: float) -> int:
    """An hour is recorded at some moment of the next, so only the one before is sure to be."""
    return int(now) // HOUR * HOUR - HOUR
