"""Finds the tool whose manifest states a field, and whose next apply would undo an edit of it."""

import json

from quotatree.core import Json

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def last_applied(live: Json) -> Json:
    try:
        applied = json.loads((live["metadata"].get("annotations") or {}).get(_LAST_APPLIED, "{}"))
    except ValueError:
        return {}
    return applied if isinstance(applied, dict) else {}


def applier_of(obj: Json, *path: str, in_part: bool = False) -> str | None:
    """`obj` is the object before the edit, which takes the field away from its manager.

    With `in_part`, it is enough that a manifest states some entries of the field.
    """
    owned_path = [f"f:{name}" for name in path]
    for entry in obj["metadata"].get("managedFields") or ():
        owned = _at(entry.get("fieldsV1"), owned_path)
        # A field that is owned as a whole has nothing below it.
        if entry.get("operation") == "Apply" and (owned == {} or (in_part and owned)):
            return str(entry["manager"])
    if _at(last_applied(obj), list(path)) is not None:
        return "kubectl or Argo CD"
    return None


def _at(node: object, path: list[str]) -> object:
    for name in path:
        node = node.get(name) if isinstance(node, dict) else None
    return node
