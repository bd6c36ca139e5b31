"""A quota with the totals that its status reports, and its limits as rows of a report."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from quotatree.core import Json, names
from quotatree.core.costs import keys, pools, scopes
from quotatree.core.costs.charge import Amounts, add
from quotatree.core.costs.quantity import parse
from quotatree.core.ledger.room import QuotaRoom, borrowed, left, withheld
from quotatree.core.quotas.fields import status_of
from quotatree.core.quotas.quota import Limit, Quota
from quotatree.core.quotas.raises import write_time

_FAULTS = {
    "Ready": "is not Ready",
    "Mirrored": "is not mirrored",
    "TotalsShown": "has no totals in its status",
}
_OF_GUARANTEES = ("GuaranteesFit", "GuaranteeWhole")


@dataclass(frozen=True)
class Reported:
    quota: Quota
    used: Mapping[str, int]  # By the key in charges. Absent while unknown.
    status: Json = field(default_factory=dict)
    vacant: Mapping[str, int] = field(default_factory=dict)  # Kept for workloads.

    @property
    def taken(self) -> Amounts:
        """What counts as use of a guarantee."""
        taken = dict(self.used)
        add(taken, self.vacant)
        return taken

    @property
    def kept(self) -> dict[str, int]:
        return _amounts(self.status, "kept")

    @property
    def lent(self) -> dict[str, int]:
        return _amounts(self.status, "lent")

    def row(self, limit: Limit, seen: QuotaRoom | None = None) -> Json:
        """Give the figures as one namespace has `seen` them, or else as one with no guarantee."""
        quota, used = self.quota, self.used.get(limit.key)
        room = (seen or QuotaRoom(quota, self.used, self.kept, vacant=self.vacant)).of(limit)
        # A guarantee can be taken as if the lent room were not in use, so a loan does not cut it.
        repaid = room._replace(used=room.used - borrowed(room), lent=0, vacant=0)
        kept = withheld(repaid) if seen else room.kept
        capped = limit in quota.limits
        guarantees = (each.hard for each in quota.guarantees if each.key == limit.key)
        guaranteed = next(guarantees, 0) if quota.enforcing else 0
        amounts = {
            "hard": limit.hard if capped else None,
            "used": used,
            "left": None if used is None or not capped else max(0, left(room)),
            "guaranteed": guaranteed or None,
            "short": _amounts(self.status, "short").get(limit.key),
            "kept": kept or None,
            "keptForWorkloads": room.vacant or None,
            "surge": limit.surge or None,
            "lent": self.lent.get(limit.key),
        }
        selection = scopes.describe(quota.scope)
        if quota.pool:
            selection.append(f"nodes {pools.describe(quota.pool)}")
        return {
            "quota": quota.label,
            "key": limit.written,
            **{name: None if n is None else limit.show(n) for name, n in amounts.items()},
            "percent": None if used is None else _percent(used, limit.hard),
            "raises": [
                {
                    "add": limit.show(each.add[limit.key]),
                    "until": write_time(each.until),
                    "reason": each.reason,
                }
                for each in quota.raises
                if capped and limit.key in each.add
            ],
            "scopes": selection,
            "enforcing": quota.enforcing,
        }

    def troubles(self) -> list[str]:
        label = self.quota.label
        if self.quota.is_child_cap:
            return []  # Those of the HRQ that gives it are told.
        if not self.status:
            return [f"{label} has no status yet, so its use is unknown"]
        unknown = [x.written for x in self.quota.limits if x.key not in self.used]
        if unknown and self.quota.id.kind == names.HNC_HRQS:  # It has no condition that tells.
            return [
                f"{label} has no total for {', '.join(unknown)}; if that lasts, a cluster admin "
                "should look at the chart's rbac.countableKinds"
            ]
        false = [c for c in self.status.get("conditions") or () if c["status"] != "True"]
        return [
            *(
                f"{label} {_FAULTS[c['type']]}: {c.get('message')}"
                for c in false
                if c["type"] in _FAULTS
            ),
            *(self._of_guarantees(c) for c in false if c["type"] in _OF_GUARANTEES),
            *(
                f'"{name}" is excluded from quotatree, so its label does not put it under {label}'
                for name in self.status.get("excludedNamespaces") or ()
            ),
        ]

    def _of_guarantees(self, condition: Json) -> str:
        """An overcommitment alone is worded alike in every quota, so that it is said only once."""
        is_own = condition["type"] == "GuaranteeWhole" or self.status.get("short")
        message = str(condition.get("message"))
        return f"{self.quota.label}: {message}" if is_own else message


def _amounts(status: Json, field: str) -> Amounts:
    return {keys.canonical(key): parse(amount) for key, amount in (status.get(field) or {}).items()}


def _percent(used: int, hard: int) -> int:
    return used * 100 // hard if hard else 100


def reported_by(quota: Quota, manifest: Json) -> Reported:
    status = status_of(manifest)
    used = status.get("used") or {}
    known = {x.key: parse(used[x.written]) for x in quota.counted if x.written in used}
    return Reported(quota.at(time.time()), known, status, _amounts(status, "keptForWorkloads"))
