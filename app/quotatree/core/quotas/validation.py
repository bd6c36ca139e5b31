"""Whether a quota's manifest is valid, by the rules for a ResourceQuota."""

import json
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice
from typing import NamedTuple

from quotatree.core import Json, names
from quotatree.core.costs import keys, quantity
from quotatree.core.costs.scopes import ATTRIBUTES_CLASS, KIND_OF_SCOPE, PRIORITY_CLASS

_POD_COMPUTE = {f"{s}{n}" for s in ("", "requests.", "limits.") for n in ("cpu", "memory")}
_KEYS_OF_SCOPE = {
    **dict.fromkeys(KIND_OF_SCOPE, frozenset({"pods", *_POD_COMPUTE})),
    "BestEffort": frozenset({"pods"}),
    ATTRIBUTES_CLASS: frozenset({keys.VOLUME_CLAIMS, "requests.storage"}),
}
_OPPOSITES = (("BestEffort", "NotBestEffort"), ("Terminating", "NotTerminating"))
_MOST_PROBLEMS = 20  # Each may cost a search for the key that was meant.


class Problem(NamedTuple):
    field: str
    message: str

    def __str__(self) -> str:
        return f"{self.field}: {self.message}"


def quoted(value: object) -> str:
    """Show a user's value so that it stays short, printable text."""
    text = json.dumps(value)
    return text if len(text) <= 100 else f"{text[:97]}..."


def spelled_out(kind: str, key: str) -> str:
    """Expand `pvc`, which only a ProjectQuota accepts."""
    return keys.VOLUME_CLAIMS if key == "pvc" and kind == names.PROJECT_QUOTAS else key


def problems_with(kind: str, obj: Json) -> list[Problem]:
    """Return a manifest's first problems. It is valid if there are none."""
    return list(islice(_problems(kind, obj), _MOST_PROBLEMS))


def _problems(kind: str, obj: Json) -> Iterator[Problem]:
    spec = obj.get("spec") or {}
    hard = spec.get("hard") or {}
    for key in sorted(hard):
        if message := problem_with_limit(spelled_out(kind, key), hard[key]):
            yield Problem(f"spec.hard[{key if keys.is_qualified(key) else quoted(key)}]", message)
    yield from _scope_problems(spec, sorted(spelled_out(kind, key) for key in hard))
    mode = (obj["metadata"].get("annotations") or {}).get(names.ENFORCEMENT, "deny")
    if mode not in ("deny", "warn"):
        field = f"metadata.annotations[{names.ENFORCEMENT}]"
        yield Problem(field, f'{quoted(mode)} must be "deny" or "warn"')


def valid_amount(key: str, value: object) -> int | None:
    """Return a limit's amount, or None if `problem_with_limit` has something to say of it."""
    if not keys.is_qualified(key) or _is_unknown(key):
        return None
    try:
        amount = quantity.parse(value)
    except quantity.QuantityError:
        return None
    return None if _fault_of(key, amount) else amount


def problem_with_limit(key: str, value: object) -> str | None:
    if not keys.is_qualified(key):
        return "must be NAME or DOMAIN/NAME, where NAME is up to 63 letters, digits, - _ or ."
    if _is_unknown(key):
        return f"must be a standard quota key or hold a slash; {_hint(key.lower())}"
    try:
        amount = quantity.parse(value)
    except quantity.QuantityError as error:
        return f"{quoted(value)} {error}"
    fault = _fault_of(key, amount)
    return f"{quoted(value)} {fault}" if fault else None


def _is_unknown(key: str) -> bool:
    return "/" not in key and not keys.is_standard(key)


def _fault_of(key: str, amount: int) -> str | None:
    if amount < 0:
        return "must not be negative"
    if amount % quantity.ONE and (key in keys.WHOLE_NUMBERS or keys.is_extended(key)):
        return "must be a whole number"
    return None


def _hint(key: str) -> str:
    name = key.removeprefix("requests.").removeprefix("limits.")
    meant = keys.SHORT_NAMES.get(name) or {"storage": "requests.storage"}.get(name)
    if "gpu" in name:
        meant = "requests.nvidia.com/gpu"
    elif name.startswith("hugepages-"):
        meant = "requests.hugepages-SIZE"
    elif meant and not keys.is_standard(meant):
        meant = f"count/{meant}"
    close = [meant] if meant else get_close_matches(key, sorted(keys.STANDARD), n=1, cutoff=0.75)
    return f"did you mean {close[0]}?" if close else "count a kind with count/RESOURCE.GROUP"


def _scope_problems(spec: Json, hard: list[str]) -> Iterator[Problem]:
    path = "spec.scopeSelector.matchExpressions"
    expressions = (spec.get("scopeSelector") or {}).get("matchExpressions") or []
    standard = [key for key in hard if keys.is_standard(key)]
    misfits = {
        name: [key for key in standard if key not in allowed]
        for name, allowed in _KEYS_OF_SCOPE.items()
    }
    for field, suffix, named in (
        ("spec.scopes", "", spec.get("scopes") or []),
        (path, ".scopeName", [expression.get("scopeName") for expression in expressions]),
    ):
        for index, name in enumerate(named):
            if name not in KIND_OF_SCOPE:
                message = f"{quoted(name)} must be one of {', '.join(KIND_OF_SCOPE)}"
                yield Problem(f"{field}[{index}]{suffix}", message)
                continue
            for key in misfits[name]:
                message = f"scope {name} cannot be applied to {quoted(key)}"
                yield Problem(f"{field}[{index}]{suffix}", message)
        for one, other in _OPPOSITES:
            if one in named and other in named:
                yield Problem(field, f"conflicting scopes {one} and {other}")
    for index, expression in enumerate(expressions):
        yield from _operator_problems(f"{path}[{index}]", expression)


def _operator_problems(field: str, expression: Json) -> Iterator[Problem]:
    name, operator = expression.get("scopeName"), expression.get("operator")
    if operator not in ("In", "NotIn", "Exists", "DoesNotExist"):
        message = f"{quoted(operator)} must be In, NotIn, Exists or DoesNotExist"
        yield Problem(f"{field}.operator", message)
    elif operator != "Exists" and name not in (PRIORITY_CLASS, ATTRIBUTES_CLASS):
        yield Problem(f"{field}.operator", f"must be Exists for scope {quoted(name)}")
    elif (operator in ("In", "NotIn")) != bool(expression.get("values")):
        need = "empty" if expression.get("values") else "given"
        yield Problem(f"{field}.values", f"must be {need} for operator {operator}")
