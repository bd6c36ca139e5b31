"""What a refused workload is told beside the amounts: why waiting will not help, and what will."""

from collections.abc import Sequence

from quotatree.core.verdicts import lending, messages
from quotatree.core.verdicts.verdict import Breach
from quotatree.engine.reviews.usage_review import UsageReview


def with_hints(review: UsageReview, refusals: Sequence[Breach]) -> list[Breach]:
    """Only a write that is refused pays for working these out."""
    hinted = []
    for breach in refusals:
        useless = messages.never_fits_beside_guarantees(review.ledger, review.ref.namespace, breach)
        hints = breach.hint, useless or _stuck_update(review, breach)
        hinted.append(breach._replace(hint="; ".join(filter(None, hints))))
    return hinted


def _stuck_update(review: UsageReview, breach: Breach) -> str:
    """Under a limit that has surge, the breach says already why the update gets none."""
    owner = review.question.pod_owner
    if owner is None or owner.kind != "ReplicaSet" or messages.never_fits(breach.growths):
        return ""
    if all(growth.limit.surge for growth in breach.told):
        return ""
    deployment = review.admitted.rolling(review.write, owner)
    if deployment is None:
        return ""
    pods = sum(each.total() for each in lending.pods_of(review.ledger, deployment).values())
    if pods > deployment.least_available:
        return ""  # It will stop an old pod, and may then have room.
    if pods >= deployment.wanted:
        surge_helps = messages.may_have_surge(breach.budget.quota)
        way_out = messages.way_out_of_a_stall(surge_helps=surge_helps)
        return f"the rolling update is stuck, since it has no room for an extra pod: {way_out}"
    return (
        "the rolling update is stuck, since it stops no old pod until it has "
        f"{deployment.least_available + 1} pods: lower its replicas, or what each pod asks for"
    )
