"""`/validate/resourcequotas`: what a project hands out."""

from collections.abc import Iterator

from quotatree.admission import usage
from quotatree.admission.context import Context
from quotatree.admission.review import Request, reading
from quotatree.cluster.shapes import MANIFEST
from quotatree.core import Json, names
from quotatree.core.costs import keys
from quotatree.core.costs.charge import Charge
from quotatree.core.costs.pricing import charge_of
from quotatree.core.costs.quantity import parse
from quotatree.core.ledger.holds import Ref
from quotatree.core.verdicts.native import unbounded_keys, unbounded_warning
from quotatree.engine.questions import Answer, Lookup
from quotatree.engine.state import State


async def review(context: Context, request: Request) -> Answer:
    if request.operation == "DELETE":
        with reading():
            old = request.old(MANIFEST)
            ref = Ref(keys.RESOURCE_QUOTAS, request.namespace, old["metadata"]["name"])
            allocation = charge_of(keys.RESOURCE_QUOTAS, old)
        await context.ask(Lookup(request.caller, [request.namespace]))
        return Answer(list(_newly_unbounded(context.state, ref, allocation, None)))
    question = usage.read_question(request)
    write = question.write
    with reading():
        warnings = (
            list(_below_use(request.new(MANIFEST), request.old(MANIFEST))) if write.old else []
        )
    answer = await context.ask(question)
    if answer.status:
        return answer
    if write.old:
        warnings += _newly_unbounded(context.state, write.ref, write.old, write.new)
    if write.ref.name in names.DERIVED_QUOTAS:
        warnings.append(
            f"the name {write.ref.name} is kept for mirrors of HRQs: quotatree will overwrite or "
            "remove this ResourceQuota, so use another name"
        )
    return Answer([*answer.warnings, *warnings])


def _below_use(new: Json, old: Json) -> Iterator[str]:
    before = (old.get("spec") or {}).get("hard") or {}
    used = (old.get("status") or {}).get("used") or {}
    for key, value in sorted(((new.get("spec") or {}).get("hard") or {}).items()):
        if parse(value) < parse(used.get(key)) and value != before.get(key):
            yield (
                f"{key}={value} is below the {used[key]} in use: nothing is removed, "
                "but new requests for it will be refused"
            )


def _newly_unbounded(state: State, ref: Ref, old: Charge, new: Charge | None) -> Iterator[str]:
    siblings = state.natives.of(ref.namespace)
    others = [native.allocation for native in siblings if native.enforced.id.name != ref.name]
    over = state.ledger.quotas_over(ref.namespace)
    for quota in over:
        if quota.is_project:
            before = unbounded_keys(quota, [*others, old], over)
            after = unbounded_keys(quota, [*others, new] if new else others, over)
            if lost := [key for key in after if key not in before]:
                yield unbounded_warning(ref.namespace, quota, lost)
