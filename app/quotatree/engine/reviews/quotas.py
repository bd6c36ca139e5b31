"""Creates and edits of the quotas themselves."""

from dataclasses import dataclass, field

from quotatree.core.costs.charge import Amounts, add
from quotatree.core.ledger import links
from quotatree.core.quotas import advice
from quotatree.core.quotas.quota import MAX_KEYS_IN_A_TREE, Quota
from quotatree.core.quotas.validation import Problem
from quotatree.core.verdicts import promises
from quotatree.engine.admitted.unseen_quotas import gains_child_caps, key_growth
from quotatree.engine.reviews import common, driver, rights
from quotatree.engine.reviews.steps import Need, Parts, Result, Review, Sight
from quotatree.engine.runtime.calls import Served
from quotatree.engine.runtime.effects import RaisesEdited
from quotatree.engine.runtime.questions import Answer, QuotaChange, delay, invalid, unavailable
from quotatree.engine.runtime.tasks import Steps

# Each kind costs a look at the cluster every few seconds, and room in the webhook configuration.
# The limit is for each tree, so that nobody is refused on another tenant's account.
_MOST_ABSENT_KINDS = 100
_MOST_WITH_EACH_CHILD = 5  # Each makes a budget of about 2 KiB for every child.

_ASK_ABOVE = (
    "a guarantee takes room from the HRQs above, so ask someone who may change those, "
    "such as a cluster admin, to apply it"
)


@dataclass(frozen=True)
class _Count(Need[Amounts]):
    """Count what a quota's members use, a slice at a time, with other reviews in between."""

    quota: Quota = field(compare=False)

    def meet(self, parts: Parts) -> Steps[Amounts]:
        ledger, used = parts.state.ledger, Amounts()
        for number, name in enumerate(ledger.members_of(self.quota), 1):
            add(used, ledger.count(self.quota, [name]))
            if number % links.SLICE == 0:
                yield from parts.tasks.sleep(0)
        return used


class QuotaReview(Review):
    def __init__(self, change: QuotaChange, sight: Sight) -> None:
        super().__init__(change.caller, sight)
        self.change, self.quota = change, change.quota
        self.root = self.ledger.tree.lineage(change.quota.id.namespace)[-1]

    @property
    def used(self) -> Amounts | None:
        """What the quota's members use, as far as that matters. None if it must be counted."""
        stored = self.ledger.budgets.get(self.quota.id)
        if not (self.quota.guarantees or self.change.new_limits):
            return {}
        if stored and stored.quota.same_sums(self.quota) and stored not in self.ledger.linking:
            return stored.used
        return None if self.unmet(_Count(self.quota)) else self.result_of(_Count(self.quota))


def namespace_is_known(review: QuotaReview) -> Result:
    return common.know_namespaces(review, review.quota.id.namespace)


@dataclass(frozen=True)
class _Guard(Need[bool]):
    quota: Quota = field(compare=False)

    def meet(self, parts: Parts) -> Steps[bool]:
        return parts.coverage.secure_switch(self.quota)


def kinds_are_guarded_before_it_enforces(review: QuotaReview) -> Result:
    if review.caller.dry_run:
        return None
    guard = _Guard(review.quota)
    if review.unmet(guard):
        return guard
    if not review.result_of(guard):
        return unavailable(f"cannot enforce {review.quota.label} yet; try again")
    return None


def use_is_counted(review: QuotaReview) -> Result:
    return _Count(review.quota) if review.used is None else None


def caller_may_have_more_kept(review: QuotaReview) -> Result:
    quota, unseen = review.quota, review.admitted.unseen_guarantees()
    keepers = promises.keeping_more_for(review.ledger, quota, review.used or {}, unseen)
    return rights.require(review, quota.id.namespace, rights.for_keeping_more(keepers), _ASK_ABOVE)


def tree_has_room_for_the_keys(review: QuotaReview) -> Result:
    quota, root = review.quota, review.root
    more = key_growth(review.ledger, quota)
    if quota.is_project or more <= 0:
        return None
    total = review.ledger.keys_in_tree.get(root, 0) + more
    message = f"the HRQs of one tree may have at most {MAX_KEYS_IN_A_TREE:,} keys in all"
    if total > MAX_KEYS_IN_A_TREE:
        problem = Problem("spec.hard", f'{message}; those under "{root}" would have {total:,}')
        return invalid(quota.id, [problem])
    if total + review.admitted.unseen_keys(root, quota.id) > MAX_KEYS_IN_A_TREE:
        return delay(review.caller, f"{message}, and others are being stored; try again")
    return None


def namespace_has_room_for_child_caps(review: QuotaReview) -> Result:
    quota, home = review.quota, review.quota.id.namespace
    if not gains_child_caps(review.ledger, quota):
        return None
    stored = {each.quota.id for each in review.ledger.hrqs_in([home]) if each.quota.each_child}
    message = f"at most {_MOST_WITH_EACH_CHILD} HRQs of one namespace may have it"
    if len(stored) >= _MOST_WITH_EACH_CHILD:
        return invalid(quota.id, [Problem("spec.eachChild", message)])
    if len({quota.id, *stored, *review.admitted.unseen_child_caps(home)}) > _MOST_WITH_EACH_CHILD:
        return delay(review.caller, f"spec.eachChild: {message}, and others are being stored")
    return None


def tree_has_room_for_absent_kinds(review: QuotaReview) -> Result:
    ledger, view, absent = review.ledger, review.view, review.change.absent_kinds
    if not absent:
        return None
    known = review.admitted.unseen_kinds(review.root)
    for budget in ledger.hrqs_in(ledger.tree.subtree(review.root)):
        known.update(kind for kind in budget.quota.kinds if view.caches[kind].served is Served.NO)
    if absent <= known or len(absent | known) <= _MOST_ABSENT_KINDS:
        return None
    message = (
        f"the HRQs of one tree may name at most {_MOST_ABSENT_KINDS} kinds "
        "that the cluster does not have"
    )
    return invalid(review.quota.id, [Problem("spec.hard", message)])


def admit(review: QuotaReview, parts: Parts) -> driver.Admission:
    quota, change = review.quota, review.change
    parts.state.caches[f"quotas:{quota.id.kind}"].hurry()  # Its CRD may be new.
    if not (quota.is_project or review.caller.dry_run):
        parts.term.unseen_quotas.note(quota, change.absent_kinds)
        stored = review.ledger.budgets.get(quota.id)
        if quota.raises or (stored and stored.quota.raises):
            parts.tasks.effects.append(RaisesEdited(quota.id, quota.raises, review.caller.name))
    warnings = list(advice.already_over(quota, review.used or {}, change.new_limits))
    above = review.ledger.hrqs_in(review.ledger.tree.lineage(quota.id.namespace))
    warnings += advice.surge_lacking(quota, [budget.quota for budget in above])
    warnings += advice.uncountable(quota, review.view.caches)
    return driver.Admission(Answer(warnings))


QUOTA = driver.Procedure(
    QuotaReview,
    [
        namespace_is_known,
        kinds_are_guarded_before_it_enforces,
        use_is_counted,
        caller_may_have_more_kept,
        tree_has_room_for_the_keys,
        namespace_has_room_for_child_caps,
        tree_has_room_for_absent_kinds,
    ],
    admit,
)
