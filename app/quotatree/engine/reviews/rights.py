"""The rights that a change needs, beyond the right to write the object."""

from collections.abc import Iterable

from quotatree.core.ledger.budget import Budget
from quotatree.core.quotas.validation import quoted
from quotatree.core.verdicts.moves import Objection
from quotatree.engine.calls import CheckRight, Right
from quotatree.engine.questions import Caller
from quotatree.engine.tasks import Steps, Tasks

Needs = dict[Right, Objection]  # Each right, with what it is needed for.


def for_keeping_more(budgets: Iterable[Budget]) -> Needs:
    return {
        Right("update", *b.quota.id): Objection(f"having {b.quota.label} keep more room", True)
        for b in budgets
    }


class Rights:
    """What the API server has said of one caller, during one review."""

    def __init__(self, tasks: Tasks, caller: Caller, namespace: str) -> None:
        self._tasks, self._user, self._namespace = tasks, caller.user, namespace
        self._known: dict[Right, bool] = {}

    def asked_for(self, needs: Iterable[Right]) -> Steps[bool]:
        """Ask the API server about the rights not yet known, and return whether there were any."""
        unknown = [right for right in needs if right not in self._known]
        for right in unknown:
            self._known[right] = yield from self._tasks.call(CheckRight(self._user, right))
        return bool(unknown)

    def has(self, right: Right) -> bool:
        return self._known[right]

    def lacking(self, needs: Needs) -> Objection | None:
        lacking = {right: why for right, why in needs.items() if not self._known[right]}
        named = {right: why for right, why in lacking.items() if why.final} or lacking
        if not named:
            return None
        missing = "; ".join(f"{why.message} needs {right}" for right, why in named.items())
        user = quoted(self._user.get("username"))
        message = f'user {user} lacks rights for namespace "{self._namespace}": {missing}'
        return Objection(message, any(why.final for why in named.values()))
