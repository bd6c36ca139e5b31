"""The rights that a change needs, beyond the right to write the object."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from quotatree.core import Json, names
from quotatree.core.ledger.budget import Budget
from quotatree.core.quotas.validation import quoted
from quotatree.core.verdicts.moves import Objection
from quotatree.engine.reviews.steps import Need, Parts, Result, Review
from quotatree.engine.runtime.calls import CheckRight, Right
from quotatree.engine.runtime.questions import delay, refuse
from quotatree.engine.runtime.tasks import Steps

Required = dict[Right, Objection]  # Each right, with what it is needed for.


@dataclass(frozen=True)
class Ask(Need[dict[Right, bool]]):
    """Ask the API server whether the caller has these rights."""

    rights: tuple[Right, ...]
    user: Json = field(compare=False)

    def meet(self, parts: Parts) -> Steps[dict[Right, bool]]:
        found = {}
        for right in self.rights:
            found[right] = yield from parts.tasks.call(CheckRight(self.user, right))
        return found


def _known(review: Review) -> dict[Right, bool]:
    known: dict[Right, bool] = {}
    for need in review.memory.learned:
        if isinstance(need, Ask):
            known |= review.result_of(need)
    return known


def unknown(review: Review, rights: Iterable[Right]) -> Ask | None:
    """Return the need to ask for those of these rights that have not been asked for yet."""
    known = _known(review)
    unasked = tuple(right for right in rights if right not in known)
    return Ask(unasked, review.caller.user) if unasked else None


def has(review: Review, right: Right) -> bool:
    return _known(review)[right]


def for_keeping_more(budgets: Iterable[Budget]) -> Required:
    return {
        Right("update", *b.quota.origin): Objection(f"having {b.quota.label} keep more room", True)
        for b in budgets
    }


def require(review: Review, namespace: str, required: Required, way_out: str = "") -> Result:
    """Pass only if the caller has all these rights."""
    if need := unknown(review, required):
        return need
    known = _known(review)
    lacking = {right: why for right, why in required.items() if not known[right]}
    return lacks(review, namespace, lacking, way_out) if lacking else None


def lacks(review: Review, namespace: str, lacking: Required, way_out: str = "") -> Result:
    named = {right: why for right, why in lacking.items() if why.final} or lacking
    missing = "; ".join(f"{why.message} needs {right}" for right, why in named.items())
    user = quoted(review.caller.user.get("username"))
    message = f'user {user} lacks rights for namespace "{namespace}": {missing}'
    if way_out:  # It comes first, since few users should be given the right.
        message = f"{way_out}; {message}"
    final = any(why.final for why in named.values())
    return object_to(review, Objection(message, final, of_rights=True))


def object_to(review: Review, objection: Objection) -> Result:
    """Refuse, or else wait for the change in flight that the objection rests on."""
    if objection.final:
        # The cause lets `check` tell a missing right from a refusal.
        details = {"causes": [{"reason": names.RIGHT_MISSING}]} if objection.of_rights else None
        return refuse(objection.message, details=details)
    message = f"{objection.message}, if another change that was just admitted is stored"
    return review.wait_for_holds() or delay(review.caller, message)
