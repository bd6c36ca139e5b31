"""What a review asks of the engine, and what it can be answered."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from quotatree.core import Json, names
from quotatree.core.costs import keys
from quotatree.core.costs.devices import Generated
from quotatree.core.guard_rails import GuardRails
from quotatree.core.ledger.placement import Placement
from quotatree.core.quotas.quota import Quota, QuotaId
from quotatree.core.quotas.validation import Problem, quoted
from quotatree.core.verdicts.verdict import Write
from quotatree.engine.runtime.calls import Relayed
from quotatree.engine.runtime.objects import Subject, Workload

# client-go asks again ten times. With our own wait each time, those outlast a hold and a recount.
_RETRY_AFTER_SECONDS = 4
_ANSWERED = "Answered"
_POD_CONTROLLERS = {
    "ReplicaSet": "replicaset-controller",
    "StatefulSet": "statefulset-controller",
    "DaemonSet": "daemon-set-controller",
    "Job": "job-controller",
}


class Caller(NamedTuple):
    user: Json  # The request's `userInfo`.
    dry_run: bool = False

    @property
    def name(self) -> str:
        return str(self.user.get("username"))

    @property
    def is_controller(self) -> bool:
        """Whether it is one of Kubernetes' own, whose few workers serve the whole cluster."""
        return self.name == "system:kube-controller-manager" or self.name.startswith(
            "system:serviceaccount:kube-system:"
        )

    def is_among(self, subjects: Iterable[Subject]) -> bool:
        name, groups = self.user.get("username"), self.user.get("groups") or ()
        for subject in subjects:
            if subject.kind == "Group":
                matches = subject.name in groups
            elif subject.kind == "ServiceAccount":
                matches = name == f"system:serviceaccount:{subject.namespace}:{subject.name}"
            else:
                matches = name == subject.name
            if matches:
                return True
        return False

    def runs(self, workload: Workload) -> bool:
        """Anyone can write an owner reference, so only its own controller's is believed."""
        account = _POD_CONTROLLERS.get(workload.kind) if workload.is_built_in else None
        return account is not None and self.user.get("username") in (
            "system:kube-controller-manager",
            f"system:serviceaccount:kube-system:{account}",
        )


class Usage(msgspec.Struct, frozen=True):
    """May this object be created, or grow?"""

    caller: Caller
    write: Write
    # A server-side apply that loses a race to create goes on as an update.
    may_be_apply: bool = False
    generated: Generated | None = None  # Set on a claim that says it was generated for a pod.
    workload: Workload | None = None
    is_our_copy: bool = False  # A quota counts the copy of a LimitRange, but never refuses it.

    @property
    def pod_owner(self) -> Workload | None:
        """The workload of a new pod that Kubernetes' own controller has sent."""
        workload, is_pod = self.workload, self.write.ref.kind == keys.PODS
        return workload if workload and is_pod and self.caller.runs(workload) else None


@dataclass(frozen=True, slots=True)
class NamespaceChange:
    """May this namespace be created, relabelled or deleted?"""

    caller: Caller
    name: str
    uid: str
    after: int  # The version that it replaces, or 0 for a create.
    old: Placement
    new: Placement
    deletes: bool = False
    guard_rails: GuardRails | None = None  # As they would be stored. None without delegation.

    @property
    def creates(self) -> bool:
        return not self.after


@dataclass(frozen=True, slots=True)
class QuotaChange:
    """May this valid quota be stored?"""

    caller: Caller
    quota: Quota
    absent_kinds: frozenset[str] = frozenset()  # Those that it limits and the cluster lacks.
    new_limits: frozenset[str] = frozenset()  # The keys whose limit is new or has changed.


@dataclass(frozen=True, slots=True)
class Lookup:
    """Always allowed, by a leader that knows these namespaces. Advice comes from its ledger."""

    caller: Caller
    namespaces: Sequence[str]


Question = Usage | NamespaceChange | QuotaChange | Lookup


class Grounds(NamedTuple):
    """Why one quota refuses or delays a request, or would."""

    name: str  # The object's. The request has none if the API server has made it up.
    workload: str
    quota: str
    summary: str
    amounts: Sequence[Json] = ()


class Answer(msgspec.Struct, frozen=True):
    warnings: Sequence[str] = ()
    status: Json | None = None  # Kubernetes' Status, unless the request is allowed.
    grounds: Sequence[Grounds] = ()

    @property
    def verdict(self) -> str:
        if self.status is None:
            return "warned" if self.warnings else "allowed"
        if self.status["reason"] == _ANSWERED:
            return "answered"
        return "delayed" if self.status["code"] == 429 else "denied"


class Undecided(NamedTuple):
    """No verdict could be given in time."""

    reason: str


class NotLeading(NamedTuple):
    """The review was forwarded to a replica that does not lead."""


Outcome = Answer | Relayed | Undecided | NotLeading

ALLOWED = Answer()


def refuse(
    message: str, code: int = 403, reason: str = "Forbidden", details: Json | None = None
) -> Answer:
    return Answer(status={"code": code, "reason": reason, "message": message, "details": details})


def delay(caller: Caller, message: str) -> Answer:
    """Say that only holds are in the way. A controller has a backoff, and must not be kept."""
    retry = None if caller.is_controller else {"retryAfterSeconds": _RETRY_AFTER_SECONDS}
    return refuse(message, 429, "TooManyRequests", retry)


def answered(document: str) -> Answer:
    """An inquiry is denied, so that nothing is stored and the caller gets our words."""
    return refuse(names.ANSWER + document, 400, _ANSWERED)


def unavailable(message: str) -> Answer:
    return refuse(message, 503, "ServiceUnavailable")


def invalid(quota: QuotaId, problems: list[Problem]) -> Answer:
    kind = names.KIND_NAMES[quota.kind]
    causes = [
        {"reason": "FieldValueInvalid", "field": p.field, "message": p.message} for p in problems
    ]
    group = quota.kind.partition(".")[2]
    details = {"kind": kind, "group": group, "name": quota.name, "causes": causes}
    message = f"{kind} {quoted(quota.name)} is invalid: {'; '.join(map(str, problems))}"
    return refuse(message, 422, "Invalid", details)
