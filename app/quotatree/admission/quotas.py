"""`/validate/hierarchicalresourcequotas` and `/validate/projectquotas`: the quotas themselves."""

import time

from quotatree.admission.context import Context
from quotatree.admission.review import MalformedError, Request, reading
from quotatree.cluster.pacing import paced
from quotatree.cluster.shapes import MANIFEST
from quotatree.core import names
from quotatree.core.costs import keys
from quotatree.core.ledger.view import LedgerView
from quotatree.core.quotas import advice
from quotatree.core.quotas.fields import spec_of
from quotatree.core.quotas.quota import MAX_KEYS, Quota, QuotaId
from quotatree.core.quotas.reading import read_quota
from quotatree.core.quotas.validation import Problem, idle_raises, problems_with
from quotatree.core.verdicts import promises
from quotatree.engine.runtime.questions import Answer, QuotaChange, invalid

_MOST_ABOUT_CHILDREN = 5  # kubectl prints each warning on a line of its own.


async def review(context: Context, request: Request) -> Answer:
    kind, ledger, discovery = request.kind, context.view.ledger, context.discovery
    rules = context.view.rules
    if kind not in names.API_VERSIONS:
        raise MalformedError
    with reading():
        manifest = request.new(MANIFEST)
        quota_id = QuotaId(kind, request.namespace, manifest["metadata"]["name"])
        if len(spec_of(manifest).sound.get("hard", ())) > MAX_KEYS:
            return invalid(quota_id, [Problem("spec.hard", f"must have at most {MAX_KEYS} keys")])
        problems = problems_with(kind, manifest)
        now, label = time.time(), context.project_label
        quota = read_quota(kind, manifest, label, rules).at(now)
        old = request.old(MANIFEST) if request.operation == "UPDATE" else None
        before = read_quota(kind, old, label, rules).at(now) if old else None
        old_limits = set(before.limits if before else ())
        if kind == names.HRQS and not problems:
            problems += idle_raises(manifest, old, now)
    if request.namespace in context.view.excluded:
        message = (
            f'"{request.namespace}" is excluded from quotatree, so nothing there can be limited'
        )
        problems.append(Problem("metadata.namespace", message))
    if problems:
        return invalid(quota_id, problems)
    kinds = quota.kinds - {keys.NAMESPACES}
    if not kinds <= discovery.countable.keys() or quota.is_project:
        await discovery.refresh()
    absent = kinds - discovery.countable.keys()
    changed = frozenset(limit.key for limit in quota.limits if limit not in old_limits)
    answer = await context.ask(QuotaChange(request.caller, quota, frozenset(absent), changed))
    if answer.status:
        return answer
    warnings = list(advice.idle_keys(quota, discovery.countable, rules))
    warnings += advice.slips(manifest, old, now)
    if not quota.is_project:
        over = (b.quota for b in ledger.budgets_in(ledger.tree.lineage(request.namespace)))
        # While an HRQ is moving from one API group to the other, it has a twin.
        warnings += advice.looser_limits(quota, (q for q in over if q.id[1:] != quota.id[1:]))
        warnings += promises.advice(ledger, quota)
        warnings += promises.newly_kept(ledger, quota)
        warnings += await _advice_on_children(ledger, quota, before)
    elif not keys.is_qualified(quota.members.name):
        warnings.append(
            f"this name is too long for a label: set the label {context.project_label} here"
        )
    return Answer([*warnings, *answer.warnings])


async def _advice_on_children(ledger: LedgerView, quota: Quota, before: Quota | None) -> list[str]:
    """Warn of the children that a new or changed `eachChild` is too low for, and of slips in it."""
    if before and (before.each_child, before.excepted) == (quota.each_child, quota.excepted):
        return []
    home, placed = quota.id.namespace, ledger.tree.placed
    found = [
        f'eachChild.except: "{name}" is no child of "{home}", so that changes nothing'
        for name in sorted(quota.excepted)
        if name in placed and placed[name].parent != home
    ][:_MOST_ABOUT_CHILDREN]
    over = [quota, *(budget.quota for budget in ledger.budgets_in(ledger.tree.lineage(home)))]
    others = (each for each in over if each is quota or each.id != quota.id)
    found += (f"eachChild: {text}" for text in advice.looser_limits(quota.for_child(""), others))
    children = list(ledger.tree.children(quota.id.namespace)) if quota.each_child else []
    async for child in paced(filter(quota.caps_child, children)):
        cap, members = quota.for_child(child), ledger.tree.subtree(child)
        exceeded = advice.already_over(cap, ledger.count(cap, members), cap.keys)
        found += (f'eachChild, for "{child}": {text}' for text in exceeded)
        for budget in ledger.hrqs_in(members):
            found += promises.above_a_child_cap(budget.quota, cap)
        if len(found) > _MOST_ABOUT_CHILDREN:
            return [*found[:_MOST_ABOUT_CHILDREN], "eachChild: and more like these"]
    return found
