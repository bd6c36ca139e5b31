"""What Kubernetes' controllers do about a workload's pods once its manifest is applied."""

from collections.abc import Iterator
from dataclasses import replace

from quotatree.cli.plugin.check import patches
from quotatree.cli.plugin.check.demands import (
    AT_THE_MAXIMUM,
    Change,
    Demand,
    PlannedRollout,
    demands_in,
)
from quotatree.cli.plugin.check.dependents import CUSTOM, Dependents
from quotatree.cli.plugin.check.findings import Findings
from quotatree.cli.plugin.check.organisation import Organisation
from quotatree.cli.plugin.check.pricing import Priced, Pricing
from quotatree.cli.plugin.check.targets import Target
from quotatree.core import Json
from quotatree.core.costs import keys, pods
from quotatree.core.costs.charge import Charge
from quotatree.core.costs.pricing import charge_of
from quotatree.core.forecasts import children, nodes, workloads
from quotatree.core.forecasts.children import Existing
from quotatree.core.forecasts.rollouts import Rollout


def has_new_template(target: Target, old: Json) -> bool:
    """One whose last update has not finished is taken to have one too."""
    kind = target.manifest.kind
    new, stored = (workloads.template_of(kind, each) for each in (target.applied, old))
    return target.changes(new, stored) or workloads.is_updating(kind, old)


def reuses_a_revision(target: Target, revisions: list[Json]) -> bool:
    """Whether the applied template is that of one of these ReplicaSets or ControllerRevisions."""
    wanted = workloads.template_of(target.manifest.kind, target.applied)
    for revision in revisions:
        earlier = revision.get("data", revision)["spec"]["template"]
        added = {"$patch": None, "metadata": {"labels": {"pod-template-hash": None}}}
        earlier = patches.merged(earlier, added)
        is_less = target.dry_run.stored and patches.differs(earlier, wanted)
        if not (patches.differs(wanted, earlier) or is_less):
            return True
    return False


def is_paused(target: Target) -> bool:
    is_a_deployment = target.manifest.kind == workloads.DEPLOYMENTS
    return is_a_deployment and bool(target.applied["spec"].get("paused"))


def revisions_added_and_dropped(target: Target, revisions: list[Json]) -> tuple[int, int]:
    """Say how the history changes of a workload that is paused, or else has a new template.

    A paused Deployment's history is the ReplicaSets of any other template than the applied one.
    It cuts that at once, but one with pods stays.
    """
    kind, workload = target.manifest.kind, target.applied
    if is_paused(target):
        old = [each for each in revisions if not reuses_a_revision(target, [each])]
        idle = [x for x in old if not (x["spec"].get("replicas") or x["status"].get("replicas"))]
        return 0, max(0, len(idle) - workloads.history_limit(workload))
    if reuses_a_revision(target, revisions):
        return 0, 0
    return 1, int(workloads.drops_a_revision(kind, workload, len(revisions)))


class WorkloadChanges:
    def __init__(
        self,
        organisation: Organisation,
        pricing: Pricing,
        dependents: Dependents,
        findings: Findings,
    ) -> None:
        self._organisation, self._rules = organisation, organisation.view.rules
        self._pricing, self._dependents, self._findings = pricing, dependents, findings

    def of(self, target: Target, old: Json | None, priced: Priced) -> Change:
        """For a CronJob, that is one run."""
        manifest, workload = target.manifest, target.applied
        kind, namespace = manifest.kind, manifest.namespace
        if kind == workloads.CRON_JOBS or not (old and _has_a_template(old)):
            old = None
        running = self._running(target, old) if old else []
        changed = bool(old and has_new_template(target, old))
        wanted, most = self._wanted(target, priced)
        staying = self._staying(target, old, running, wanted) if old else []
        if priced.nodes is not None and not (changed and workloads.replaces_pods(kind, workload)):
            wanted = max(wanted, len(staying))  # A taint does not drive a running pod away.
        existing = Existing(
            old,
            changed,
            workloads.live_charges(staying, self._rules),
            self._claims(target),
            next(iter(running), None),
        )

        def rollout_of(version: Json, count: int) -> Rollout:
            return children.rollout_of(kind, version, count, existing, priced.around, priced.pod)

        rollout, someday = rollout_of(workload, wanted), {}
        if most > wanted:
            someday[AT_THE_MAXIMUM] = rollout_of(workload, most)
        if released := workloads.once_released(kind, workload):
            when, resumed = released
            someday[when] = rollout_of(resumed, max(wanted, workloads.wanted_pods(kind, resumed)))
        elif changed and staying and not rollout.replaces_pods:
            someday["once its pods are deleted"] = replace(rollout, replaces_pods=True)
        leaving = [pod for pod in running if not any(pod is each for each in staying)]
        caused = demands_in(namespace, rollout.changes())
        caused += [Demand(namespace, each, -1) for each in self._going_with(target, leaving)]
        self._tell_of(target, priced, rollout)
        unspecified = {rollout.cost: rollout.unspecified} if rollout.new_pods else {}
        planned = PlannedRollout(target, rollout, someday)
        return Change(manifest, caused=caused, planned=planned, unspecified=unspecified)

    def _tell_of(self, target: Target, priced: Priced, rollout: Rollout) -> None:
        manifest = target.manifest
        if rollout.new_pods:
            priced.tell(self._findings, manifest)
        if manifest.is_custom and rollout.replaces_pods and rollout.running:
            self._findings.doubt(manifest, "its controller may run extra pods during this update")
        elif manifest.is_custom and rollout.new_pods:
            self._findings.note(manifest, "it is priced from its pod template and its replicas")

    def _wanted(self, target: Target, priced: Priced) -> tuple[int, int]:
        """Return how many pods it will have, and how many an autoscaler may give it."""
        kind, namespace, workload = target.manifest.kind, target.manifest.namespace, target.applied
        wanted = workloads.wanted_pods(kind, workload) if priced.nodes is None else priced.nodes
        if kind not in workloads.SCALABLE and kind in workloads.KINDS:
            return wanted, 0
        autoscalers = self._organisation.coming(workloads.AUTOSCALERS, namespace).values()
        least, most = workloads.autoscaled(kind, workload, autoscalers) or (wanted, 0)
        return max(wanted, least), most

    def _running(self, target: Target, old: Json) -> list[Json]:
        kind = CUSTOM if target.manifest.is_custom else target.manifest.kind
        own = self._dependents.of(kind, old, keys.PODS)
        running = [pod for pod in own if workloads.live_charges([pod])]
        return sorted(running, key=_ordinal_of) if kind == workloads.STATEFUL_SETS else running

    def _staying(self, target: Target, old: Json, running: list[Json], wanted: int) -> list[Json]:
        """Leave out the pods whose ordinal or node the workload will no longer have."""
        kind, workload = target.manifest.kind, target.applied
        if kind == workloads.STATEFUL_SETS:
            first = workloads.first_ordinal(workload["spec"])
            return [pod for pod in running if first <= _ordinal_of(pod) < first + wanted]
        if kind == workloads.DAEMON_SETS and running:
            new, stored = (workloads.template_of(kind, each)["spec"] for each in (workload, old))
            if nodes.placement_of(new) != nodes.placement_of(stored):
                there = nodes.among(nodes.placement_of(new), set(map(nodes.node_of, running)))
                return running[: self._pricing.count_nodes(target.manifest.namespace, there)]
        return running

    def _going_with(self, target: Target, leaving: list[Json]) -> Iterator[Charge]:
        namespace, spec = target.manifest.namespace, target.applied["spec"]
        limited = self._organisation.limited_kinds(namespace)
        retention = spec.get("persistentVolumeClaimRetentionPolicy") or {}
        loses_claims = retention.get("whenScaled") == "Delete" and keys.VOLUME_CLAIMS in limited
        for pod in leaving:
            yield pods.pod_charge(pod, self._rules)
            yield from self._dependents.charges_of(keys.PODS, pod, limited)
            for template in spec.get("volumeClaimTemplates") or () if loses_claims else ():
                name = f"{template['metadata']['name']}-{pod['metadata']['name']}"
                if claim := self._organisation.coming(keys.VOLUME_CLAIMS, namespace).get(name):
                    yield charge_of(keys.VOLUME_CLAIMS, claim)

    def _claims(self, target: Target) -> list[str]:
        namespace = target.manifest.namespace
        if not target.applied["spec"].get("volumeClaimTemplates"):
            return []
        if keys.VOLUME_CLAIMS not in self._organisation.limited_kinds(namespace):
            return []
        return list(self._organisation.coming(keys.VOLUME_CLAIMS, namespace))


def _has_a_template(workload: Json) -> bool:
    """A custom object may be getting its first."""
    return "containers" in ((workload.get("spec") or {}).get("template") or {}).get("spec", {})


def _ordinal_of(pod: Json) -> int:
    return int(pod["metadata"]["name"].rpartition("-")[2])
