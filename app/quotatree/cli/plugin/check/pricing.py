"""What the pods of the files' workloads will be like, once the API server has admitted them."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from quotatree.cli.plugin.asking import answer_in, ask
from quotatree.cli.plugin.check.files import Manifest
from quotatree.cli.plugin.check.findings import Findings
from quotatree.cli.plugin.check.limit_ranges import ComingLimitRanges
from quotatree.cli.plugin.check.organisation import CannotTellError, Organisation
from quotatree.cli.plugin.check.targets import Plan, Target
from quotatree.cli.plugin.inventory import MissingRightError
from quotatree.cli.plugin.kubectl import in_parallel
from quotatree.cli.plugin.reply import BY_RBAC, Reply
from quotatree.cluster import resources
from quotatree.core import Json, copies, names
from quotatree.core.costs import keys, pods
from quotatree.core.forecasts import defaults, nodes, templates, workloads
from quotatree.core.forecasts.defaults import Surroundings, admitted_pod
from quotatree.core.inquiry import MOST_NAMESPACES, MOST_PODS, Inquiry, PodQuestion

_ACCOUNTS = "serviceaccounts"
_CLAIM_TEMPLATES = "resourceclaimtemplates.resource.k8s.io"
_RUNTIME_CLASSES = "runtimeclasses.node.k8s.io"
_PRIORITY_CLASSES = "priorityclasses.scheduling.k8s.io"
_STORAGE_CLASSES = "storageclasses.storage.k8s.io"
# A pod is refused unless the object that it names in one of these fields exists.
_NAMED_BY_A_POD = {
    "serviceAccountName": _ACCOUNTS,
    "serviceAccount": _ACCOUNTS,
    "priorityClassName": _PRIORITY_CLASSES,
    "runtimeClassName": _RUNTIME_CLASSES,
}
_SHAPE_A_POD = {*_NAMED_BY_A_POD.values(), keys.LIMIT_RANGES, _STORAGE_CLASSES}
# These are the words of LimitRanges and of Pod Security, which treat every sender's pods alike.
_REFUSED_FOR_GOOD = re.compile(
    r"usage per (Container|Pod)|limit to request ratio|less than or equal to \S+ limit"
    r"|violates PodSecurity"
)


class Priced(NamedTuple):
    pod: Json
    around: Surroundings
    nodes: int | None  # For a DaemonSet.
    refusal: str = ""  # Why the API server will refuse the pod, whatever the room.
    doubt: str = ""  # Why the price may be wrong.

    def tell(self, findings: Findings, manifest: Manifest) -> None:
        """Call this only if such a pod will be sent."""
        if self.refusal:
            findings.problem(manifest, f"the server refuses its pod: {self.refusal}")
        elif self.doubt:
            findings.doubt(manifest, self.doubt)


def _pod_of(target: Target) -> Json:
    kind = target.manifest.kind
    # A pod that a dry run has returned has had its sidecars injected already.
    return target.manifest.obj if kind == keys.PODS else templates.pod_of(kind, target.applied)


def _named_by(spec: Json, namespace: str) -> Mapping[str, tuple[str, str, str]]:
    """Return the kind, namespace and name of each object that a pod needs, by its field."""
    return {
        field: (kind, namespace if kind == _ACCOUNTS else "", spec[field])
        for field, kind in _NAMED_BY_A_POD.items()
        if spec.get(field)
    }


def price_in_turn(
    organisation: Organisation, plan: Plan, targets: list[Target], findings: Findings
) -> dict[Target, Priced]:
    """Price each pod with only those objects of the files that are there when it is made."""
    alike: dict[frozenset[Target], list[Target]] = {}
    for target in targets:
        absent = (x for x in plan.absent.get(target, ()) if x.manifest.kind in _SHAPE_A_POD)
        alike.setdefault(frozenset(absent), []).append(target)
    priced: dict[Target, Priced] = {}
    for lacking, some in alike.items():
        priced |= Pricing(organisation, plan.applied, findings, lacking).price(some)
    return priced


class Pricing:
    def __init__(
        self,
        organisation: Organisation,
        targets: list[Target],
        findings: Findings,
        absent: frozenset[Target] = frozenset(),
    ) -> None:
        self._organisation, self._view, self._findings = organisation, organisation.view, findings
        self._present = {each.manifest.key: each for each in targets if each not in absent}
        # Every namespace has the ServiceAccount `default`.
        self._missing = {
            each.manifest.key: each.manifest
            for each in absent
            if not (each.live or each.hidden or each.manifest.key in self._present)
            if (each.manifest.kind, each.manifest.name) != (_ACCOUNTS, "default")
        }
        self._limit_ranges = ComingLimitRanges(organisation, list(self._present.values()))

    def _in_files(self, kind: str, namespace: str = "") -> dict[str, Json]:
        found = self._organisation.in_files(kind, namespace)
        present = (self._present.get((kind, namespace, name)) for name in found)
        return {each.manifest.name: each.applied for each in present if each}

    def surroundings(self, namespace: str) -> Surroundings:
        known = self._organisation.defaults
        return Surroundings(
            self._limit_ranges.of(namespace),
            defaults.default_class(self._in_files(_STORAGE_CLASSES).values())
            or known.get("storageClass"),
            defaults.default_priority(self._in_files(_PRIORITY_CLASSES).values())
            or known.get("priorityClass"),
            self._in_files(_RUNTIME_CLASSES),
            self._in_files(_CLAIM_TEMPLATES, namespace),
            self._view.rules,
        )

    def price(self, targets: list[Target]) -> dict[Target, Priced]:
        answers = self._ask([each for target in targets for each in self._questions(target)])
        work = zip(targets, answers[::2], answers[1::2], strict=True)
        found = dict(zip(targets, in_parallel(lambda each: self._price(*each), work), strict=True))
        for target, priced in found.items():
            self._note_clashes(target.manifest.namespace, priced.around)
        return found

    def count_nodes(self, namespace: str, placement: Json) -> int:
        return int(self._ask([PodQuestion(namespace, daemon=placement)])[0]["nodes"])

    def _ask(self, questions: list[PodQuestion]) -> list[Json]:
        answers: list[Json] = []
        for start in range(0, len(questions), min(MOST_PODS, MOST_NAMESPACES)):
            some = questions[start : start + min(MOST_PODS, MOST_NAMESPACES)]
            inquiry = Inquiry(sorted({question.namespace for question in some}), pods=some)
            answers += ask(self._view.kubectl, inquiry).get("pods") or [{}] * len(some)
        return answers

    def _questions(self, target: Target) -> list[PodQuestion]:
        """Ask about the pod in its own namespace as that will be, and where it can be tried."""
        template, namespace = _pod_of(target), target.manifest.namespace
        spec, labels = template["spec"], (template.get("metadata") or {}).get("labels") or {}
        home = self._in_files(keys.NAMESPACES).get(namespace, {"metadata": {}})
        daemon = None
        if target.manifest.kind == workloads.DAEMON_SETS:
            # The template chooses the nodes, by an affinity that its pods do not keep.
            placed = workloads.template_of(workloads.DAEMON_SETS, target.applied)["spec"]
            daemon = nodes.placement_of(placed)
        own = PodQuestion(
            namespace,
            labels,
            home["metadata"].get("labels") or {},
            spec.get("runtimeClassName") or "",
            daemon,
        )
        return [own, PodQuestion(self._organisation.nearest_stored(namespace), labels)]

    def _price(self, target: Target, own: Json, tried: Json) -> Priced:
        manifest, template = target.manifest, _pod_of(target)
        namespace, spec = manifest.namespace, template["spec"]
        if not own:
            raise MissingRightError(
                "list", names.HRQS, self._organisation.nearest_stored(namespace)
            )
        if manifest.kind == workloads.DAEMON_SETS and own["nodes"] is None:
            raise MissingRightError("list", "nodes")
        around = self.surroundings(namespace)
        if runtime := own["runtimeClass"]:
            around = replace(
                around,
                runtime_classes={spec["runtimeClassName"]: runtime, **around.runtime_classes},
            )
        limited = self._organisation.limited_kinds(namespace)
        if spec.get("resourceClaims") and keys.DEVICE_CLAIMS in limited:
            claims = self._organisation.coming(_CLAIM_TEMPLATES, namespace)
            around = replace(around, claim_templates=claims)
        pod, place = admitted_pod(spec, around), self._organisation.nearest_stored(namespace)
        for key in _named_by(spec, namespace).values():
            if missing := self._missing.get(key):
                refusal = f"{missing} is in the files, but is not there when the pod is made"
                return Priced(pod, around, own["nodes"], refusal)
        selector = self._selector_of(namespace, own["nodeSelector"])
        alike = (own["webhooks"], selector) == (tried["webhooksNow"], tried["nodeSelector"]) and (
            self._loses_no_default(namespace, pod)
            if place == namespace
            else self._has_no_other_defaults(place, around)
        )
        if own["webhooks"] and not alike:
            raise CannotTellError(
                f"a mutating webhook may change the pods of {manifest}, and they cannot be tried "
                f'until namespace "{namespace}" is applied'
            )
        untried = self._on_its_nodes(namespace, Priced(pod, around, own["nodes"]), selector)
        if not (alike and (place == namespace or own["webhooks"] or selector)):
            return untried
        admitted, reply = self._try(target, place, around)
        if admitted:
            return Priced(admitted, around, own["nodes"])
        return self._refused(target, place, untried, reply, required=bool(own["webhooks"]))

    def _selector_of(self, namespace: str, stored: dict[str, str]) -> dict[str, str]:
        """Return the node selector that a namespace will have."""
        organisation, home = self._organisation, self._in_files(keys.NAMESPACES).get(namespace)
        own = nodes.selector_of_namespace(home["metadata"].get("annotations") or {}) if home else {}
        if namespace not in organisation.born:
            return own or stored
        return own or organisation.child_selectors.get(organisation.nearest_stored(namespace), {})

    def _on_its_nodes(self, namespace: str, priced: Priced, selector: dict[str, str]) -> Priced:
        """Without a dry run, a namespace's node selector is taken to be in force."""
        spec = priced.pod["spec"]
        placed = spec | {"nodeSelector": selector | (spec.get("nodeSelector") or {})}
        before, after = (pods.pod_charge({"spec": each}).traits for each in (spec, placed))
        over = self._organisation.quotas_over(namespace)
        avoided = [
            quota.label for quota in over if quota.covers(before) and not quota.covers(after)
        ]
        if not avoided:
            return priced
        doubt = (
            f"its pods stay out of {avoided[0]} only if the cluster gives them the node selector "
            "of their namespace, which could not be tried"
        )
        return priced._replace(pod=priced.pod | {"spec": placed}, doubt=doubt)

    def _note_clashes(self, namespace: str, around: Surroundings) -> None:
        if clashing := defaults.clashing(around.limit_ranges):
            self._findings.notes.append(
                f'the LimitRanges {", ".join(clashing)} in "{namespace}" give different defaults, '
                "and Kubernetes takes any of them for each pod; keep one"
            )

    def _loses_no_default(self, namespace: str, pod: Json) -> bool:
        """Whether today's LimitRanges would add nothing to a pod that has the coming defaults."""
        if not self._limit_ranges.change_in(namespace):
            return True
        spec, stored = pod["spec"], self._view.limit_ranges(namespace)
        return defaults.defaulted_pod(spec, stored) == defaults.defaulted_pod(spec, ())

    def _has_no_other_defaults(self, stand_in: str, around: Surroundings) -> bool:
        """Whether the pod's own namespace will have each LimitRange of the one it is tried in."""
        stored = self._organisation.inventory.objects("limitranges", stand_in) or ()
        return set(map(copies.spec_of, stored)) <= set(map(copies.spec_of, around.limit_ranges))

    def _try(self, target: Target, place: str, around: Surroundings) -> tuple[Json | None, Reply]:
        """Have the API server admit the pod in a dry run, and our webhook give it back."""
        template, manifest = _pod_of(target), target.manifest
        metadata = template.get("metadata") or {}
        ranges = around.limit_ranges if self._limit_ranges.change_in(manifest.namespace) else ()
        spec = defaults.defaulted_pod(template["spec"], ranges)["spec"]
        # What the files bring along does not exist yet, so it is left out and put back afterwards.
        coming = {
            field: spec.pop(field)
            for field, key in _named_by(spec, manifest.namespace).items()
            if key in self._present
        }
        labels = (metadata.get("labels") or {}) | {names.PRICE: "true"}
        head = {
            "generateName": "check-",
            "labels": labels,
            "annotations": metadata.get("annotations"),
        }
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": head, "spec": spec}
        reply = self._view.kubectl.send("POST", resources.PODS.path(place), pod, dryRun="All")
        admitted = answer_in(reply) or (reply.body if reply.ok else None)
        return admitted and admitted_pod(admitted["spec"] | coming, around), reply

    def _refused(
        self, target: Target, place: str, untried: Priced, reply: Reply, *, required: bool
    ) -> Priced:
        """Return what is known of a pod whose dry run has failed."""
        manifest, forbidden = target.manifest, BY_RBAC.search(reply.message)
        said = reply.message.rpartition("denied the request: ")[2].rpartition("is forbidden: ")[2]
        if required and forbidden:
            why = f"to see what a mutating webhook adds to the pods of {manifest}"
            raise CannotTellError(f"{MissingRightError('create', keys.PODS, place)}, {why}")
        if forbidden:
            return untried
        rules_change = self._limit_ranges.change_in(place) or place in self._in_files(
            keys.NAMESPACES
        )
        is_sure = place == manifest.namespace and not (rules_change or manifest.is_custom)
        if is_sure and _REFUSED_FOR_GOOD.search(said):
            return untried._replace(refusal=said)
        if required:
            raise CannotTellError(f"the server refuses a pod of {manifest}: {said}")
        if place != manifest.namespace:
            return untried
        return untried._replace(doubt=f"the server refuses a dry run of its pod: {said}")
