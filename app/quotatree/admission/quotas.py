"""`/validate/hierarchicalresourcequotas` and `/validate/projectquotas`: the quotas themselves."""

import time
from collections.abc import Iterator

from quotatree.admission.context import Context
from quotatree.admission.review import Answer, MalformedError, Request, reading, refuse
from quotatree.cluster.shapes import MANIFEST
from quotatree.core import Json, names
from quotatree.core.costs import keys
from quotatree.core.costs.charge import Amounts, add
from quotatree.core.ledger.holds import HOLD_SECONDS
from quotatree.core.ledger.totals import Ledger
from quotatree.core.quotas import advice
from quotatree.core.quotas.quota import Quota, read_quota
from quotatree.core.quotas.validation import Problem, problems_with, quoted

_MAX_KEYS = 1000  # Every verdict under a quota looks at each of its keys.
# Across the cluster. Each limited kind costs a watch and room in the webhook configuration. Those
# that exist are bounded by the cluster, and are never refused on another tenant's account.
_MAX_ABSENT_KINDS = 100


async def review(context: Context, request: Request) -> Answer:
    caches, kind = context.caches, request.kind
    if kind not in names.API_VERSIONS:
        raise MalformedError
    with reading():
        manifest = request.new(MANIFEST)
        if len((manifest.get("spec") or {}).get("hard") or ()) > _MAX_KEYS:
            too_many = Problem("spec.hard", f"must have at most {_MAX_KEYS} keys")
            return _invalid(request, manifest, [too_many])
        problems = problems_with(kind, manifest)
        quota = read_quota(kind, manifest, context.project_label)
        old = request.old(MANIFEST) if request.operation == "UPDATE" else None
        old_limits = read_quota(kind, old, context.project_label).limits if old else ()
    if request.namespace in caches.namespaces.excluded:
        message = (
            f'"{request.namespace}" is excluded from quotatree, so nothing there can be limited'
        )
        problems.append(Problem("metadata.namespace", message))
    if problems:
        return _invalid(request, manifest, problems)
    caches.look_for_quota_kind(kind)  # Its CRD may be new.
    if not quota.kinds <= caches.discovery.countable.keys() or quota.is_project:
        await caches.discovery.refresh()
    await caches.know_namespace(request.namespace)
    if not _room_for_kinds(context, quota, promise=not request.dry_run):
        message = (
            f"HRQs may name at most {_MAX_ABSENT_KINDS} kinds "
            "that the cluster does not have, in all"
        )
        return _invalid(request, manifest, [Problem("spec.hard", message)])
    warnings = list(advice.idle_keys(quota, caches.discovery.countable))
    if not quota.is_project:
        above = caches.ledger.hrqs_in(caches.ledger.tree.lineage(request.namespace)[1:])
        warnings += advice.looser_limits(quota, (budget.quota for budget in above))
    elif not keys.is_qualified(quota.members.name):
        warnings.append(
            f"no label can hold so long a name: set the label {context.project_label} here"
        )
    changed = {limit.key for limit in quota.limits if limit not in old_limits}
    return Answer([*warnings, *_already_over(caches.ledger, quota, changed)])


def _room_for_kinds(context: Context, quota: Quota, *, promise: bool) -> bool:
    """Count the kinds of HRQs that were admitted a moment ago too, as a hold would."""
    caches, coverage, now = context.caches, context.coverage, time.monotonic()
    coverage.promised_kinds = {k: end for k, end in coverage.promised_kinds.items() if end > now}
    known = {*caches.limited, *coverage.promised_kinds}
    new = quota.kinds - known - caches.discovery.countable.keys()
    if new and len(new | known - caches.discovery.countable.keys()) > _MAX_ABSENT_KINDS:
        return False
    if promise:
        coverage.promised_kinds |= dict.fromkeys(new, now + HOLD_SECONDS)
    return True


def _invalid(request: Request, manifest: Json, problems: list[Problem]) -> Answer:
    kind, name = names.KIND_NAMES[request.kind], manifest["metadata"]["name"]
    causes = [
        {"reason": "FieldValueInvalid", "field": p.field, "message": p.message} for p in problems
    ]
    details = {
        "kind": kind,
        "group": request.resource.group,
        "name": name,
        "causes": causes,
    }
    message = f"{kind} {quoted(name)} is invalid: {'; '.join(map(str, problems))}"
    return refuse(message, 422, "Invalid", details)


def _already_over(ledger: Ledger, quota: Quota, changed: set[str]) -> Iterator[str]:
    budget = ledger.budgets.get(quota.id)
    used: Amounts = {}
    if budget and budget.quota.same_sums(quota):
        used = budget.used
    else:
        for name in ledger.members_of(quota):
            add(used, ledger.account(name).used(quota))
    state = "in use" if not quota.is_project else "allocated"
    for limit in quota.limits:
        if limit.key in changed and used.get(limit.key, 0) > limit.hard:
            yield (
                f"{limit.written}={limit.show(limit.hard)} is below "
                f"the {limit.show(used[limit.key])} "
                f"already {state}: nothing is removed, but it cannot grow"
            )
