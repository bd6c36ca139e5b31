"""What each manifest adds and removes, with all that Kubernetes then creates for it."""

from quotatree.cli.plugin.check import cron_jobs, custom_kinds
from quotatree.cli.plugin.check.demands import Change, Demand
from quotatree.cli.plugin.check.dependents import CUSTOM, Dependents, kinds_below
from quotatree.cli.plugin.check.files import Manifest
from quotatree.cli.plugin.check.findings import Findings
from quotatree.cli.plugin.check.limit_ranges import ComingLimitRanges
from quotatree.cli.plugin.check.organisation import Organisation
from quotatree.cli.plugin.check.pricing import Priced, Pricing, price_in_turn
from quotatree.cli.plugin.check.targets import Plan, Target
from quotatree.cli.plugin.check.workload_changes import (
    WorkloadChanges,
    has_new_template,
    is_paused,
    revisions_added_and_dropped,
)
from quotatree.cli.plugin.inventory import MissingRightError
from quotatree.core import Json, copies, names
from quotatree.core.costs import keys, pods
from quotatree.core.costs.charge import Charge
from quotatree.core.costs.pricing import PRICED, charge_of
from quotatree.core.forecasts import children, workloads
from quotatree.core.forecasts.children import Existing
from quotatree.core.forecasts.defaults import with_class
from quotatree.core.quotas.mirror import mirrored_limits

_UNKNOWN_PODS = "its controller may create pods, which cannot be priced"


class Changes:
    def __init__(self, organisation: Organisation, plan: Plan, findings: Findings) -> None:
        targets = plan.applied
        self._organisation, self._rules = organisation, organisation.view.rules
        self._targets, self._findings = targets, findings
        self._limit_ranges = ComingLimitRanges(organisation, targets)
        self._pricing = Pricing(organisation, targets, findings)
        self._dependents = Dependents(organisation.inventory, self._rules)
        self._workloads = WorkloadChanges(organisation, self._pricing, self._dependents, findings)
        self._mirrored: set[str] = set()  # This and the next are the namespaces that are charged.
        self._given_copies: set[str] = set()
        self._scaled = {target: found for target in targets if (found := self._scaled_by(target))}
        candidates = (*targets, *self._scaled.values())
        with_pods = list(filter(self._has_limited_pods, candidates))
        self._priced = price_in_turn(organisation, plan, with_pods, findings)

    def of_applying(self, target: Target) -> Change:
        manifest = target.manifest
        kind, namespace = manifest.kind, manifest.namespace
        if custom_kinds.is_left_out(target, self._targets):
            self._findings.doubt(manifest, _UNKNOWN_PODS)
        if kind == keys.NAMESPACES:
            return self._namespace(manifest)
        limited, priced = self._organisation.limited_kinds(namespace), self._priced.get(target)
        made = limited & children.COUNTED_CHILDREN.get(kind, set())
        runs = kind == workloads.CRON_JOBS and limited & kinds_below(kind)
        whole = bool(priced or made or runs or kind in PRICED)
        is_charged = kind in limited or priced or made or runs
        old = target.stored(whole=whole) if is_charged and not target.is_hook else None
        if kind == keys.PODS:
            return self._pod(manifest, priced) if priced and not old else Change(manifest)
        change = self._workloads.of(target, old, priced) if priced else Change(manifest)
        if runs:
            around = priced.around if priced else None
            change = cron_jobs.with_runs(
                change, target.applied, old, self._dependents, limited, around
            )
        elif scaled := self._scaled.get(target):
            change = self._workloads.of(scaled, scaled.live, self._priced[scaled])
            change.manifest = manifest
        for obj, times in ((target.applied, 1), (old, -1)) if kind in limited else ():
            if obj:
                change.written.append(Demand(namespace, self._charge(manifest, obj), times))
        if made:
            self._add_children(change, target, old, made)
        if "secrets" in limited and (secret := custom_kinds.secret_of(target)):
            change.caused += self._secret(namespace, secret)
        if kind in (names.HRQS, names.HNC_HRQS):
            change.caused += self._mirror(namespace)
        if kind == keys.LIMIT_RANGES and copies.is_source(target.applied):
            change.caused += self._copies(namespace)
        return change

    def of_deleting(self, target: Target) -> Change:
        """Return what goes with a stored object."""
        manifest, namespace = target.manifest, target.manifest.namespace
        limited = self._organisation.limited_kinds(namespace)
        kind = CUSTOM if manifest.is_custom else manifest.kind
        # A Service's Endpoints have its name, but no owner.
        going = kinds_below(kind) | ({"endpoints"} if kind == keys.SERVICES else set())
        has_more = bool(going & limited)
        is_charged = namespace and (has_more or manifest.kind in limited)
        old = target.stored(whole=has_more or kind in PRICED) if is_charged else None
        if old is None:
            return Change(manifest)
        charges = self._dependents.charges_of(kind, old, limited)
        if kind == keys.SERVICES and children.selects_pods(old["spec"]):
            charges.append(charge_of("endpoints", {}))
        own = Demand(namespace, charge_of(manifest.kind, old, self._rules), -1)
        return Change(manifest, [own], [Demand(namespace, each, -1) for each in charges])

    def _has_limited_pods(self, target: Target) -> bool:
        manifest = target.manifest
        has_pods = manifest.kind in (*workloads.KINDS, keys.PODS) or custom_kinds.is_a_workload(
            target
        )
        limited = self._organisation.limited_kinds(manifest.namespace) if has_pods else frozenset()
        return bool(limited & workloads.POD_KINDS)

    def _namespace(self, manifest: Manifest) -> Change:
        kind, name = manifest.kind, manifest.name
        change = Change(manifest)
        if name in self._organisation.born:
            made = children.counted_children(kind, manifest.obj, Existing())
            change.written = [Demand(name, charge_of(kind, {}), 1)]
            change.caused = [Demand(name, charge_of(child, {}), 1) for child in made]
        if self._organisation.is_placed_anew(name):
            change.caused += self._copies(name)
        return change

    def _copies(self, top: str) -> list[Demand]:
        """Return the copies of inherited LimitRanges that a subtree gains or loses."""
        organisation, copy = self._organisation, charge_of(keys.LIMIT_RANGES, {})
        known = organisation.born | organisation.with_own_limits
        fresh = known.intersection(organisation.view.ledger.tree.subtree(top)) - self._given_copies
        self._given_copies |= fresh
        return [Demand(name, copy, self._limit_ranges.added_copies(name)) for name in sorted(fresh)]

    def _add_children(
        self, change: Change, target: Target, old: Json | None, limited: frozenset[str]
    ) -> None:
        """Add the objects that a controller makes for it, and that cost only their count."""
        kind, namespace = target.manifest.kind, target.manifest.namespace
        stored = old if kind in workloads.WITH_REVISIONS else None
        existing = Existing(old, bool(stored and has_new_template(target, stored)))
        new = children.counted_children(kind, target.applied, existing)
        for child in sorted(limited):
            added, dropped, cost = new.count(child), 0, charge_of(child, {})
            if stored and (added or is_paused(target)):
                revisions = self._dependents.of(kind, stored, child)
                added, dropped = revisions_added_and_dropped(target, revisions)
            if added and dropped:  # The old one goes only once the update has finished.
                change.passing.append(Demand(namespace, cost, added))
            elif added or dropped:
                change.caused.append(Demand(namespace, cost, added - dropped))

    def _pod(self, manifest: Manifest, priced: Priced) -> Change:
        cost, namespace = pods.pod_charge(priced.pod, self._rules), manifest.namespace
        claims = children.beside_each_pod(priced.pod["spec"], priced.around)
        priced.tell(self._findings, manifest)
        return Change(
            manifest,
            [Demand(namespace, cost, 1)],
            [Demand(namespace, claim, 1) for claim in claims],
            unspecified={cost: pods.unspecified(priced.pod)},
        )

    def _charge(self, manifest: Manifest, obj: Json) -> Charge:
        if manifest.kind == keys.VOLUME_CLAIMS and "uid" not in obj["metadata"]:
            obj = with_class(obj, self._pricing.surroundings(manifest.namespace).storage_class)
        return charge_of(manifest.kind, obj, self._rules)

    def _secret(self, namespace: str, name: str) -> list[Demand]:
        """Return a Secret that a controller makes, unless it is there or comes with the files."""
        organisation, is_new = self._organisation, namespace in self._organisation.born
        stored = [] if is_new else organisation.inventory.objects("secrets", namespace, brief=True)
        if stored is None:
            raise MissingRightError("list", "secrets", namespace)
        known = {
            *organisation.in_files("secrets", namespace),
            *(x["metadata"]["name"] for x in stored),
        }
        return [] if name in known else [Demand(namespace, charge_of("secrets", {}), 1)]

    def _mirror(self, namespace: str) -> list[Demand]:
        organisation = self._organisation
        hrqs = (budget.quota for budget in organisation.view.ledger.hrqs_in([namespace]))
        if (
            namespace in self._mirrored
            or organisation.has_mirror(namespace)
            or not mirrored_limits(hrqs)
        ):
            return []
        self._mirrored.add(namespace)
        mirror = {"metadata": {"name": names.MIRROR}}
        return [Demand(namespace, charge_of(keys.RESOURCE_QUOTAS, mirror), 1)]

    def _scaled_by(self, target: Target) -> Target | None:
        """Return the stored workload that an autoscaler is for, if the files lack it."""
        manifest, organisation = target.manifest, self._organisation
        if manifest.kind != workloads.AUTOSCALERS:
            return None
        named = manifest.obj["spec"]["scaleTargetRef"]
        wanted = named["kind"], manifest.namespace, named["name"]
        in_files = (each.manifest for each in self._targets)
        if any((each.obj["kind"], each.namespace, each.name) == wanted for each in in_files):
            return None
        if not organisation.limited_kinds(manifest.namespace) & workloads.POD_KINDS:
            return None
        kind = next((k for k, name in workloads.SCALABLE.items() if name == named["kind"]), None)
        if kind is None:
            self._findings.doubt(manifest, f"the pods of its {named['kind']} cannot be priced")
            return None
        resource = organisation.inventory.resource(kind)
        live = organisation.coming(kind, manifest.namespace).get(named["name"])
        if not (resource and live):
            return None
        return Target(Manifest(resource, live | {"kind": named["kind"]}), live)
