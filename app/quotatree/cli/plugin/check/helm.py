"""What Helm does with the manifests that `helm template` prints."""

import base64
import gzip
import json
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from quotatree.cli.plugin.check import targets
from quotatree.cli.plugin.check.files import Manifest, resolve
from quotatree.cli.plugin.check.targets import Plan, Step, Target
from quotatree.cli.plugin.inventory import Inventory
from quotatree.cli.plugin.kubectl import Kubectl
from quotatree.cluster import resources
from quotatree.core import Json

HISTORY = 10  # Helm removes the oldest of this many revisions before it stores another.
RELEASE = "meta.helm.sh/release-name"
WEIGHT = "helm.sh/hook-weight"


def events_of(manifest: Manifest) -> set[str]:
    """Return the events that a manifest is a hook for, which are none if it is no hook."""
    return set(map(str.lower, manifest.listed_in("helm.sh/hook")))


def policies_of(hook: Manifest) -> set[str]:
    return set(map(str.lower, hook.listed_in("helm.sh/hook-delete-policy")))


def number_in(annotation: str) -> int:
    text = annotation.strip()
    return int(text) if text.removeprefix("-").isdecimal() else 0


def plan(kubectl: Kubectl, inventory: Inventory, found: list[Target], namespace: str) -> Plan:
    main = [target for target in found if not events_of(target.manifest)]
    name = _release_name(main, found)
    release = _read_release(kubectl, inventory, name, namespace) if name else _Release(0, [])
    previous = {manifest.key: manifest for manifest in release.manifests}
    for target in main:
        last = previous.pop(target.manifest.key, None)
        target.before = last.obj if last else {}
    removed = [
        target
        for target in targets.read(kubectl, list(previous.values()))
        # Helm goes by the stored object's annotation, and not by any manifest's.
        if target.live and target.live_annotation("helm.sh/resource-policy") != "keep"
    ]
    is_upgrade = release.revisions or any(target.live_annotation(RELEASE) for target in main)
    event = "upgrade" if is_upgrade else "install"
    steps = [*_hooks(f"pre-{event}", found), Step(main, removed), *_hooks(f"post-{event}", found)]
    notes = [] if name else ["nothing names the release, so it is taken to be new"]
    return Plan(steps, removed, namespace, release.revisions, notes)


def _hooks(event: str, found: list[Target]) -> Iterator[Step]:
    """Helm runs each hook to its end before the next, and deletes them after the last."""
    hooks = [target for target in found if event in events_of(target.manifest)]
    hooks.sort(key=lambda hook: (number_in(hook.manifest.annotation(WEIGHT)), hook.manifest.name))
    for hook in hooks:
        hook.is_hook, policies = True, policies_of(hook.manifest)
        if "before-hook-creation" in policies or not policies:
            yield Step(deleted=[hook], waits=True)
        yield Step([hook], waits=True)
    ended = [hook for hook in hooks if "hook-succeeded" in policies_of(hook.manifest)]
    yield Step(deleted=ended, waits=True)


def _release_name(main: list[Target], found: list[Target]) -> str | None:
    """The output does not name its release, but the stored objects do, and most charts' labels."""
    owners = (target.live_annotation(RELEASE) for target in main)
    labels = (target.manifest.obj["metadata"].get("labels") or {} for target in found)
    instances = (each.get("app.kubernetes.io/instance") for each in labels)
    named = Counter(filter(None, owners)) or Counter(filter(None, instances))
    return named.most_common(1)[0][0] if named else None


class _Release(NamedTuple):
    revisions: int | None  # None if the user may not list them.
    manifests: list[Manifest]  # What the last revision made, its hooks apart.


def _read_release(kubectl: Kubectl, inventory: Inventory, name: str, namespace: str) -> _Release:
    path, selector = resources.SECRETS.path(namespace), f"owner=helm,name={name}"
    revisions = kubectl.items(path, metadata_only=True, labelSelector=selector)
    if not revisions:
        return _Release(None if revisions is None else 0, [])
    deployed = kubectl.items(path, labelSelector=f"{selector},status=deployed")
    served = [
        (obj, "")
        for obj in (_objects_in(deployed[-1]) if deployed else ())
        if any(each["kind"] == obj["kind"] for each in inventory.served_at(obj["apiVersion"]))
    ]
    return _Release(len(revisions), resolve(inventory, served, namespace, lenient=True))


def _objects_in(secret: Json) -> list[Json]:
    """A revision is JSON, in gzip, in base64 twice."""
    import yaml  # That is slow, and only a release that is installed needs it.

    packed = base64.b64decode(base64.b64decode(secret["data"]["release"]))
    text = json.loads(gzip.decompress(packed)).get("manifest", "")
    documents = yaml.load_all(text, yaml.CBaseLoader)  # Only the names of fields matter.
    return [each for each in documents if isinstance(each, dict) and "metadata" in each]
