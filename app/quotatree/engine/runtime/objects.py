"""Stored objects as the engine is told of them. They are parsed before they get here."""

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from quotatree.core import Json, names
from quotatree.core.costs.charge import Charge
from quotatree.core.costs.devices import Generated
from quotatree.core.guard_rails import GuardRails
from quotatree.core.ledger.placement import Placement
from quotatree.core.quotas.quota import Quota

T = TypeVar("T")

Key = tuple[str, str]  # Namespace and name.

# What is watched besides the kinds that quotas count. These names stand in metrics and the Lease.
QUOTA_KINDS = {f"quotas:{kind}": kind for kind in names.API_VERSIONS}
OWN_SECRET, OWN_WEBHOOKS = "own:secret", "own:webhooks"
BINDINGS = "leads:rolebindings"
LIMIT_RANGES = "defaults:limitranges"
# Kubernetes' own workloads, by the kind in an owner reference, each with its API version.
WORKLOAD_KINDS = {
    "Deployment": "apps/v1",
    "ReplicaSet": "apps/v1",
    "StatefulSet": "apps/v1",
    "DaemonSet": "apps/v1",
    "Job": "batch/v1",
}
WORKLOAD_WATCHES = {f"workloads:{kind.lower()}s": kind for kind in WORKLOAD_KINDS}


def as_version(text: str) -> int:
    """Read a resourceVersion. An aggregated API's may be no number, and is then not ordered."""
    return int(text) if text.isdecimal() else 0


class Stored(msgspec.Struct, Generic[T], frozen=True, gc=False):
    """One version of an object."""

    namespace: str
    name: str
    uid: str
    version: int
    value: T | None  # None if the object cannot be read.
    deleted: bool = False


class Snapshot(NamedTuple):
    """Some objects, as they all were at one version of the cluster."""

    version: int
    items: Sequence[Stored[Any]]


class Priced(msgspec.Struct, frozen=True):
    charge: Charge
    ends_at: float | None = None  # The Unix time at which a deleted pod stops counting as running.
    named_claim: str | None = None  # The generated claim that a pod's status names.
    generated: Generated | None = None  # Set on a claim that says it was generated for a pod.
    owner: str = ""  # The uid of a pod's ReplicaSet, StatefulSet, DaemonSet or Job.
    succeeded: bool = False


class Marks(NamedTuple):
    """A namespace's labels, as far as the webhook configuration selects by them."""

    selected_anyway: bool  # By a label that we do not manage.
    governed: bool
    has_children: bool

    @property
    def selected(self) -> bool:
        return self.selected_anyway or self.governed


class Labelled(NamedTuple):
    placement: Placement
    marks: Marks
    guard_rails: GuardRails | None = None  # They are read only with delegation.


class Manifested(NamedTuple):
    quota: Quota
    manifest: Json


class Webhooks(NamedTuple):
    """Our webhook configuration."""

    manifest: Json
    by_name: frozenset[str]  # The namespaces that it governs by name.


class Workload(NamedTuple):
    """The object for which a controller creates another."""

    api_version: str
    kind: str
    name: str  # With no uid, this is the name of a claim, and the StatefulSet is yet to be found.
    uid: str

    @property
    def title(self) -> str:
        return f"{self.kind} {self.name}" if self.uid else f"claim {self.name}"

    @property
    def is_built_in(self) -> bool:
        """Whether one of Kubernetes' own controllers runs it, which we know how to wake."""
        return WORKLOAD_KINDS.get(self.kind) == self.api_version


class Progress(msgspec.Struct, frozen=True, gc=False):
    """All that is kept of a watched workload."""

    wanted: int | None  # None for a DaemonSet whose controller has yet to count its nodes.
    missing: int
    owner: Workload | None = None  # Its Deployment or CronJob.
    revision: int = 0  # Of a ReplicaSet.
    least_available: int = 0  # This and the next two are of a Deployment.
    surge: int = 0
    paused: bool = False
    claims: tuple[str, ...] = ()  # The names of a StatefulSet's claims, without their ordinals.
    completions: int | None = None  # Of a Job.
    # A StatefulSet waits for its other pods to be ready or gone, and a Job after a failure.
    may_be_waiting: bool = False


class LimitRange(msgspec.Struct, frozen=True, gc=False):
    spec: str  # As JSON. Equal ones share their text.
    is_inherited: bool = False  # Its namespace's descendants get copies.
    copied_from: str = ""  # The namespace of its source, if it is such a copy.
    terminating: bool = False


class Subject(NamedTuple):
    kind: str
    name: str
    namespace: str


class Binding(NamedTuple):
    """A RoleBinding."""

    role: str  # The name of its ClusterRole, or "" for a Role.
    subjects: frozenset[Subject]
    owners: tuple[str, ...]


class Lease(NamedTuple):
    holder: str | None
    address: str | None
    seconds: int
    record: str | None  # What the holder keeps there for its successor.
    version: int = 0  # In a write, the version to replace, or 0 to create the Lease.
    uid: str = ""
