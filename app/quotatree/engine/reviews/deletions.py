"""Deleting a namespace, which takes its descendants out of the quotas above it."""

from quotatree.core.verdicts import moves
from quotatree.core.verdicts.moves import Objection
from quotatree.engine.reviews import driver, rights
from quotatree.engine.reviews.namespace_review import NamespaceReview, is_not_excluded
from quotatree.engine.reviews.steps import Parts, Result
from quotatree.engine.runtime.calls import Right
from quotatree.engine.runtime.questions import ALLOWED, Answer


def caller_may_free_the_descendants(review: NamespaceReview) -> Result:
    required: rights.Required = {}
    for budget, child in moves.stranded(review.ledger, review.name).items():
        why = f'taking what "{child}" still uses out of {budget.quota.label}, before it is gone,'
        required[Right("update", *budget.quota.id)] = Objection(why, child in budget.members)
    way_out = ""
    if orphaning := moves.orphaning(review.ledger, review.name):
        way_out = "start at the leaves: delete or move its children first"
        for budget in orphaning.lost:
            why = f"taking {orphaning.named} out of {budget.quota.label}"
            required[Right("update", *budget.quota.id)] = Objection(why, orphaning.final)
    return rights.require(review, review.name, required, way_out)


def children_have_settled(review: NamespaceReview) -> Result:
    """Children that are being moved or deleted get a moment, so that the warning is true."""
    orphaning = moves.orphaning(review.ledger, review.name)
    return review.wait_for_holds() if orphaning and not orphaning.final else None


def admit(review: NamespaceReview, parts: Parts) -> driver.Admission:
    orphaning = moves.orphaning(review.ledger, review.name)
    held = driver.hold(review, parts, review.ref, review.hold())
    if orphaning is None:
        return driver.Admission(ALLOWED, held)
    warning = f'once "{review.name}" has gone, {orphaning.named} will be without a parent'
    if lost := ", ".join(budget.quota.label for budget in orphaning.lost):
        warning += f", and no longer under {lost}"
    return driver.Admission(Answer([warning]), held)


DELETION = driver.Procedure(
    NamespaceReview,
    [is_not_excluded, caller_may_free_the_descendants, children_have_settled],
    admit,
)
