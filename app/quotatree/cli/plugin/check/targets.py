"""Each manifest beside the stored object that it applies to, and the steps of an apply."""

from dataclasses import dataclass, field
from functools import cached_property

from quotatree.cli.plugin.appliers import last_applied
from quotatree.cli.plugin.check import dry_runs, patches
from quotatree.cli.plugin.check.dry_runs import DryRun
from quotatree.cli.plugin.check.files import Manifest
from quotatree.cli.plugin.inventory import MissingRightError
from quotatree.cli.plugin.kubectl import Kubectl, in_parallel
from quotatree.core import Json
from quotatree.core.forecasts import workloads


@dataclass(eq=False)
class Target:
    manifest: Manifest
    live: Json | None = None
    hidden: bool = False  # The user may not read it, so it may exist.
    before: Json = field(default_factory=dict)  # The manifest that was last applied to it.
    is_hook: bool = False  # It is made anew, so nothing that is stored under its name counts.
    dry_run: DryRun = field(default_factory=DryRun)

    @property
    def patch(self) -> Json | None:
        if self.live is None or self.is_hook:
            return None
        merges_lists = not self.manifest.is_custom
        return patches.patch_for(self.manifest.obj, self.before, self.live if merges_lists else {})

    @cached_property
    def applied(self) -> Json:
        """The object once the manifest is applied, with the server's defaults if it gave them."""
        if self.dry_run.stored:
            return self.dry_run.stored
        patch = self.patch
        return patches.merged(self.live, patch) if patch else patches.merged({}, self.manifest.obj)

    def stored(self, *, whole: bool = True) -> Json | None:
        """Return the stored object. If it is not needed `whole`, a dry run can stand in."""
        manifest = self.manifest
        if not self.hidden or self.dry_run.exists is False:
            return self.live
        if self.dry_run.exists and not whole:
            return manifest.obj
        raise MissingRightError("get", manifest.kind, manifest.namespace)

    def changes(self, applied: object, stored: object) -> bool:
        """Compare a part of the applied object, which has every default only after a dry run."""
        return applied != stored if self.dry_run.stored else patches.differs(applied, stored)

    def live_annotation(self, key: str) -> str:
        metadata = self.live["metadata"] if self.live else {}
        return str((metadata.get("annotations") or {}).get(key) or "")


@dataclass
class Step:
    """The tool applies some manifests without a pause, and then deletes some objects."""

    applied: list[Target] = field(default_factory=list)
    deleted: list[Target] = field(default_factory=list)
    waits: bool = False  # It goes on only once controllers have caught up, and Jobs have ended.


@dataclass
class Plan:
    """What the user's tool will do."""

    steps: list[Step]
    removed: list[Target] = field(default_factory=list)  # What the files no longer have.
    release_in: str | None = None  # The namespace in which Helm records a new revision.
    revisions: int | None = 0  # How many Helm has there, or None if the user may not list them.
    notes: list[str] = field(default_factory=list)

    @property
    def applied(self) -> list[Target]:
        return list(dict.fromkeys(target for step in self.steps for target in step.applied))

    @cached_property
    def absent(self) -> dict[Target, frozenset[Target]]:
        """For each target, those that are yet to come, or have gone, when it must have its pods.

        That is at its own step if the tool waits for it, and otherwise in the end.
        """
        missing = everything = frozenset(self.applied)
        awaited: dict[Target, frozenset[Target]] = {}
        for step in self.steps:
            missing = missing.difference(step.applied) | everything.intersection(step.deleted)
            for target in step.applied:
                if step.waits and target.manifest.kind != workloads.CRON_JOBS:
                    awaited.setdefault(target, missing)
        return dict.fromkeys(everything, missing) | awaited


def read(kubectl: Kubectl, manifests: list[Manifest]) -> list[Target]:
    found = in_parallel(lambda manifest: dry_runs.read_live(kubectl, manifest), manifests)
    return [
        Target(manifest, live, before=last_applied(live))
        if isinstance(live, dict)
        else Target(manifest, hidden=live is False)
        for manifest, live in zip(manifests, found, strict=True)
    ]
