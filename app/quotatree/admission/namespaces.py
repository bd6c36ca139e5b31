"""`/validate/namespaces`: creates, moves, label edits and deletions of namespaces."""

from dataclasses import replace

from quotatree.admission.context import Context
from quotatree.admission.review import MalformedError, Request, reading
from quotatree.cluster.shapes import MANIFEST, version_of
from quotatree.core.costs import keys
from quotatree.core.ledger.placement import Placement, is_namespace_name, placement_of
from quotatree.engine.questions import Answer, NamespaceChange

_MAX_VALUE = 256  # A parent comes from a label, whose key may have 253 characters.


async def review(context: Context, request: Request) -> Answer:
    with reading():
        change = read_change(request, context.project_label)
    values = (change.uid, change.new.parent, change.new.project)
    if request.kind != keys.NAMESPACES or not is_namespace_name(change.name):
        raise MalformedError
    if change.after >= 2**64 or any(len(value or "") > _MAX_VALUE for value in values):
        raise MalformedError
    return await context.ask(change)


def read_change(request: Request, project_label: str) -> NamespaceChange:
    creates, deletes = request.operation == "CREATE", request.operation == "DELETE"
    stored = request.new(MANIFEST) if creates else request.old(MANIFEST)
    old = Placement() if creates else placement_of(stored, project_label)
    if deletes:
        new = replace(old, terminating=True)
    else:
        new = placement_of(stored if creates else request.new(MANIFEST), project_label)
    name, uid = stored["metadata"]["name"], stored["metadata"].get("uid", "")
    after = 0 if creates else version_of(stored)
    return NamespaceChange(request.caller, name, uid, after, old, new, deletes)
