"""`/validate/usage`: creates and growing updates of limited kinds."""

import msgspec
from msgspec.structs import replace

from quotatree.admission.context import Context
from quotatree.admission.review import MalformedError, PastLimitError, Request, reading
from quotatree.cluster.parsing import generated_for
from quotatree.cluster.shapes import LABELLED, charged_shape, version_of
from quotatree.core import Json, names
from quotatree.core.costs import keys, pods
from quotatree.core.costs.pricing import charge_of
from quotatree.core.costs.rules import DEFAULT_RULES, Rules
from quotatree.core.ledger.holds import Ref
from quotatree.core.verdicts.verdict import Write
from quotatree.engine.runtime.objects import Workload
from quotatree.engine.runtime.questions import ALLOWED, Answer, Usage

# Most kinds allow 253 characters. Roles allow any number, and a hold must fit in the Lease.
_MAX_NAME = 1024
_MAX_UID = 128
_MAX_FIELD = 253


class _Manager(msgspec.Struct):
    operation: str = ""


class _Managers(msgspec.Struct, rename="camel"):
    managed_fields: list[_Manager] | None = None


class _Managed(msgspec.Struct):
    metadata: _Managers


_MANAGED = msgspec.json.Decoder(_Managed)


async def review(context: Context, request: Request) -> Answer:
    if asks_for_a_price(request):
        return ALLOWED  # The endpoint for inquiries denies it.
    question = read_question(request, context.view.rules)
    if (
        request.kind == keys.LIMIT_RANGES
        and request.caller.user.get("username") == context.username
    ):
        question = replace(question, is_our_copy=True)
    # What has no name is never stored. An access review is such a thing.
    return await context.ask(question) if question.write.ref.name else ALLOWED


def asks_for_a_price(request: Request) -> bool:
    if not (request.dry_run and request.kind == keys.PODS and request.operation == "CREATE"):
        return False
    with reading():
        return names.PRICE in (request.new(LABELLED)["metadata"].get("labels") or ())


def read_question(request: Request, rules: Rules = DEFAULT_RULES) -> Usage:
    kind, shape = request.kind, charged_shape(request.kind)
    with reading():
        new = request.new(shape)
        old = request.old(shape) if request.operation == "UPDATE" else None
        metadata, charge = new["metadata"], charge_of(kind, new, rules)
        owners = () if old else metadata.get("ownerReferences") or ()
        owner = next((owner for owner in owners if owner.get("controller")), None)
        workload = _workload(request, owner, metadata.get("name", "")) if not old else None
        write = Write(
            Ref(kind, request.namespace, metadata.get("name", "")),
            (old or new)["metadata"].get("uid", ""),
            charge,
            charge_of(kind, old, rules) if old else None,
            version_of(old) if old else 0,
            f"{kind}/{request.namespace}/{owner['uid'][:_MAX_UID]}" if owner else "",
            pods.unspecified(new) if kind == keys.PODS else {},
        )
        may_be_apply = not old and _may_be_apply(request)
        generated = None if old else generated_for(kind, new, rules)
    if request.operation == "DELETE" or not request.namespace or len(write.uid) > _MAX_UID:
        raise MalformedError
    if min(charge.amounts.values()) < 0 or not 0 <= write.after < 2**64:
        raise MalformedError
    if len(write.ref.name) > _MAX_NAME:
        raise PastLimitError(f"a name under a quota may have at most {_MAX_NAME} characters")
    return Usage(request.caller, write, may_be_apply, generated, workload)


def _workload(request: Request, owner: Json | None, name: str) -> Workload | None:
    if owner:
        fields = ("apiVersion", "kind", "name", "uid")
        workload = Workload(*(owner.get(field, "")[:_MAX_FIELD] for field in fields))
        return workload if all(workload) else None
    # A StatefulSet's claims have no owner, and no other controller makes such claims.
    if request.kind == keys.VOLUME_CLAIMS and request.caller.is_controller:
        return Workload("apps/v1", "StatefulSet", name, "")
    return None


def _may_be_apply(request: Request) -> bool:
    """An apply always names its manager, but leaves no managed fields if it sets none."""
    if not (request.options and request.options.field_manager):
        return False
    managers = _MANAGED.decode(request.object).metadata.managed_fields
    return not managers or any(manager.operation == "Apply" for manager in managers)
