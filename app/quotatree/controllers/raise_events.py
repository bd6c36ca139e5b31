"""Tells in Events who added or ended a raise, and when one ran out.

Only a review knows the user, and only the watch knows that the edit was stored. So the last
editors are remembered until the watch shows their raises.
"""

import time
from collections import deque

from quotatree.cluster.shell import Shell
from quotatree.controllers.events import Events
from quotatree.core.costs import keys
from quotatree.core.ledger.holds import HOLD_SECONDS, Ref
from quotatree.core.quotas.quota import QuotaId
from quotatree.core.quotas.raises import Raise, write_time
from quotatree.core.quotas.validation import quoted
from quotatree.engine.runtime.effects import QuotasChanged, RaisesEdited

_MOST_EDITS = 1000


class RaiseEvents:
    def __init__(self, shell: Shell, events: Events) -> None:
        self._view, self._events = shell.view, events
        self._live: dict[QuotaId, tuple[Raise, ...]] = {}  # Every replica follows these.
        self._edits: deque[tuple[float, RaisesEdited]] = deque(maxlen=_MOST_EDITS)
        shell.subscribe(RaisesEdited, lambda edit: self._edits.appendleft((time.monotonic(), edit)))
        shell.subscribe(QuotasChanged, self._look_at)

    def _look_at(self, news: QuotasChanged) -> None:
        for quota in news.quotas:
            budget = self._view.ledger.budgets.get(quota)
            before, now = self._live.pop(quota, ()), budget.quota.raises if budget else ()
            if now:
                self._live[quota] = now
            if now != before and self._view.in_term:
                self._tell(quota, before, now)

    def _tell(self, quota: QuotaId, before: tuple[Raise, ...], now: tuple[Raise, ...]) -> None:
        about, who = Ref(*quota), self._editor(quota, now)
        for each in before:
            if each.until <= time.time():
                self._events.tell(about, "RaiseRanOut", f"{_described(each)} has run out")
            elif each not in now:
                self._events.tell(about, "RaiseEnded", f"{who} ended {_described(each)}")
        for each in now:
            if each not in before:
                self._events.tell(about, "RaiseAdded", f"{who} added {_described(each)}")

    def _editor(self, quota: QuotaId, raises: tuple[Raise, ...]) -> str:
        """An edit that an earlier leader has admitted has no known editor."""
        recent = (edit for at, edit in self._edits if at > time.monotonic() - HOLD_SECONDS)
        users = (edit.user for edit in recent if (edit.quota, edit.raises) == (quota, raises))
        return next(map(quoted, users), "someone")


def _described(each: Raise) -> str:
    amounts = ",".join(f"{key}={keys.render(key, amount)}" for key, amount in each.add.items())
    reason = f" ({quoted(each.reason)})" if each.reason else ""
    return f"the raise of {amounts} until {write_time(each.until)}{reason}"
