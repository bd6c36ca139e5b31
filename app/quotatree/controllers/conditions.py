"""The conditions in a quota's status."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime

from quotatree.core import Json
from quotatree.core.ledger.budget import Budget, Cause
from quotatree.core.quotas import advice
from quotatree.core.quotas.fields import conditions_in
from quotatree.core.quotas.validation import problems_with
from quotatree.core.verdicts import figures, promises, shortfalls
from quotatree.engine.view import View

Trouble = tuple[str, str] | None  # The reason and message of a condition that is false.

_MAX_MESSAGE = 1000


def conditions_of(
    view: View,
    budget: Budget,
    unbounded: int,
    countable: Collection[str],
    failures: Mapping[str, Trouble],
) -> list[Json]:
    """`failures` are conditions, by type, that a quota has only while they are false."""
    quota = budget.quota
    manifest = view.manifests[quota.id]
    idle = list(advice.idle_keys(quota, countable, view.rules)) if not quota.is_project else []
    over = [limit.written for limit in quota.limits if figures.is_over(view.ledger, budget, limit)]
    ready = "Enforced" if quota.enforcing else "WarnOnly"
    rows: list[tuple[str, str, Trouble]] = [
        ("Ready", ready, not_ready(view, budget)),
        (
            "WithinLimits",
            "WithinLimits",
            ("OverLimit", f"over: {', '.join(over)}") if over else None,
        ),
    ]
    if not quota.is_project:
        rows.append(("HierarchyValid", "Valid", view.ledger.tree.flaw(quota.id.namespace)))
        rows.append(("KeysCounted", "Counted", ("IdleKey", "; ".join(idle)) if idle else None))
        if quota.guarantees or budget.kept:
            rows.append(("GuaranteesFit", "Fit", _unfit(view, budget)))
        if quota.guarantees:
            lacking = "; ".join(promises.lacking_keys(view.ledger, quota))
            rows.append(("GuaranteeWhole", "Whole", ("KeyMissing", lacking) if lacking else None))
    else:
        message = f"{unbounded} member(s) have no ResourceQuota for some capped key"
        rows.append(("MembersBounded", "Bounded", ("Unbounded", message) if unbounded else None))
    rows += [(name, "", trouble) for name, trouble in failures.items() if trouble]
    stored = conditions_in(manifest)
    since = {(old["type"], old["status"]): old.get("lastTransitionTime") for old in stored}
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return [
        {
            "type": name,
            "status": str(trouble is None),
            "reason": trouble[0] if trouble else reason,
            "message": trouble[1][:_MAX_MESSAGE] if trouble else "",
            "observedGeneration": manifest["metadata"].get("generation", 0),
            "lastTransitionTime": since.get((name, str(trouble is None))) or now,
        }
        for name, reason, trouble in rows
    ]


def _unfit(view: View, budget: Budget) -> Trouble:
    """Say by how much an HRQ's own guarantees are short, and which limits are overcommitted."""
    ledger, quota = view.ledger, budget.quota
    above = ledger.budgets_over(quota.id.namespace) if quota.guarantees else [budget]
    overcommitted = [text for each in above for text in promises.overcommitments(each)]
    overcommitted += promises.above_child_caps(ledger, quota)
    # If the cause came before this replica started, the last leader may have said what it was.
    stored = (c for c in conditions_in(view.manifests[quota.id]) if c["type"] == "GuaranteesFit")
    reasons = {condition.get("reason") for condition in stored}
    earlier = next((c for c in (Cause.LIMIT_LOWERED, Cause.MOVED_IN) if c in reasons), None)
    short = [
        (each, each.cause or earlier or Cause.ROOM_TAKEN)
        for each in shortfalls.shortfalls(ledger, budget)
    ]
    if not (short or overcommitted):
        return None
    reason = short[0][1] if short else Cause.OVERCOMMITTED
    return reason.value, "; ".join(
        [*(each.message(cause) for each, cause in short), *overcommitted]
    )


def is_ready(manifest: Json) -> bool:
    """Whether a quota's stored status says that its present spec is in force."""
    wanted = "Ready", "True", manifest["metadata"].get("generation", 0)
    stored = conditions_in(manifest)
    return any((c["type"], c["status"], c.get("observedGeneration")) == wanted for c in stored)


def is_switched_off(view: View, budget: Budget) -> bool:
    """Whether it is known that the API server sends us no request under a quota."""
    return view.webhooks is None or budget.quota.id.namespace in view.excluded


def not_ready(view: View, budget: Budget) -> Trouble:
    quota, coverage = budget.quota, view.coverage
    if quota.id.namespace in view.excluded:
        return "NamespaceExcluded", "quotatree does not review requests in this namespace"
    if problems := problems_with(quota.id.kind, view.manifests[quota.id]):
        return "InvalidSpec", "; ".join(map(str, problems))
    if coverage.registered.problem:
        return coverage.registered.problem
    if uncountable := advice.uncountable(quota, view.caches):
        return "KindUnavailable", uncountable[0]
    if not coverage.covers_kinds(quota):
        return "Registering", "waiting for the API server to send us these kinds"
    if not quota.is_project:
        marks = view.marks.get(quota.id.namespace)
        if not (marks and marks.selected) or not coverage.covers_members(budget):
            return "Labelling", "waiting for the tree's namespaces to be labelled as governed"
    return None
