"""`/validate/resourcequotas`: what a project hands out."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from quotatree.admission import usage
from quotatree.admission.context import Context
from quotatree.admission.review import Request, reading
from quotatree.cluster.shapes import MANIFEST
from quotatree.core import Json
from quotatree.core.costs import keys
from quotatree.core.costs.charge import Charge
from quotatree.core.costs.pricing import charge_of
from quotatree.core.costs.quantity import parse
from quotatree.core.derived import is_derived
from quotatree.core.ledger.holds import Ref
from quotatree.core.verdicts.native import unbounded_keys, unbounded_warning
from quotatree.engine.runtime.questions import Answer, Lookup, refuse
from quotatree.engine.view import View

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


async def review(context: Context, request: Request) -> Answer:
    if request.operation == "DELETE":
        with reading():
            old = request.old(MANIFEST)
            ref = Ref(keys.RESOURCE_QUOTAS, request.namespace, old["metadata"]["name"])
            allocation = charge_of(keys.RESOURCE_QUOTAS, old)
        await context.ask(Lookup(request.caller, [request.namespace]))
        return Answer(list(_newly_unbounded(context.view, ref, allocation, None)))
    question = usage.read_question(request)
    write = question.write
    warnings: list[str] = []
    with reading():
        new = request.new(MANIFEST)
        if write.old:
            warnings += _below_use(new, request.old(MANIFEST))
        if is_derived(new["metadata"]):
            if write.old and _is_applied(request, new):
                return refuse(_kept_for_mirrors(write.ref.name))
            warnings.append(_kept_for_mirrors(write.ref.name))
            # Anyone can write the marks, so they earn the writer no room in a project.
            in_full = charge_of(keys.RESOURCE_QUOTAS, new | {"metadata": {}})
            question = replace(question, write=replace(write, new=in_full))
    answer = await context.ask(question)
    if answer.status:
        return answer
    if write.old:
        warnings += _newly_unbounded(context.view, write.ref, write.old, write.new)
    return replace(answer, warnings=[*answer.warnings, *warnings])


def _kept_for_mirrors(name: str) -> str:
    return (
        f"with these labels or owners, the name {name} is kept for mirrors of HRQs: quotatree "
        "overwrites or removes such a ResourceQuota, so use another name"
    )


def _is_applied(request: Request, quota: Json) -> bool:
    """An apply merges a user's own manifest into the mirror of that name, and keeps our marks."""
    if _LAST_APPLIED in (quota["metadata"].get("annotations") or ()):
        return True
    managers = msgspec.json.decode(request.object)["metadata"].get("managedFields") or ()
    return any(manager.get("operation") == "Apply" for manager in managers)


def _below_use(new: Json, old: Json) -> Iterator[str]:
    before = (old.get("spec") or {}).get("hard") or {}
    used = (old.get("status") or {}).get("used") or {}
    for key, value in sorted(((new.get("spec") or {}).get("hard") or {}).items()):
        if parse(value) < parse(used.get(key)) and value != before.get(key):
            yield (
                f"{key}={value} is below the {used[key]} in use: nothing is removed, "
                "but new requests for it will be refused"
            )


def _newly_unbounded(view: View, ref: Ref, old: Charge, new: Charge | None) -> Iterator[str]:
    siblings = view.natives_in(ref.namespace)
    others = [native.allocation for native in siblings if native.enforced.id.name != ref.name]
    over = view.ledger.quotas_over(ref.namespace)
    for quota in over:
        if quota.is_project:
            before = unbounded_keys(quota, [*others, old], over)
            after = unbounded_keys(quota, [*others, new] if new else others, over)
            if lost := [key for key in after if key not in before]:
                yield unbounded_warning(ref.namespace, quota, lost)
