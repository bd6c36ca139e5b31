"""`/validate/usage`: creates and growing updates of limited kinds."""

import time

from quotatree.admission import duplicates
from quotatree.admission.context import Context
from quotatree.admission.review import ALLOWED, Answer, MalformedError, Request, reading, refuse
from quotatree.cluster.shapes import charged_shape, version_of
from quotatree.cluster.waiting import until
from quotatree.core.costs import keys, pods
from quotatree.core.costs.pricing import charge_of
from quotatree.core.ledger.holds import Ref
from quotatree.core.verdicts.native import NativeQuota, native_refusal, read_native
from quotatree.core.verdicts.verdict import Verdict, Write, judge

_LOADING_SECONDS = 8.0  # With the rest of a review, stays inside the webhook's timeout.
_FAILING_SECONDS = 1.0  # One more try of a kind whose list fails.
_MIRROR_SECONDS = 2.0  # For Kubernetes' quota controller to recount after a delete or a raise.
_OWNER_SECONDS = 2.0  # Far longer than a write takes to land.


async def review(context: Context, request: Request) -> Answer:
    return await admit(context, request, read_write(request))


def read_write(request: Request) -> Write:
    kind, shape = request.kind, charged_shape(request.kind)
    with reading():
        new = request.new(shape)
        old = request.old(shape) if request.operation == "UPDATE" else None
        metadata, charge = new["metadata"], charge_of(kind, new)
        owners = () if old else metadata.get("ownerReferences") or ()
        owner = next((owner["uid"] for owner in owners if owner.get("controller")), None)
        write = Write(
            Ref(kind, request.namespace, metadata["name"]),
            (old or new)["metadata"].get("uid", ""),
            charge,
            charge_of(kind, old) if old else None,
            version_of(old) if old else 0,
            f"{kind}/{request.namespace}/{owner}" if owner else "",
            pods.unspecified(new) if kind == keys.PODS else {},
        )
    named = request.namespace and write.ref.name
    if request.operation == "DELETE" or not named or min(charge.amounts.values()) < 0:
        raise MalformedError
    return write


async def admit(context: Context, request: Request, write: Write) -> Answer:
    """Give a write its verdict, and hold its charge if it may go ahead.

    Whatever needs a wait is settled first, and each wait starts the loop again. So the pass that
    ends in a hold has no `await` in it, and nothing can change between the check and the hold.
    """
    caches, ledger, ref = context.caches, context.caches.ledger, write.ref
    if ref.namespace in caches.namespaces.excluded:
        return ALLOWED
    if ref.namespace not in ledger.tree.placed:
        await caches.know_namespace(ref.namespace)
    name_is_free = write.old is not None
    natives: list[NativeQuota] | None = (
        None  # From a live read, once the cache foretells a refusal.
    )
    while True:
        context.require_deciding()
        quotas = [b.quota for b in ledger.budgets_over(ref.namespace) if ref.kind in b.quota.kinds]
        if not caches.can_count(ref.kind):
            binding = any(quota.enforcing and quota.covers(write.new.traits) for quota in quotas)
            if binding and (answer := await _wait_to_count(context, ref.kind)):
                return answer
            if binding:
                continue
            return ALLOWED
        if not name_is_free and duplicates.may_be_taken(ledger, ref, write.uid):
            if await duplicates.is_taken(caches, ref, write.uid) and not duplicates.is_apply(
                request
            ):
                return duplicates.already_exists(request, ref.name) if quotas else ALLOWED
            name_is_free = True
            continue
        verdict = judge(ledger, write) if quotas else Verdict()
        if quotas and not verdict.refusal:
            own = caches.natives.of(ref.namespace) if natives is None else natives
            if own and (foreseen := native_refusal(ledger, own, write)):
                if natives is not None:
                    return refuse(foreseen.message)
                natives = await _confirm_natives(context, write)
                continue
            enforced = any(quota.enforcing for quota in quotas)
            if enforced and not request.dry_run and ledger.owners.must_wait(write.owner, ref.name):
                if await until(
                    lambda: not ledger.owners.must_wait(write.owner, ref.name), _OWNER_SECONDS
                ):
                    continue
                return _too_many_holds(ref)
        # Held even under no quota, since the namespace may be moved under one before this lands.
        if not verdict.refusal and not request.dry_run and write.grows():
            ledger.hold(ref, write.hold(time.monotonic()))
        return context.answer(request, ref, verdict)


async def _wait_to_count(context: Context, kind: str) -> Answer | None:
    """Wait for a kind's cache, and return the answer if there will be none."""
    caches, started = context.caches, time.monotonic()

    def failure() -> str | None:
        informer = caches.counting.get(kind)
        return informer.failure if informer else None

    def done() -> bool:
        if informer := caches.counting.get(kind):
            informer.hurry()
        gave_up = failure() and time.monotonic() - started > _FAILING_SECONDS
        return bool(caches.can_count(kind) or kind in caches.discovery.uncountable or gave_up)

    await until(done, _LOADING_SECONDS)
    if caches.can_count(kind):
        return None
    if kind in caches.discovery.uncountable and kind not in caches.discovery.countable:
        return ALLOWED
    cause = failure() or "they are still being counted; try again"
    return refuse(
        f"usage of {kind} under a hierarchical quota is unknown: {cause}", 503, "ServiceUnavailable"
    )


async def _confirm_natives(context: Context, write: Write) -> list[NativeQuota]:
    """Read the namespace's ResourceQuotas live, after letting a lagging mirror catch up."""
    caches, namespace = context.caches, write.ref.namespace

    def only_the_mirror_refuses() -> bool:
        own = sorted(caches.natives.of(namespace), key=lambda native: native.derived)
        foreseen = native_refusal(caches.ledger, own, write)
        return bool(foreseen and foreseen.quota.derived and not judge(caches.ledger, write).refusal)

    await until(lambda: not only_the_mirror_refuses(), _MIRROR_SECONDS)
    return [read_native(obj) for obj in await caches.read_native_quotas([namespace])]


def _too_many_holds(ref: Ref) -> Answer:
    return refuse(
        f"the last {ref.kind} admitted for this owner were never stored, so no more quota is held "
        "for it until one is or their holds end; another admission check is probably refusing them",
        429,
        "TooManyRequests",
    )
