"""Judges a write with all that its workload adds to that: a vacancy, a whole Job, or a loan."""

from quotatree.core.ledger.holds import Ref
from quotatree.core.ledger.vacancies import Vacancy
from quotatree.core.verdicts import whole_jobs
from quotatree.core.verdicts.verdict import Verdict, Write, held_pods, judge, owner_uid
from quotatree.engine.admitted.borrowers import Borrowers
from quotatree.engine.admitted.doubts import Doubts
from quotatree.engine.runtime.objects import Workload
from quotatree.engine.watching.state import State


class Judge:
    """Reviews and waking both ask it, so a workload is woken just when it would be admitted."""

    def __init__(self, state: State, borrowers: Borrowers, doubts: Doubts) -> None:
        self._ledger, self._workloads = state.ledger, state.workloads
        self._vacancies, self._borrowers, self._doubts = state.vacancies, borrowers, doubts

    def verdict(self, write: Write, owner: Workload | None, *, skip_roomy: bool = False) -> Verdict:
        """`owner` is given only for a pod that its own controller has sent. Nothing changes."""
        ledger, namespace = self._ledger, write.ref.namespace
        if owner is None:
            return judge(ledger, write, skip_roomy=skip_roomy)
        vacancy = self.vacancy_of(namespace, owner)
        if not vacancy.unfilled and (pods := self._pods_at_once(write, owner)) > 1:
            return whole_jobs.judge_together(ledger, write, pods, vacancy)
        verdict = judge(ledger, write, vacancy, skip_roomy=skip_roomy)
        if verdict.breaches and owner.kind == "ReplicaSet":
            self._borrowers.add_loans(verdict, write, owner)
        return verdict

    def vacancy_of(self, namespace: str, owner: Workload) -> Vacancy:
        return self._ledger.vacancy(namespace, self._keeper(namespace, owner))

    def basis(self, write: Write, owner: Workload) -> object:
        """Return something that changes whenever a workload's verdict may, but for the totals."""
        namespace = write.ref.namespace
        if owner.kind != "ReplicaSet":
            return self._workloads.want(namespace, owner)
        borrower = self._borrowers.rolling(write, owner)
        return borrower, len(self._borrowers.known), self._keeper(namespace, owner)

    def starts_whole(self, write: Write, owner: Workload) -> bool:
        return owner.kind == "Job" and whole_jobs.apply(
            self._ledger, write.ref.namespace, write.new
        )

    def note_held(self, write: Write, owner: Workload, verdict: Verdict) -> None:
        """Keep room for the rest of a Job, and let the pod's hold take its part of a vacancy."""
        namespace, pods = write.ref.namespace, [write.ref]
        # If something else refuses a Job's pods, its room is kept only once one has been stored.
        if verdict.pods > 1 and not self._doubts.was_refused(write.owner):
            self._vacancies.open_for_a_job(namespace, owner, write.new)
            pods += self._held_beside(write)
        keeper = self._keeper(namespace, owner)
        for pod in pods:
            if self._ledger.vacancy(namespace, keeper).unfilled:
                self._ledger.fill(pod, keeper)

    def _keeper(self, namespace: str, owner: Workload) -> str:
        """Return the uid of the workload whose vacancy an owner's pods take."""
        if owner.kind == "ReplicaSet" and self._ledger.account(namespace).vacancies:
            return (self._workloads.behind(namespace, owner.uid) or owner).uid
        return owner.uid

    def _pods_at_once(self, write: Write, owner: Workload) -> int:
        if not self.starts_whole(write, owner):
            return 1
        want = self._workloads.want(write.ref.namespace, owner)
        return want.missing - len(self._held_beside(write)) if want else 1

    def _held_beside(self, write: Write) -> list[Ref]:
        """Return the other pods of a write's owner that are admitted, and not yet seen stored."""
        _, namespace, name = write.ref
        held = held_pods(self._ledger, namespace, [owner_uid(write.owner)], but=name)
        return [pod for pod, _ in held]
