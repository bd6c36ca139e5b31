"""What a namespace's workloads need at times, beyond the pods that they have now."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from quotatree.cli.plugin.inventory import Inventory
from quotatree.cli.plugin.next_pods import senders_in
from quotatree.cli.plugin.view import UserView
from quotatree.core import Json
from quotatree.core.costs import keys
from quotatree.core.costs.charge import Amounts, add
from quotatree.core.costs.pods import unspecified
from quotatree.core.forecasts import templates, workloads
from quotatree.core.forecasts.defaults import Surroundings, admitted_pod
from quotatree.core.forecasts.next_pods import Sender
from quotatree.core.forecasts.rollouts import Rollout
from quotatree.core.inquiry import MOST_PODS, Inquiry, PodQuestion

# The causes of a need. The last alone can be met by an HRQ's surge.
MISSING, UPDATE, CRON_JOB, AUTOSCALER, DAEMON_UPDATE, SURGE = (
    "missing",
    "updates",
    "cronJobs",
    "autoscalers",
    "daemonSetUpdates",
    "surge",
)
KINDS = (*workloads.KINDS, workloads.AUTOSCALERS, keys.PODS, keys.LIMIT_RANGES)
_ORDER = (*workloads.KINDS, "")  # That of a namespace's rows.

Objects = dict[str, list[Json]]  # Those of one namespace, by kind.


class Need(NamedTuple):
    cause: str
    namespace: str
    workload: str
    pods: int
    amounts: Amounts


class Silent(NamedTuple):
    """A workload or a lone pod with a container that states no request for some keys."""

    namespace: str
    workload: str
    keys: list[str]


class Findings(NamedTuple):
    senders: list[Sender]
    needs: list[Need]
    silent: list[Silent]
    notes: list[str]  # These tell what could not be allowed for.


def needs_in(view: UserView, inventory: Inventory, namespaces: Sequence[str]) -> Findings:
    """The first of the namespaces is the top of their subtree."""
    read = {kind: inventory.by_namespace(kind, namespaces) for kind in KINDS}
    runtime_classes = _runtime_classes(view, namespaces[0], read)

    def around(namespace: str) -> Surroundings:
        limit_ranges = read[keys.LIMIT_RANGES][namespace]
        return Surroundings(limit_ranges, runtime_classes=runtime_classes, rules=view.rules)

    senders = list(senders_in(inventory, namespaces, around, even_without_pods=True))
    found = Findings(senders, [], [], [])
    next_pods = {
        (namespace, f"Pod {pod['metadata']['name']}"): admitted_pod(pod["spec"], around(namespace))
        for namespace, pods in read[keys.PODS].items()
        for pod in pods
        if not workloads.controller_of(pod) and workloads.live_charges([pod])
    }
    updating = {
        (namespace, f"{title} {workload['metadata']['name']}")
        for kind, title in workloads.KINDS.items()
        for namespace, stored in read[kind].items()
        for workload in stored
        if workloads.is_updating(kind, workload)
    }
    for sender in sorted(senders, key=lambda each: (each.namespace, _ORDER.index(each.kind))):
        is_updating = (sender.namespace, sender.title) in updating
        needs = [need for need in _needs(sender, is_updating=is_updating) if need.pods]
        found.needs.extend(needs)
        if needs or sender.now.running:
            next_pods[sender.namespace, sender.title] = sender.now.pod
    for whose, pod in sorted(next_pods.items()):
        if unstated := [key for key in unspecified(pod) if key.startswith("requests.")]:
            found.silent.append(Silent(*whose, unstated))
    for namespace in sorted(namespaces):
        for autoscaler in read[workloads.AUTOSCALERS][namespace]:
            target = autoscaler["spec"]["scaleTargetRef"]
            if target["kind"] not in workloads.SCALABLE.values():
                found.notes.append(
                    f"the autoscaler of {target['kind']} {target['name']} in {namespace} is not "
                    "allowed for, since the pods of that kind are unknown"
                )
    return found


def _runtime_classes(view: UserView, top: str, read: dict[str, Objects]) -> dict[str, Json]:
    """Ask the service for those that the workloads name, since a tenant may not read them."""
    named = {
        templates.pod_of(kind, workload)["spec"].get("runtimeClassName")
        for kind in workloads.KINDS
        for in_a_namespace in read[kind].values()
        for workload in in_a_namespace
    }
    wanted = sorted(filter(None, named))
    found: dict[str, Json | None] = {}
    for start in range(0, len(wanted), MOST_PODS):
        some = wanted[start : start + MOST_PODS]
        questions = [PodQuestion(top, runtime_class=name) for name in some]
        answers = view.ask(Inquiry([top], pods=questions))["pods"]
        found |= {name: each["runtimeClass"] for name, each in zip(some, answers, strict=True)}
    return {name: runtime for name, runtime in found.items() if runtime}


def _needs(sender: Sender, *, is_updating: bool) -> Iterator[Need]:
    whose, now, widest = (sender.namespace, sender.title), sender.now, sender.widest
    cause = CRON_JOB if sender.kind == workloads.CRON_JOBS else MISSING
    yield Need(cause, *whose, _new_pods(now), _growth(now))

    if is_updating and (grown := _growth_by_replacing(now)):
        yield Need(UPDATE, *whose, sum(pod != now.cost for pod in now.running), grown)

    scaled = _growth(widest)
    add(scaled, _growth(now), -1)
    yield Need(AUTOSCALER, *whose, _new_pods(widest) - _new_pods(now), scaled)

    extra = min(widest.rolling[0], widest.wanted) if widest.rolling else 0
    surged: Amounts = {}
    for cost in widest.costs:
        add(surged, cost.amounts, extra)
    yield Need(SURGE if widest.may_surge else DAEMON_UPDATE, *whose, extra, surged)


def _growth_by_replacing(rollout: Rollout) -> Amounts:
    """Return how much more the running pods will take, once new ones have replaced them all."""
    total: Amounts = {}
    add(total, rollout.cost.amounts, min(rollout.wanted, len(rollout.running)))
    for pod in rollout.running:
        add(total, pod.amounts, -1)
    return {key: amount for key, amount in total.items() if amount > 0}


def _new_pods(rollout: Rollout) -> int:
    return max(0, rollout.wanted - len(rollout.running))


def _growth(rollout: Rollout) -> Amounts:
    total: Amounts = {}
    for charge, times in rollout.changes():
        add(total, charge.amounts, max(0, times))
    return total
