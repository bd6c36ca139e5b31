"""The catalogue of metrics. The exporters and the reference page are both made from it."""

from typing import Literal, NamedTuple


class Metric(NamedTuple):
    name: str
    type: Literal["gauge", "counter", "histogram"]
    labels: tuple[str, ...]
    help: str
    # It tells of tenants, so it is private. Only the leader has it, so that no sum is doubled.
    leader_only: bool = False


Sample = tuple[Metric, tuple[str, ...], float]  # With the values of its labels.

CATALOGUE: list[Metric] = []


def _metric(
    name: str,
    type: Literal["gauge", "counter", "histogram"],
    labels: str,
    help: str,
    *,
    leader_only: bool = False,
) -> Metric:
    CATALOGUE.append(Metric(f"quotatree_{name}", type, tuple(labels.split()), help, leader_only))
    return CATALOGUE[-1]


QUOTAS = _metric(
    "quotas",
    "gauge",
    "",
    "How many HRQs and ProjectQuotas there are. Without it, the private series are not scraped.",
    leader_only=True,
)
HIERARCHICAL_QUOTA = _metric(
    "hierarchical_quota",
    "gauge",
    "namespace name resource type",
    "An HRQ's limit with its raises (type hard), its tree's use (used) and what is admitted but "
    "not yet stored (held), in base units. Where they apply, also guaranteed, short, kept, "
    "kept_for_workloads, surge, lent, raised, each_child, and the limit in 24 hours (tomorrow).",
    leader_only=True,
)
RAISE_END = _metric(
    "raise_end_timestamp_seconds",
    "gauge",
    "namespace name resource",
    "When the next raise of a limit ends.",
    leader_only=True,
)
PROJECT_QUOTA = _metric(
    "project_quota",
    "gauge",
    "project name resource type",
    "A ProjectQuota's cap (type hard) and what is handed out (allocated), in base units.",
    leader_only=True,
)
NAMESPACE_USAGE = _metric(
    "namespace_usage",
    "gauge",
    "namespace parent resource",
    "A namespace's own use of each key that an HRQ over it limits, in base units, if not zero.",
    leader_only=True,
)
SUBTREE_USAGE = _metric(
    "subtree_usage",
    "gauge",
    "namespace resource",
    "What a namespace and its descendants use of each key that an HRQ at or over it limits, in "
    "base units, whatever the HRQ's scopes.",
    leader_only=True,
)
PARENT = _metric(
    "namespace_parent",
    "gauge",
    "namespace parent",
    "1 for each namespace in a tree that has an HRQ. A root's parent is empty.",
    leader_only=True,
)
CHILD_CAP = _metric(
    "child_cap",
    "gauge",
    "namespace name resource type",
    "The cap that eachChild puts on a child (type hard) and its subtree's use (used), in base "
    "units. The name is that of the HRQ, as PARENT/NAME.",
    leader_only=True,
)
WAITING = _metric(
    "workload_waiting_since_timestamp_seconds",
    "gauge",
    "namespace workload outcome",
    "Since when a workload has been refused or delayed, or would have been (outcome warned).",
    leader_only=True,
)
ORPHAN = _metric(
    "orphaned_namespace",
    "gauge",
    "namespace parent",
    "1 for each namespace whose parent does not exist.",
    leader_only=True,
)
EXCEEDED = _metric(
    "quota_exceeded",
    "gauge",
    "kind namespace name resource",
    "1 if a quota's total is over its limit, else 0.",
    leader_only=True,
)
UNBOUNDED = _metric(
    "project_unbounded_namespaces",
    "gauge",
    "project name",
    "Members of a project that have no ResourceQuota for some capped key.",
    leader_only=True,
)
REFUSALS = _metric(
    "quota_refusals_total",
    "counter",
    "kind namespace name enforcement",
    "Requests that a quota refused (enforcement deny) or only warned about (warn). A former "
    "leader keeps the series of each quota that it counted any for.",
    leader_only=True,
)
KEY_REFUSALS = _metric(
    "key_refusals_total",
    "counter",
    "kind namespace name resource enforcement",
    "The same requests, counted for each key that stood in their way. A series begins with its "
    "first refusal. A child cap's have the child's namespace, and the name PARENT/NAME.",
    leader_only=True,
)
DECISIONS = _metric(
    "decisions_total",
    "counter",
    "endpoint verdict",
    "Reviews by verdict: allowed, warned, delayed (429), denied, answered (the plugin), or failed "
    "when none came in time.",
)
DECISION_SECONDS = _metric(
    "decision_seconds", "histogram", "endpoint", "Time from a review's body to its verdict."
)
HOLDS = _metric("holds", "gauge", "", "Requests that were admitted, and are not yet seen stored.")
CACHE_AGE = _metric(
    "cache_age_seconds",
    "gauge",
    "kind",
    "Time since a watch last gave a sign of life. Up to 15 is normal for a quiet kind.",
)
CACHE_LISTS = _metric("cache_lists_total", "counter", "kind", "Full lists of a watched kind.")
LEADER = _metric("leader", "gauge", "", "1 on the replica that decides, else 0.")
WEBHOOK_PRESENT = _metric(
    "webhook_configuration_present",
    "gauge",
    "",
    "0 if the webhook configuration was deleted, which switches enforcement off.",
)
REPAIRS = _metric(
    "webhook_repairs_total",
    "counter",
    "",
    "Times that an edit of the webhook configuration was undone.",
)
ERRORS = _metric(
    "internal_errors_total",
    "counter",
    "",
    "Errors in our own code, and totals found wrong. The log has each one.",
)
CERTIFICATE_EXPIRY = _metric(
    "certificate_expiry_timestamp_seconds", "gauge", "", "When the serving certificate expires."
)
LOOP_STALL = _metric(
    "event_loop_stall_seconds",
    "gauge",
    "",
    "The longest that the event loop was kept busy in the last minute, up to 5 ms too high.",
)
