"""The trail: who was refused what, as a line in our log and in the API server's audit log."""

import asyncio
import logging
from collections import Counter
from typing import NamedTuple

from quotatree.admission.review import Request
from quotatree.core import Json
from quotatree.engine.runtime.questions import Answer

log = logging.getLogger(__name__)

PERIOD_SECONDS = 5.0
# Each period has this many single lines. One tenant's flood cannot use up those of the others.
MOST_IN_A_NAMESPACE, MOST_IN_ALL = 50, 1000
MOST_SUMS = 200  # Past this many, a sum is for a namespace, and past twice as many, for the rest.
_MOST_CHARACTERS = 256  # Of a user's name, an object's, a workload's, or a reason.
_NAMED_QUOTAS = 6


def entry_for(request: Request, answer: Answer) -> Json | None:
    """Return None unless a request was refused or delayed, or would have been."""
    if answer.verdict == "answered" or not (answer.status or answer.grounds):
        return None
    entry: Json = {
        "verdict": answer.verdict if answer.status else "would be denied",
        "user": str(request.user_info.get("username"))[:_MOST_CHARACTERS],
        "kind": request.kind,
        "namespace": request.namespace,
        "object": request.name[:_MOST_CHARACTERS],
    }
    if answer.grounds:
        nearest, *others = answer.grounds
        entry |= {"object": nearest.name, "quota": nearest.quota, "reason": nearest.summary}
        optional = {
            "workload": nearest.workload[:_MOST_CHARACTERS],
            "amounts": nearest.amounts,
            "other_quotas": [each.quota for each in others[:_NAMED_QUOTAS]],
        }
        entry |= {field: value for field, value in optional.items() if value}
    elif answer.status and answer.status["code"] == 403:  # A 422 would quote the object.
        entry["reason"] = answer.status["message"][:_MOST_CHARACTERS]
    return entry


def audit_annotations(entry: Json) -> dict[str, str]:
    """The audit log has the user, the kind and the namespace already."""
    fields = ("verdict", "object", "workload", "quota", "reason")
    return {field: entry[field] for field in fields if entry.get(field)}


class _Alike(NamedTuple):
    """What the refusals of one sum have in common. An empty field stands for any."""

    verdict: str
    dry_run: bool
    namespace: str = ""
    user: str = ""
    kind: str = ""
    workload: str = ""
    quota: str = ""
    keys: tuple[str, ...] = ()


class Trail:
    def __init__(self) -> None:
        self._lines: Counter[str] = Counter()  # In this period, by namespace.
        self._lines_in_all = 0
        self._sums: Counter[_Alike] = Counter()

    def write(self, entry: Json, *, dry_run: bool = False, **details: object) -> None:
        if not self._lines:
            asyncio.get_running_loop().call_later(PERIOD_SECONDS, self.end_period)
        namespace = entry["namespace"]
        if self._lines[namespace] < MOST_IN_A_NAMESPACE and self._lines_in_all < MOST_IN_ALL:
            self._lines[namespace] += 1
            self._lines_in_all += 1
            fields = {field: value for field, value in entry.items() if field != "verdict"}
            log.info(entry["verdict"], extra=fields | details | {"dry_run": dry_run})
            return
        verdict, keys = entry["verdict"], tuple(each["key"] for each in entry.get("amounts", ()))
        who = (entry.get(field, "") for field in ("user", "kind", "workload", "quota"))
        alike = _Alike(verdict, dry_run, namespace, *who)._replace(keys=keys)
        if alike not in self._sums and len(self._sums) >= MOST_SUMS:
            alike = _Alike(verdict, dry_run, namespace)
        if alike not in self._sums and len(self._sums) >= 2 * MOST_SUMS:
            alike = _Alike(verdict, dry_run)
        self._sums[alike] += 1

    def end_period(self) -> None:
        """Write the sums of the refusals that got no line of their own."""
        for alike, count in self._sums.items():
            fields = {field: value for field, value in alike._asdict().items() if value}
            log.info(
                fields.pop("verdict"), extra=fields | {"dry_run": alike.dry_run, "count": count}
            )
        self._lines, self._lines_in_all, self._sums = Counter(), 0, Counter()
