"""`/validate/hierarchicalresourcequotas` and `/validate/projectquotas`: the quotas themselves."""

import time
from collections.abc import Iterator

from quotatree.admission.context import Context
from quotatree.admission.review import MalformedError, Request, reading
from quotatree.cluster.pacing import paced
from quotatree.cluster.shapes import MANIFEST
from quotatree.core import names
from quotatree.core.costs import keys
from quotatree.core.costs.charge import Amounts, add
from quotatree.core.ledger.totals import Ledger
from quotatree.core.quotas import advice
from quotatree.core.quotas.quota import MAX_KEYS, Quota, QuotaId
from quotatree.core.quotas.reading import read_quota
from quotatree.core.quotas.validation import Problem, idle_raises, problems_with
from quotatree.core.verdicts import promises
from quotatree.engine.questions import Answer, QuotaChange
from quotatree.engine.reviews.quotas import invalid


async def review(context: Context, request: Request) -> Answer:
    kind, ledger, discovery = request.kind, context.state.ledger, context.discovery
    rules = context.state.rules
    if kind not in names.API_VERSIONS:
        raise MalformedError
    with reading():
        manifest = request.new(MANIFEST)
        quota_id = QuotaId(kind, request.namespace, manifest["metadata"]["name"])
        if len((manifest.get("spec") or {}).get("hard") or ()) > MAX_KEYS:
            return invalid(quota_id, [Problem("spec.hard", f"must have at most {MAX_KEYS} keys")])
        problems = problems_with(kind, manifest)
        now, label = time.time(), context.project_label
        quota = read_quota(kind, manifest, label, rules).at(now)
        old = request.old(MANIFEST) if request.operation == "UPDATE" else None
        old_limits = set(read_quota(kind, old, label, rules).at(now).limits if old else ())
        if kind == names.HRQS and not problems:
            problems += idle_raises(manifest, old, now)
    if request.namespace in context.state.namespaces.excluded:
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
    answer = await context.ask(QuotaChange(request.caller, quota, frozenset(absent)))
    if answer.status:
        return answer
    warnings = list(advice.idle_keys(quota, discovery.countable, rules))
    warnings += advice.slips(manifest, old, now)
    if not quota.is_project:
        over = (b.quota for b in ledger.hrqs_in(ledger.tree.lineage(request.namespace)))
        # While an HRQ is moving from one API group to the other, it has a twin.
        warnings += advice.looser_limits(quota, (q for q in over if q.id[1:] != quota.id[1:]))
        warnings += promises.advice(ledger, quota)
        warnings += promises.newly_kept(ledger, quota)
    elif not keys.is_qualified(quota.members.name):
        warnings.append(
            f"no label can hold so long a name: set the label {context.project_label} here"
        )
    changed = {limit.key for limit in quota.limits if limit not in old_limits}
    return Answer([*warnings, *_already_over(quota, await _use_of(ledger, quota), changed)])


async def _use_of(ledger: Ledger, quota: Quota) -> Amounts:
    budget = ledger.budgets.get(quota.id)
    if budget and budget.quota.same_sums(quota):
        return budget.used
    used: Amounts = {}
    async for name in paced(ledger.members_of(quota)):
        add(used, ledger.count(quota, [name]))
    return used


def _already_over(quota: Quota, used: Amounts, changed: set[str]) -> Iterator[str]:
    state = "in use" if not quota.is_project else "allocated"
    for limit in quota.limits:
        if limit.key in changed and used.get(limit.key, 0) > limit.hard:
            yield (
                f"{limit.written}={limit.show(limit.hard)} is below "
                f"the {limit.show(used[limit.key])} "
                f"already {state}: nothing is removed, but it cannot grow"
            )
