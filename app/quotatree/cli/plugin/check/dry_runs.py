"""Asks the API server about each manifest alone: whether it is valid, and what it warns of."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from quotatree.cli.plugin.check.files import Manifest
from quotatree.cli.plugin.kubectl import Kubectl
from quotatree.cli.plugin.reply import BY_RBAC, Reply
from quotatree.cluster.errors import ApiError, SetupError
from quotatree.core import Json, names
from quotatree.core.costs import keys
from quotatree.core.forecasts import workloads

_DRY_RUN = {"dryRun": "All", "fieldValidation": "Strict"}
# Kubernetes gives no other sign of why it forbade a request.
_BY_A_QUOTA = re.compile(r"exceeded quota|must specify|status unknown for quota")


@dataclass
class DryRun:
    stored: Json | None = None  # The object as the API server would store it.
    exists: bool | None = None
    lacks_right: str | None = None  # The right is one that our own guard asks for.
    barred: bool = False  # The user may not write the object at all.
    conflict: str = ""  # The fields that others manage, for which the tool will fail.
    notes: list[str] = field(default_factory=list)


def read_live(kubectl: Kubectl, manifest: Manifest) -> Json | bool | None:
    """Return the stored object, None if there is none, or False if the user may not read it."""
    if not (manifest.name and manifest.served):
        return None
    try:
        return kubectl.get(manifest.path)
    except ApiError as error:
        if error.code != 403:
            raise
    found = kubectl.items(
        manifest.resource.path(manifest.namespace), fieldSelector=f"metadata.name={manifest.name}"
    )
    return False if found is None else next(iter(found), None)


def applier_of(live: Json, managers: Collection[str]) -> str:
    """Return the one of these field managers that applies an object server-side, if any does."""
    entries = live["metadata"].get("managedFields") or ()
    appliers = (each.get("manager") for each in entries if each.get("operation") == "Apply")
    return next((name for name in appliers if name in managers), "")


def send(
    kubectl: Kubectl,
    manifest: Manifest,
    patch: Json | None,
    applier: str,
    *,
    strict: bool,
    forces: bool,
) -> DryRun:
    """Without a patch, the object is created. Its name may be taken, as a hook's is.

    For an `applier`, the API server merges the manifest itself, as it will for that tool.
    Unless the tool `forces`, a conflict is noted, and the rest is as if it did.
    """
    query = _DRY_RUN if strict else _DRY_RUN | {"fieldValidation": "Warn"}
    if not manifest.served or (patch and manifest.kind == keys.PODS):
        return DryRun()  # Applying cannot change what a pod costs.
    if patch and applier:
        reply = kubectl.send(
            "PATCH",
            manifest.path,
            manifest.obj,
            applier=applier,
            force=str(forces).lower(),
            **query,
        )
        if reply.code == 409 and not forces:
            forced = send(kubectl, manifest, patch, applier, strict=strict, forces=True)
            return replace(forced, conflict=" ".join(reply.message.split()))
    elif patch:
        reply = kubectl.send("PATCH", manifest.path, patch, **query)
    else:
        reply = kubectl.send(
            "POST", manifest.resource.path(manifest.namespace), manifest.obj, **query
        )
    # Kubernetes follows some messages with a diff of many lines.
    reason = reply.message.rpartition("denied the request: ")[2].partition("\n")[0]
    said = f"{manifest}: {reason}"
    found = DryRun(notes=[text for text in reply.warnings if not _is_a_forecast(text, manifest)])
    if reply.ok:
        found.stored, found.exists = reply.body, bool(patch)
    elif reply.body.get("reason") == "AlreadyExists":
        found.exists = True
    elif _is_invalid(reply, manifest, created=not patch):
        raise SetupError(f"{manifest.cited}: {reason}")
    elif names.RIGHT_MISSING in json.dumps(reply.body.get("details")):
        found.lacks_right = said
    elif reply.code == 403 and _BY_A_QUOTA.search(reply.message):
        found.exists = bool(patch) or None
    elif BY_RBAC.search(reply.message):
        found.barred = True
    elif reply.code not in (404, 429):
        found.notes.append(f"the server refuses it: {reason}")
    return found


def _is_invalid(reply: Reply, manifest: Manifest, *, created: bool) -> bool:
    """A policy may refuse with the same codes, and only for what other files would bring."""
    by_policy = "denied the request" in reply.message or "denied request" in reply.message
    if by_policy and manifest.kind not in names.API_VERSIONS:
        return False
    # A Service's own address and ports are taken by the stored one, which the user may not read.
    return reply.code in (400, 422) and not (created and "already allocated" in reply.message)


def _is_a_forecast(warning: str, manifest: Manifest) -> bool:
    """The service forecasts one workload alone. `check` makes a better one, from all the files."""
    kinds = "|".join(workloads.KINDS.values())
    return bool(re.match(rf"({kinds}) {manifest.namespace}/[^ :]*: ", warning))
