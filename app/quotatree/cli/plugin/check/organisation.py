"""The namespaces and quotas in the files, laid over those that the service tells of."""

from quotatree.cli.plugin.asking import in_batches
from quotatree.cli.plugin.check.shapes import require_valid_quota
from quotatree.cli.plugin.check.targets import Target
from quotatree.cli.plugin.inventory import Inventory, MissingRightError
from quotatree.cli.plugin.keeping import Keeping
from quotatree.cli.plugin.kubectl import in_parallel
from quotatree.cli.plugin.reported import Reported
from quotatree.cli.plugin.standing import standing_in
from quotatree.cli.plugin.view import UserView
from quotatree.cluster.errors import SetupError
from quotatree.core import Json, names
from quotatree.core.copies import is_source
from quotatree.core.costs import keys
from quotatree.core.costs.charge import Amounts, add
from quotatree.core.derived import is_derived
from quotatree.core.forecasts.next_pods import starts_refusing_pods
from quotatree.core.inquiry import Inquiry
from quotatree.core.ledger.placement import Placement, is_namespace_name, placement_of
from quotatree.core.quotas.mirror import mirrored_limits
from quotatree.core.quotas.quota import Quota, QuotaId
from quotatree.core.quotas.reading import read_quota


class CannotTellError(Exception):
    pass


def _same_budgets(old: Quota, new: Quota) -> bool:
    """Whether an edit of an HRQ leaves what it counts, and each of its child caps, as they are."""
    caps = [(quota.each_child, quota.excepted, quota.enforcing) for quota in (old, new)]
    return old.same_sums(new) and (not new.each_child or caps[0] == caps[1])


class Organisation:
    def __init__(
        self, view: UserView, targets: list[Target], namespaces: set[str], release: str | None
    ) -> None:
        """`namespaces` are those in which the files create anything. `release` is Helm's own."""
        self.view, self._targets = view, targets
        self.problems: list[str] = []
        self.defaults: Json = {}
        self.with_own_limits: set[str] = set()  # The namespaces whose LimitRanges are known.
        self.child_selectors: dict[str, dict[str, str]] = {}  # What each passes to a new child.
        self._placed = {t.manifest.name: t for t in targets if t.manifest.kind == keys.NAMESPACES}
        self._ask(namespaces | self._placed.keys(), own_limits=True)
        self.inventory = Inventory(view.kubectl, view.rules)
        self.born = {name for name in self._placed if self._is_new(name)}
        self.notes: list[str] = []
        if release and release not in {*view.namespaces, *view.forbidden, *self.born}:
            self.born.add(release)
            self.notes.append(
                f'namespace "{release}" does not exist, so Helm needs --create-namespace'
            )
        for target in targets:  # Nothing is stored in a namespace that does not exist yet.
            target.hidden = target.hidden and target.manifest.namespace not in self.born
        placements = self._new_placements()
        self._moving = moving = {name for name in placements if name not in self.born}
        self._ask({at.parent for at in placements.values() if at.parent} - self.born)
        self.switched = self._switched_to_deny()
        enforced = {quota.namespace for quota in self.switched}
        passing = self._passing_down_anew()
        self._ask(moving | self.born | self._resummed() | enforced | passing, descendants=True)
        if enforced or passing:  # The LimitRanges there decide the next pods, and the new copies.
            self._ask(set(view.ledger.tree.subtrees(enforced | moving | passing)), own_limits=True)
        for name in sorted((namespaces | moving) - self.born):
            self._require_known(name)
        placed = view.ledger.tree.placed
        self.terminating = {name for name, at in placed.items() if at.terminating}
        self._natives = {each.quota.id: each for name in namespaces for each in view.natives(name)}
        reports = view.all_reports()
        self.stored = reports | self._natives
        self._members = {key: set(budget.members) for key, budget in view.budgets().items()}
        self.keeping = Keeping(reports.values(), view.ledger)
        for name in self.born & placements.keys():
            view.ledger.observe_namespace(name, "", 0, placements[name])
        self.stored_rooms = {
            name: self.keeping.rooms(
                list(map(self.stored_report, self.quotas_over(name))),
                list(reports.values()),
            )
            for name in namespaces
        }
        self._place(placements)
        for target in targets:
            if target.manifest.kind in (*names.API_VERSIONS, keys.RESOURCE_QUOTAS):
                self._lay_quota(target)

    def quotas_over(self, namespace: str) -> list[Quota]:
        own = (each for key, each in self._natives.items() if key.namespace == namespace)
        return [reported.quota for reported in (*own, *self.view.over(namespace))]

    def stored_report(self, quota: Quota) -> Reported:
        """That of a quota or a child cap that comes with the files is empty."""
        return self.stored.get(quota.id) or Reported(quota, {})

    def changes_to(self, quota: Quota, namespace: str) -> list[Target]:
        """Return the manifests that change a stored quota, or move a namespace that is under it."""
        own = [target for target in self._targets if target.manifest.key == quota.origin]
        return own + self._moves_of(namespace)

    def is_placed_anew(self, namespace: str) -> bool:
        """Whether the files create a namespace, or give it other ancestors."""
        return namespace in self.born or bool(self._moves_of(namespace))

    def cause_of_change(self, quota: Quota) -> Target | None:
        """Return the first manifest that changes a quota, or moves a namespace under it."""
        budget = self.view.ledger.budget(quota.id)
        moved = [self._placed[name] for name in self._moving if budget and name in budget.members]
        causes = [*self.changes_to(quota, quota.id.namespace), *moved]
        return next((target for target in self._targets if target in causes), None)

    def nearest_stored(self, namespace: str) -> str:
        """Return a namespace itself if it exists, or else the nearest one above it that does."""
        lineage = self.view.ledger.tree.lineage(namespace)
        return next((name for name in lineage if name in self.view.namespaces), "default")

    def limited_kinds(self, namespace: str) -> frozenset[str]:
        """Return the kinds that some quota over a namespace counts, now or after the apply."""
        before = (room.quota for room in self.stored_rooms.get(namespace, ()))
        return frozenset().union(*(q.kinds for q in (*self.quotas_over(namespace), *before)))

    def coming(self, kind: str, namespace: str) -> dict[str, Json]:
        """Return a namespace's objects of a kind by name, once the files are applied."""
        stored = [] if namespace in self.born else self.inventory.needed(kind, namespace)
        return {obj["metadata"]["name"]: obj for obj in stored} | self.in_files(kind, namespace)

    def in_files(self, kind: str, namespace: str = "") -> dict[str, Json]:
        own = (target for target in self._targets if target.manifest.key[:2] == (kind, namespace))
        return {target.manifest.name: target.applied for target in own}

    def _moves_of(self, namespace: str) -> list[Target]:
        lineage = self.view.ledger.tree.lineage(namespace)
        return [self._placed[name] for name in lineage if name in self._moving]

    def _passing_down_anew(self) -> set[str]:
        """Return the namespaces below which the files may change how many copies a quota counts."""
        if not any(keys.LIMIT_RANGES in each.quota.kinds for each in self.view.reports.values()):
            return set()
        return self._moving | {
            target.manifest.namespace
            for target in self._targets
            if target.manifest.kind == keys.LIMIT_RANGES and is_source(target.applied)
            if not (target.live and is_source(target.live))
        }

    def all_quotas(self) -> list[Quota]:
        return [each.quota for each in (*self._natives.values(), *self.view.all_reports().values())]

    def use_of(self, quota: Quota) -> tuple[Amounts, Amounts]:
        """Return what a quota's members use already, and how much of that is by those who join."""
        stored, budget = self.stored.get(quota.id), self.view.ledger.budget(quota.id)
        members = (budget.members if budget else {quota.id.namespace}) - self.born
        if stored and stored.quota.same_sums(quota) and quota.keys <= stored.used.keys():
            counted = self._members.get(quota.id, members) - self.born
            used, joining = dict(stored.used), self._count(quota, members - counted)
            add(used, self._count(quota, counted - members), -1)
            add(used, joining)
            return used, joining
        if quota.is_project and not self.view.sees_all_namespaces:
            raise MissingRightError("list", keys.NAMESPACES)
        if budget and not quota.is_project and quota.id.namespace not in self._whole:
            raise CannotTellError(f"the use of {quota.label} is not known yet")
        return self._count(quota, members), {}

    def is_touched(self, quota: Quota) -> bool:
        """Whether the files change a quota, or who is under it."""
        stored, budget = self.stored.get(quota.id), self.view.ledger.budget(quota.id)
        moved = budget is not None and budget.members != self._members.get(quota.id)
        return moved or stored is None or stored.quota != quota

    def require_whole(self, namespaces: set[str]) -> None:
        """Fail if the service has kept back a descendant of any of these."""
        if hidden := sorted(namespaces & self.view.partial):
            right = f'"list" on {names.HRQS} in every namespace under "{hidden[0]}"'
            raise CannotTellError(f"you need {right}")

    def _count(self, quota: Quota, namespaces: set[str]) -> Amounts:
        self.require_whole(namespaces)
        return self.inventory.usage(quota, namespaces) if namespaces else {}

    def _ask(
        self, namespaces: set[str], *, own_limits: bool = False, descendants: bool = False
    ) -> None:
        ordered = sorted(filter(is_namespace_name, namespaces))
        batches = in_batches(ordered)
        if own_limits and not batches:
            batches = [[]]  # The cluster's defaults are needed even with no namespace.
        for some in batches:
            inquiry = Inquiry(
                some, descendants, own_limits=own_limits, sources=True, defaults=own_limits
            )
            answer = self.view.ask(inquiry)
            self.defaults |= answer.get("defaults") or {}
            self.with_own_limits.update(answer.get("ownLimits") or ())
            self.child_selectors |= answer["childSelectors"]
        if descendants:
            self._whole = {n for name in ordered for n in self.view.ledger.tree.subtree(name)}

    def _is_new(self, name: str) -> bool:
        if name in self.view.forbidden:
            target = self._placed[name]
            if target.dry_run.lacks_right:
                raise CannotTellError(target.dry_run.lacks_right)
            return target.live is None and not target.dry_run.exists
        return name not in self.view.namespaces

    def _require_known(self, name: str) -> None:
        right = self.view.forbidden.get(name)
        if right and not standing_in(self.view.kubectl, name).is_absent:
            raise CannotTellError(f"you need {right}, or that namespace does not exist")
        if name not in self.view.namespaces:
            raise SetupError(f'namespace "{name}" exists neither in the cluster nor in the files')

    def _new_placements(self) -> dict[str, Placement]:
        """Return the placement of each namespace that is born or moves."""
        found = {}
        for name, target in self._placed.items():
            old = self.view.ledger.tree.placed.get(name)
            new = placement_of(target.applied, self.view.project_label)
            if old and target.hidden:  # Applying keeps the labels that the manifest does not name.
                new = Placement(new.parent or old.parent, new.project or old.project)
            if old is None or (old.parent, old.project) != (new.parent, new.project):
                found[name] = new
        return found

    def _switched_to_deny(self) -> set[QuotaId]:
        found = set()
        for target in self._targets:
            stored = self.view.reports.get(QuotaId(*target.manifest.key))
            if stored and starts_refusing_pods(stored.quota, self._read(target)):
                found.add(stored.quota.id)
        return found

    def _resummed(self) -> set[str]:
        """Return the namespaces with an HRQ in the files that no stored status has totals for."""
        found = set()
        for target in self._targets:
            if target.manifest.kind in names.API_VERSIONS:
                quota = self._read(target)
                stored = self.view.reports.get(quota.id)
                if quota.is_project and not self.view.sees_projects:
                    self.view.read_all()
                elif not (quota.is_project or (stored and _same_budgets(stored.quota, quota))):
                    found.add(quota.id.namespace)
        return found

    def _place(self, placements: dict[str, Placement]) -> None:
        view = self.view
        unseen = {at.project for at in placements.values() if at.project} - {
            each.quota.members.name for each in view.reports.values() if each.quota.is_project
        }
        for name, new in placements.items():
            if new.parent and new.parent not in self.born and new.parent in view.forbidden:
                self._require_known(new.parent)
            view.ledger.observe_namespace(name, "", 0, new)
        for name in placements:
            if flaw := view.ledger.tree.flaw(name):
                reason, message = flaw
                if reason == "ParentMissing":
                    message += " in the cluster or in the files"
                self.problems.append(message)
        self._learn_of_projects(sorted(unseen), placements)

    def _learn_of_projects(self, projects: list[str], placements: dict[str, Placement]) -> None:
        """A project that a namespace is only about to join is over none that we asked about."""
        view, kind = self.view, names.PROJECT_QUOTAS
        if not projects:
            return
        listed = self.inventory.objects(kind)
        for quota in listed or ():
            view.put_quota(kind, quota)
        if listed is None and not all(in_parallel(view.read_project, projects)):
            raise MissingRightError("get", kind)
        for key in view.reports.keys() - self.stored.keys():
            self.stored[key] = view.reports[key]
            movers = {n for name in placements for n in view.ledger.tree.subtree(name)}
            self._members[key] = view.ledger.budgets[key].members - movers

    def _read(self, target: Target) -> Quota:
        manifest = target.manifest
        require_valid_quota(manifest)
        return read_quota(manifest.kind, target.applied, self.view.project_label, self.view.rules)

    def _lay_quota(self, target: Target) -> None:
        quota = self._read(target)
        if target.manifest.kind != keys.RESOURCE_QUOTAS:
            self.view.put_quota(target.manifest.kind, target.applied)
        elif not is_derived(target.applied["metadata"]):
            self._natives[quota.id] = Reported(quota, {})

    def has_mirror(self, namespace: str) -> bool:
        hrqs = (each.quota for key, each in self.stored.items() if key.kind in names.API_VERSIONS)
        return bool(mirrored_limits(quota for quota in hrqs if quota.id.namespace == namespace))
