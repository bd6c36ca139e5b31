"""The rolling updates that have borrowed surge, and the making and ending of their loans."""

from collections.abc import Iterator

from quotatree.core.ledger.budget import Budget
from quotatree.core.ledger.loans import Loan
from quotatree.core.verdicts import lending
from quotatree.core.verdicts.lending import Borrower
from quotatree.core.verdicts.verdict import Verdict, Write, owner_uid
from quotatree.engine.runtime.objects import Workload
from quotatree.engine.runtime.tasks import Steps, Tasks
from quotatree.engine.watching.state import State

_SETTLE_SECONDS = 0.25  # Verdicts never wait for this. It only keeps the status and the list true.
_SLICE = 50  # Borrowers looked at in one step, in about a millisecond.


class Borrowers:
    def __init__(self, tasks: Tasks, state: State) -> None:
        self._tasks, self._ledger, self._workloads = tasks, state.ledger, state.workloads
        # Each Deployment, with its namespace, from its first loan until its update has ended.
        self.known: dict[tuple[str, Workload], None] = {}

    def add_loans(self, verdict: Verdict, write: Write, replica_set: Workload) -> None:
        """Add to the verdict on a ReplicaSet's pod what it may borrow. Nothing else changes."""
        if lending.surge_could_help(verdict) and (borrower := self.rolling(write, replica_set)):
            lending.lend(self._ledger, verdict, write, borrower, self._under)

    def rolling(self, write: Write, replica_set: Workload) -> Borrower | None:
        """Return the Deployment whose rolling update a pod is for, if any."""
        namespace, workloads = write.ref.namespace, self._workloads
        deployment = workloads.deployment_of(namespace, replica_set)
        borrower = workloads.borrower(namespace, deployment) if deployment else None
        if borrower and lending.is_rolling(self._ledger, borrower, owner_uid(write.owner)):
            return borrower
        return None

    def before_holding(self, write: Write) -> None:
        """Settle what has been repaid, before a write makes its namespace's use grow again."""
        for budget in self._ledger.budgets_over(write.ref.namespace):
            for key in budget.quota.surge_keys.intersection(write.new.amounts):
                self._ledger.loans.settle(budget, key)

    def lend(self, write: Write, replica_set: Workload, verdict: Verdict) -> None:
        """Make the loans of a write that has just been held."""
        namespace = write.ref.namespace
        if deployment := self._workloads.deployment_of(namespace, replica_set):
            self.known[namespace, deployment] = None
        # A key that is spelled in two ways has two limits, and the larger loan covers both.
        by_size = sorted(verdict.loans, key=lambda loan: loan.amount)
        for loan in {(each.budget, each.key): each for each in by_size}.values():
            sizes = {loan.borrower: loan.size}
            self._ledger.loans.lend(loan.budget, loan.key, namespace, loan.amount, sizes)

    def inherit(
        self, loans: list[Loan], known: list[tuple[str, Workload]], unspecified: list[str]
    ) -> None:
        """Take on an earlier leader's loans. Those of the `unspecified` namespaces are guessed."""
        ledger = self._ledger
        self.known = dict.fromkeys(known)
        for loan in loans:
            ledger.loans.put(loan)
        for namespace in dict.fromkeys(unspecified):
            for budget, room in ledger.rooms_over(namespace, with_holds=True).items():
                for limit in budget.quota.limits_on(dict.fromkeys(budget.quota.surge_keys)):
                    if most := min(limit.surge, room.of(limit).overdraft):
                        ledger.loans.lend(budget, limit.key, namespace, most, {})

    def run(self) -> Steps[None]:
        while True:
            yield from self._tasks.sleep(_SETTLE_SECONDS)
            self._ledger.settle_loans()
            for count, each in enumerate(list(self.known), 1):
                borrower = self._workloads.borrower(*each)
                if not (borrower and lending.is_rolling(self._ledger, borrower)):
                    del self.known[each]
                if count % _SLICE == 0:
                    yield from self._tasks.sleep(_SETTLE_SECONDS)

    def _under(self, budget: Budget) -> Iterator[Borrower]:
        for namespace, deployment in self.known:
            if namespace in budget.members:
                borrower = self._workloads.borrower(namespace, deployment)
                if borrower and lending.is_rolling(self._ledger, borrower):
                    yield borrower
