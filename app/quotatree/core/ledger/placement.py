"""Where a namespace says it belongs."""

import re
from dataclasses import dataclass, field

from quotatree.core import Json, names

_NAMESPACE_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


@dataclass(frozen=True, slots=True)
class Placement:
    parent: str | None = None
    project: str | None = None  # Its own label. Without one, it takes its ancestors' project.
    terminating: bool = False
    # Whether a label makes the API server send us its requests. That is no part of where it is.
    selected: bool = field(default=True, compare=False)


def is_namespace_name(text: str) -> bool:
    return _NAMESPACE_NAME.fullmatch(text) is not None


def placement_of(namespace: Json, project_label: str) -> Placement:
    metadata = namespace["metadata"]
    labels = metadata.get("labels") or {}
    return Placement(
        labels.get(names.PARENT) or _parent_by_other_tools(metadata),
        labels.get(project_label) or None,
        bool(metadata.get("deletionTimestamp")),
        bool(selecting_labels(namespace)),
    )


def _parent_by_other_tools(metadata: Json) -> str | None:
    labels = metadata.get("labels") or {}
    one_up = [
        key.removesuffix(names.HNC_DEPTH_SUFFIX)
        for key, depth in labels.items()
        if depth == "1" and key.endswith(names.HNC_DEPTH_SUFFIX)
    ]
    if one_up:
        return str(min(one_up))
    anchor: str = (metadata.get("annotations") or {}).get(names.HNC_SUBNAMESPACE_OF, "")
    return anchor if is_namespace_name(anchor) else labels.get(names.ACCURATE_PARENT) or None


def selecting_labels(namespace: Json) -> set[str]:
    """Return those of its labels that make the API server send us the namespace's requests."""
    return set(names.SELECTING_LABELS).intersection(namespace["metadata"].get("labels") or ())
