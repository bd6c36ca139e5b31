"""Waits for the cluster."""

import time
from collections.abc import Callable

from quotatree.cli.plugin.asking import MayNotAskError, NoAnswerError

# A child is ready in a fraction of a second, but a deletion can take minutes.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0


def wait_for(pending: Callable[[], str | None], seconds: float) -> str | None:
    """Ask until nothing is pending. Return what still is, if the time runs out."""
    deadline, pause = time.monotonic() + seconds, _FIRST_PAUSE
    while True:
        try:
            reason = pending()
        except MayNotAskError:
            raise
        except NoAnswerError as error:  # The service may be changing its leader.
            reason = str(error)
        if reason is None or time.monotonic() > deadline:
            return reason
        time.sleep(pause)
        pause = min(pause * 1.5, _LONGEST_PAUSE)
