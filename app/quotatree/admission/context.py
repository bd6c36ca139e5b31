"""What every endpoint works with."""

from collections.abc import Callable
from dataclasses import dataclass

from quotatree.admission.review import Answer, Request, refuse
from quotatree.cluster.caches import Caches
from quotatree.cluster.client import Client
from quotatree.cluster.coverage import Coverage
from quotatree.cluster.lease import Lease
from quotatree.core.ledger.holds import Ref
from quotatree.core.verdicts.verdict import Breach, Verdict


class NotDecidingError(Exception):
    """This replica may not give a verdict just now. The review starts over."""


@dataclass(frozen=True)
class Context:
    client: Client
    caches: Caches
    lease: Lease
    coverage: Coverage
    project_label: str
    on_breach: Callable[[Ref, Breach], None]

    @property
    def deciding(self) -> bool:
        return self.lease.leading and self.caches.usable

    def require_deciding(self) -> None:
        """Call this after the last `await` before a check and its hold."""
        if not self.deciding:
            raise NotDecidingError

    def answer(self, request: Request, ref: Ref, verdict: Verdict) -> Answer:
        """Turn a verdict into an answer, and count what it refused or would have."""
        refusal = verdict.refusal
        if not request.dry_run:
            for breach in verdict.breaches:
                if breach.budget.quota.enforcing or refusal is None:
                    self.on_breach(ref, breach)
        return refuse(refusal) if refusal else Answer(verdict.warnings)
