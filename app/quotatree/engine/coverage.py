"""Which requests the API server must send us, and which it is known to.

Namespaces are selected by labels. One that is under a quota and has none of them, or is about to
lose its last, is governed *by name* until our own label is on it.
"""

from collections.abc import Collection, Iterable

from quotatree.core.ledger.budget import Budget
from quotatree.core.ledger.holds import HOLD_SECONDS
from quotatree.engine.events import Registered
from quotatree.engine.state import State
from quotatree.engine.tasks import Steps, Tasks

# This is time for the write to land, for us to label it, and for every API server to see that.
_BY_NAME_SECONDS = 2 * HOLD_SECONDS
_REGISTERING_SECONDS = 5.0  # A change of the webhook entries takes about a quarter of a second.
_MOST_NAMES = 4000  # They stand in four entries, and an object may take 1.5 MB.


class Coverage:
    def __init__(self, tasks: Tasks, state: State) -> None:
        self._tasks, self._state = tasks, state
        self.registered = Registered(None)
        self.unlabelled: set[str] = set()  # These need our label, and have none that selects them.
        self._by_name: dict[str, float] = {}  # Each is kept at least until its time.
        self._last_stored: frozenset[str] = frozenset()

    @property
    def by_name(self) -> frozenset[str]:
        return frozenset(self._by_name)

    def needs_label(self, name: str) -> bool:
        """Whether a namespace should have our label `governed`.

        A child that holds an HRQ has it too, so that it stays governed if it becomes a root.
        """
        ledger, marks = self._state.ledger, self._state.namespaces.marks.get(name)
        if marks is None or name in self._state.namespaces.excluded:
            return False
        if marks.selected_anyway or ledger.tree.placed[name].parent is None:
            return bool(ledger.hrqs_in([name]))
        return bool(ledger.budgets_over(name))

    def covers_members(self, budget: Budget) -> bool:
        """Whether every member's requests reach us, those of namespaces being born included."""
        ledger = self._state.ledger
        return self.unlabelled.isdisjoint(budget.members) and not any(
            budget in ledger.budgets_over(name) and name not in self.registered.by_name
            for name in ledger.tree.held
            if self._is_born_unselected(name)
        )

    def look_at(self, namespaces: Iterable[str]) -> None:
        """Take note of namespaces whose labels or quotas have changed."""
        state = self._state
        for name in namespaces:
            marks = state.namespaces.marks.get(name)
            if marks and not marks.selected and self.needs_label(name):
                self.unlabelled.add(name)
            elif name in self.unlabelled:
                self.unlabelled.remove(name)
                if name in self._by_name:
                    self._want([name])
            if self._is_born_unselected(name) and state.ledger.budgets_over(name):
                self._want([name])

    def begin_term(self) -> None:
        """Govern by name whatever lacks a label now, however the last leader governed it."""
        self.registered = Registered(None)
        self._want(sorted(self.unlabelled))

    def secure(self, namespaces: Collection[str]) -> Steps[bool]:
        """Have these governed by name, and return whether the API server is known to do so."""
        self._want(namespaces)
        return (yield from self._tasks.until(lambda: self.has(namespaces), _REGISTERING_SECONDS))

    def has(self, namespaces: Iterable[str]) -> bool:
        return self.registered.by_name.issuperset(namespaces)

    def run(self) -> Steps[None]:
        """Keep the names that another leader registered, and drop those that are done with."""
        tasks, state = self._tasks, self._state
        while True:
            webhooks = state.webhooks.value
            if webhooks and webhooks.by_name is not self._last_stored:
                self._want(sorted(webhooks.by_name - self._last_stored))
                self._last_stored = webhooks.by_name
            over = [name for name, end in self._by_name.items() if end <= tasks.now]
            for name in set(over) - self.unlabelled:
                del self._by_name[name]
                state.shift()
            yield from tasks.sleep(HOLD_SECONDS, state.shifted)

    def _is_born_unselected(self, name: str) -> bool:
        holds = self._state.ledger.tree.held.get(name, ())
        # With no parent it is under no HRQ, and a project's label selects what that needs.
        return any(not h.after and h.value.parent and not h.value.selected for h in holds)

    def _want(self, namespaces: Iterable[str]) -> None:
        before = len(self._by_name)
        for name in namespaces:
            if name in self._by_name or len(self._by_name) < _MOST_NAMES:
                self._by_name[name] = self._tasks.now + _BY_NAME_SECONDS
        if len(self._by_name) > before:
            self._state.shift()
