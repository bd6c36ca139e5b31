"""What steps may read of the leader's term."""

from quotatree.core.ledger.budget import Budget
from quotatree.core.quotas.quota import Quota, QuotaId
from quotatree.core.verdicts.lending import Borrower
from quotatree.core.verdicts.native import NativeQuota
from quotatree.core.verdicts.verdict import Breach, Verdict, Write
from quotatree.engine.handover.term import Term
from quotatree.engine.runtime.objects import Workload
from quotatree.engine.runtime.questions import Usage
from quotatree.engine.watching.state import State


class AdmittedView:
    __slots__ = ("_state", "_term")

    def __init__(self, state: State, term: Term) -> None:
        self._state, self._term = state, term

    def discounted(self, usage: Usage) -> Write:
        if usage.generated is None:
            return usage.write
        return self._state.discounts.apply_to(usage.write, usage.generated)

    def judge(self, write: Write, owner: Workload | None) -> Verdict:
        """No budget is known to be roomy while an earlier leader may have filled it unseen."""
        return self._term.judge.verdict(write, owner, skip_roomy=not self.is_blind)

    def starts_whole(self, write: Write, owner: Workload) -> bool:
        return self._term.judge.starts_whole(write, owner)

    @property
    def has_inherited(self) -> bool:
        return self._term.saver.has_tried_to_load

    def least_sure_vacancy(self, budgets: list[Budget], since: float) -> tuple[str, str] | None:
        """Return its namespace and its workload's kind, unless all were confirmed since then."""
        opening = self._state.vacancies.least_sure(budgets, since)
        return (opening.namespace, opening.workload.kind) if opening else None

    def rolling(self, write: Write, replica_set: Workload) -> Borrower | None:
        return self._term.borrowers.rolling(write, replica_set)

    def lacks_workload(self, namespace: str, owner: Workload) -> bool:
        """Whether a working watch has yet to show a pod's owner, or its Deployment."""
        workloads = self._state.workloads
        wanted = workloads.deployment_of(namespace, owner) or owner
        return workloads.watches(wanted) and workloads.find(namespace, wanted) is None

    @property
    def is_blind(self) -> bool:
        """Whether an earlier leader may have admitted something that it left unsaid."""
        return self._term.in_flight.blindness is not None

    @property
    def is_blind_everywhere(self) -> bool:
        blindness = self._term.in_flight.blindness
        return blindness is not None and blindness.namespaces is None

    def is_blind_to(self, budget: Budget) -> bool:
        return self._term.in_flight.is_blind_to(budget)

    def crowding(self, write: Write, verdict: Verdict) -> Breach | None:
        return self._term.doubts.crowding(write, verdict)

    def has_unproven_holds(self, write: Write) -> bool:
        return self._term.doubts.has_unproven_holds(write)

    def mirror_may_refuse(self, mirror: NativeQuota, write: Write) -> bool:
        return self._term.mirrors.may_refuse(mirror, write)

    def mirror_was_read(self, namespace: str) -> bool:
        return self._term.mirrors.was_read(namespace)

    def unseen_guarantees(self) -> list[Quota]:
        return self._term.unseen_quotas.with_guarantees()

    def unseen_keys(self, root: str, but: QuotaId) -> int:
        return self._term.unseen_quotas.more_keys(root, but)

    def unseen_child_caps(self, namespace: str) -> set[QuotaId]:
        return self._term.unseen_quotas.capping_children_of(namespace)

    def unseen_kinds(self, root: str) -> set[str]:
        return self._term.unseen_quotas.absent_kinds(root)
