"""Whether a quota's manifest is valid, by the rules for a ResourceQuota."""

import json
import re
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice
from typing import NamedTuple

from quotatree.core import Json, names
from quotatree.core.costs import keys, quantity
from quotatree.core.costs.rules import LATEST_RULES
from quotatree.core.costs.scopes import ATTRIBUTES_CLASS, KIND_OF_SCOPE, PRIORITY_CLASS
from quotatree.core.ledger.placement import is_namespace_name
from quotatree.core.quotas.fields import spec_of
from quotatree.core.quotas.raises import MOST_RAISES, parse_time

_POD_COMPUTE = {f"{s}{n}" for s in ("", "requests.", "limits.") for n in ("cpu", "memory")}
_KEYS_OF_SCOPE = {
    **dict.fromkeys(KIND_OF_SCOPE, frozenset({"pods", *_POD_COMPUTE})),
    "BestEffort": frozenset({"pods"}),
    ATTRIBUTES_CLASS: frozenset({keys.VOLUME_CLAIMS, "requests.storage"}),
}
_OPPOSITES = (("BestEffort", "NotBestEffort"), ("Terminating", "NotTerminating"))
_MOST_PROBLEMS = 20  # Each may cost a search for the key that was meant.
MOST_SHARED_KEYS = 20  # In a guarantee, a surge, a raise, a node selector or `eachChild`.
_MOST_REASON = 256
_MOST_EXCEPTED = 1000
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?")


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
    spec, malformed = spec_of(obj)
    for name, fault in malformed.items():
        yield Problem(f"spec.{name}", f"has the wrong form: {fault}")
    hard = spec.get("hard") or {}
    yield from _amount_problems(kind, "spec.hard", hard)
    counted = {*hard, *(spec.get("guaranteed") or ()), *_child_limits(spec)}
    yield from _scope_problems(spec, sorted(spelled_out(kind, key) for key in counted))
    if kind == names.HRQS:
        yield from _sharing_problems(spec)
        yield from _each_child_problems(spec)
    mode = (obj["metadata"].get("annotations") or {}).get(names.ENFORCEMENT, "deny")
    if mode not in ("deny", "warn"):
        field = f"metadata.annotations[{names.ENFORCEMENT}]"
        yield Problem(field, f'{quoted(mode)} must be "deny" or "warn"')


def field_of(path: str, key: str) -> str:
    return f"{path}[{key if keys.is_qualified(key) else quoted(key)}]"


def _amount_problems(kind: str, path: str, amounts: Json) -> Iterator[Problem]:
    for key in sorted(amounts):
        if message := problem_with_limit(spelled_out(kind, key), amounts[key]):
            yield Problem(field_of(path, key), message)


def _sharing_problems(spec: Json) -> Iterator[Problem]:
    raises, selector = spec.get("raises") or [], spec.get("nodeSelector") or {}
    maps = {f"spec.{field}": spec.get(field) or {} for field in ("guaranteed", "surge")}
    maps |= {f"spec.raises[{n}].add": each.get("add") or {} for n, each in enumerate(raises)}
    maps["spec.eachChild.hard"] = _child_limits(spec)
    oversize = [
        Problem(path, f"must have at most {MOST_SHARED_KEYS} keys")
        for path, found in (maps | {"spec.nodeSelector": selector}).items()
        if len(found) > MOST_SHARED_KEYS
    ]
    if len(raises) > MOST_RAISES:
        oversize.append(Problem("spec.raises", f"must have at most {MOST_RAISES} entries"))
    if oversize:
        yield from oversize
        return
    for path, amounts in maps.items():
        yield from _amount_problems(names.HRQS, path, amounts)
    yield from _problems_beside_limits(spec)
    for index, each in enumerate(raises):
        path = f"spec.raises[{index}]"
        if not each.get("add"):
            yield Problem(f"{path}.add", "must name a key and an amount")
        if parse_time(each.get("until")) is None:
            example = 'must be a time with its zone, such as "2027-01-07T00:00:00Z"'
            given = f"{quoted(each['until'])} " if "until" in each else ""
            yield Problem(f"{path}.until", given + example)
        if len(each.get("reason", "")) > _MOST_REASON:
            yield Problem(f"{path}.reason", f"must have at most {_MOST_REASON} characters")
    for key, value in sorted(selector.items()):
        if not (keys.is_qualified(key) and _LABEL_VALUE.fullmatch(value)):
            message = f"{quoted(f'{key}={value}')} must be a label that a node can have"
            yield Problem(field_of("spec.nodeSelector", key), message)


def _child_limits(spec: Json) -> Json:
    return (spec.get("eachChild") or {}).get("hard") or {}


def _each_child_problems(spec: Json) -> Iterator[Problem]:
    if "eachChild" in spec and not _child_limits(spec):
        yield Problem("spec.eachChild.hard", "must name a key and an amount")
    excepted = (spec.get("eachChild") or {}).get("except") or []
    if len(excepted) > _MOST_EXCEPTED:
        yield Problem("spec.eachChild.except", f"must have at most {_MOST_EXCEPTED} entries")
    for index, name in enumerate(excepted):
        if not is_namespace_name(name):
            message = f"{quoted(name)} must be the whole name of a namespace"
            yield Problem(f"spec.eachChild.except[{index}]", message)


def _problems_beside_limits(spec: Json) -> Iterator[Problem]:
    hard, guaranteed, surge = (spec.get(field) or {} for field in ("hard", "guaranteed", "surge"))
    limits: dict[str, list[str]] = {}
    for key in hard if guaranteed or surge else ():
        limits.setdefault(keys.canonical(key), []).append(key)
    for key, value in sorted(guaranteed.items()):
        for limit in limits.get(keys.canonical(key), ()):
            ours, theirs = valid_amount(key, value), valid_amount(limit, hard[limit])
            if ours and theirs is not None and ours > theirs:
                message = f"{quoted(value)} must not be above its limit, {quoted(hard[limit])}"
                yield Problem(field_of("spec.guaranteed", key), message)
    for key in sorted(surge):
        if keys.canonical(key) not in {*limits, *map(keys.canonical, _child_limits(spec))}:
            yield Problem(
                field_of("spec.surge", key),
                "must have a limit in spec.hard; put surge on the HRQ that gets full",
            )
        elif keys.PODS not in keys.kinds_counted_by(key, LATEST_RULES):
            yield Problem(field_of("spec.surge", key), "must be a key that counts pods")


def idle_raises(new: Json, old: Json | None, unix_time: float) -> Iterator[Problem]:
    """Find keys with no limit in raises that are being added. Older ones never block an edit."""
    spec, before = spec_of(new).sound, spec_of(old or {}).sound.get("raises", ())
    limited = set(map(keys.canonical, spec.get("hard") or ()))
    for index, each in enumerate(spec.get("raises") or ()):
        if each not in before and (parse_time(each["until"]) or 0) > unix_time:
            for key in each["add"]:
                if keys.canonical(key) not in limited:
                    field = field_of(f"spec.raises[{index}].add", key)
                    yield Problem(field, "must have a limit in spec.hard")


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
        return f"must be a standard quota key or contain a slash; {_hint(key.lower())}"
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
    if amount % quantity.ONE and keys.is_whole(key):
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
