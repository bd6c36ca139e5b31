"""A namespace's own ResourceQuotas, which Kubernetes checks after we have answered."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from quotatree.core import Json, names
from quotatree.core.costs import keys
from quotatree.core.costs.charge import Charge
from quotatree.core.costs.pricing import charge_of
from quotatree.core.costs.quantity import parse
from quotatree.core.costs.scopes import scope_of
from quotatree.core.ledger.totals import Ledger
from quotatree.core.quotas.quota import Quota, QuotaId, usage_limit
from quotatree.core.verdicts.verdict import Write, figures, growths_under, held_note, must_specify


@dataclass(frozen=True, slots=True)
class NativeQuota:
    enforced: Quota  # Kubernetes enforces `status.hard`, which follows `spec.hard` a moment later.
    used: Mapping[str, int]  # By the key as written.
    allocation: Charge

    @property
    def derived(self) -> bool:
        return self.enforced.id.name in names.DERIVED_QUOTAS


class NativeRefusal(NamedTuple):
    quota: NativeQuota
    message: str


def read_native(obj: Json) -> NativeQuota:
    metadata, status = obj["metadata"], obj.get("status") or {}
    hard = sorted((status.get("hard") or {}).items())
    return NativeQuota(
        Quota(
            QuotaId(keys.RESOURCE_QUOTAS, metadata.get("namespace", ""), metadata["name"]),
            tuple(usage_limit(key, parse(value)) for key, value in hard),
            scope_of(obj.get("spec") or {}),
        ),
        {key: parse(value) for key, value in (status.get("used") or {}).items()},
        charge_of(keys.RESOURCE_QUOTAS, obj),
    )


def native_refusal(
    ledger: Ledger, natives: Iterable[NativeQuota], write: Write
) -> NativeRefusal | None:
    """Foresee Kubernetes' refusal, in its words. A hold for that write would be a dead one."""
    account = ledger.account(write.ref.namespace)
    for native in natives:
        quota = native.enforced
        if not quota.covers(write.new.traits):
            continue
        if missing := must_specify(quota, write.unspecified):
            return NativeRefusal(native, f"failed {quota.title}: {missing}")
        limited = [limit.written for limit in quota.limits if write.ref.kind in limit.kinds]
        if any(key not in native.used for key in limited):
            message = f"status unknown for {quota.title}, resources: {','.join(limited)}"
            return NativeRefusal(native, message)
        growths = []
        for growth in growths_under(ledger, quota, write, account.used(quota), account.held(quota)):
            # Its status may lag behind our holds, or still carry what has been deleted.
            recorded = native.used[growth.limit.written]
            growths.append(
                growth._replace(used=recorded, held=0) if recorded >= growth.used else growth
            )
        if exceeded := [growth for growth in growths if growth.exceeds]:
            message = f"exceeded {quota.title}, {figures(exceeded)}{held_note(exceeded)}"
            return NativeRefusal(native, message)
    return None


def unbounded_keys(project: Quota, allocations: Iterable[Charge]) -> list[str]:
    """Return the keys that a project caps but none of a member's ResourceQuotas limits."""
    limited = {
        key
        for allocation in allocations
        if allocation.traits.scope <= project.scope
        for key in allocation.amounts
    }
    return [limit.written for limit in project.limits if limit.key not in limited]
