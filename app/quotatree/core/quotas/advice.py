"""Warnings about a quota that is valid but will not do what its author hopes."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from typing import Protocol

from quotatree.core import Json
from quotatree.core.costs import keys, quantity
from quotatree.core.costs.rules import DEFAULT_RULES, Rules
from quotatree.core.costs.scopes import KIND_OF_SCOPE
from quotatree.core.quotas.fields import spec_of
from quotatree.core.quotas.quota import Quota
from quotatree.core.quotas.raises import parse_time
from quotatree.core.quotas.validation import spelled_out

_AMOUNTS = ("hard", "guaranteed", "surge")
_FEW_BYTES = 10_000 * quantity.ONE
_MOST_GUESSES = 3  # Each compares a misspelt kind with every kind that the cluster has.


def idle_keys(
    quota: Quota, countable: Collection[str], rules: Rules = DEFAULT_RULES
) -> Iterator[str]:
    """Explain each key that counts nothing. `countable` holds the cluster's namespaced kinds."""
    scoped_kinds = {KIND_OF_SCOPE.get(requirement.name) for requirement in quota.scope}
    speller = _Speller(countable)
    for limit in {x.written: x for x in (*quota.counted, *quota.each_child)}.values():
        key = spelled_out(quota.id.kind, limit.written)
        # A project's limits all count ResourceQuotas, so ask what the key counts in one of those.
        kinds = limit.kinds if not quota.is_project else keys.kinds_counted_by(key, rules)
        if not kinds:
            yield f"{key} never counts anything{_better_key(key)}"
        elif (kind := kinds[0]) not in countable and (kind != keys.NAMESPACES or quota.is_project):
            hint = speller.hint(kind) if key.startswith("count/") else ""
            yield f"{key} counts nothing: this cluster has no namespaced kind {kind}{hint}"
        elif scoped_kinds - {kind}:
            yield f"{key} never counts anything under these scopes; put it in a quota of its own"


def _better_key(key: str) -> str:
    domain, _, name = key.partition("/")
    if key.removeprefix("count/") in keys.EVENTS:
        return ": Kubernetes leaves Events out of quotas"
    if ".storageclass" in domain or "storage.k8s" in domain:
        counted = "requests.storage" if "stor" in name else keys.VOLUME_CLAIMS
        better = f"{domain.split('.storage')[0]}{keys.STORAGE_CLASS}{counted}"
    elif ".deviceclass" in domain:
        better = f"{domain.split('.deviceclass')[0]}{keys.DEVICE_CLASS}"
    elif domain in ("requests", "limits") and keys.is_standard(f"{domain}.{name}"):
        better = f"{domain}.{name}"
    elif "." not in domain:
        better = f"count/{name}"
    else:
        better = f"requests.{key.removeprefix('limits.').removeprefix('request.')}"
    return f"; did you mean {better}?" if keys.kinds_counted_by(better) else ""


class _Speller:
    """Finds the kinds that one quota's author may have meant."""

    def __init__(self, countable: Collection[str]) -> None:
        self._countable, self._guesses = countable, 0

    @cached_property
    def _known(self) -> list[str]:
        return sorted(set(self._countable) - keys.NEVER_COUNTED)

    @cached_property
    def _by_resource(self) -> dict[str, str]:
        return {kind.partition(".")[0]: kind for kind in reversed(self._known)}

    def hint(self, kind: str) -> str:
        resource = keys.SHORT_NAMES.get(kind, kind).lower().partition(".")[0]
        spellings = (resource, f"{resource}s", f"{resource}es")
        close = [self._by_resource[each] for each in spellings if each in self._by_resource]
        if not close and self._guesses < _MOST_GUESSES:
            self._guesses += 1
            close = get_close_matches(kind.lower(), self._known, n=1, cutoff=0.85)
        return f"; did you mean count/{min(close)}?" if close else ""


def looser_limits(quota: Quota, above: Iterable[Quota]) -> Iterator[str]:
    """Name each limit that cannot be reached, because another quota over it is tighter."""
    tightest: dict[str, tuple[int, str]] = {}
    beside = set()  # The labels of those in the same namespace.
    for other in above:
        if other.members == quota.members:
            beside.add(other.label)
        if other.enforcing and other.scope <= quota.scope and other.pool <= quota.pool:
            label = other.label
            for theirs in other.limits:
                found = (theirs.hard, label)
                tightest[theirs.key] = min(found, tightest.get(theirs.key, found))
    for limit in quota.limits:
        hard, label = tightest.get(limit.key, (limit.hard, ""))
        if hard < limit.hard:
            yield (
                f"{limit.written}={limit.show(limit.hard)} is looser than {label}, "
                f"whose limit of {limit.show(hard)} also applies here"
                + (", so this changes nothing" if label in beside else "")
            )


def surge_lacking(quota: Quota, above: Sequence[Quota]) -> Iterator[str]:
    """For each key with surge, name the nearest quota over it that limits the key and has none."""
    for limit in (each for each in quota.limits if each.surge):
        for other in above:
            applies = other.enforcing and other.scope <= quota.scope and other.pool <= quota.pool
            lacks_it = limit.key not in other.surge_keys and other.limits_on({limit.key: None})
            if applies and lacks_it and other.id != quota.id:
                yield (
                    f"{other.label} also limits {limit.written} and has no surge, "
                    "so rolling updates can still stall while that quota is full"
                )
                break


class Watched(Protocol):
    """How the list and watch of one kind are doing."""

    @property
    def failure(self) -> str | None: ...
    @property
    def usable(self) -> bool: ...


def uncountable(quota: Quota, watched: Mapping[str, Watched]) -> list[str]:
    """Explain each of a quota's kinds that cannot be listed. A new kind has not been tried yet."""
    return [
        f"cannot count {kind}, so new ones are refused: {with_a_way_out(each.failure)}"
        for kind in sorted(quota.kinds)
        if (each := watched.get(kind)) and each.failure and not each.usable
    ]


def with_a_way_out(error: str) -> str:
    """Add to the error of a kind's list what to do, if quotatree lacks the right."""
    if "is forbidden" not in error:
        return error
    return f"{error}; a cluster admin must add that kind to the chart value rbac.countableKinds"


def slips(new: Json, old: Json | None, unix_time: float) -> Iterator[str]:
    """Point out a forgotten unit, and a new raise that has ended already."""
    spec, before = spec_of(new).sound, spec_of(old or {}).sound
    amounts = [spec.get(field) for field in _AMOUNTS if spec.get(field) != before.get(field)]
    if spec.get("eachChild") != before.get("eachChild"):
        amounts.append((spec.get("eachChild") or {}).get("hard"))
    for each in spec.get("raises") or ():
        if each not in (before.get("raises") or ()):
            amounts.append(each["add"])
            if old and (parse_time(each["until"]) or 0) <= unix_time:
                yield f"the new raise until {each['until']} has ended already, so it adds nothing"
    for key, value in (item for each in amounts for item in (each or {}).items()):
        if keys.is_in_bytes(key) and 0 < quantity.parse(value) < _FEW_BYTES:
            yield f"{key}={value} is in bytes; did you mean a unit such as Mi or Gi?"


def already_over(quota: Quota, used: Mapping[str, int], changed: Collection[str]) -> Iterator[str]:
    """Warn of each of the `changed` keys whose limit is below its use."""
    state = "allocated" if quota.is_project else "in use"
    outcome = "it cannot grow" if quota.enforcing else "it could not grow if this were enforced"
    for limit in quota.limits:
        if limit.key in changed and used.get(limit.key, 0) > limit.hard:
            yield (
                f"{limit.written}={limit.show(limit.hard)} is below "
                f"the {limit.show(used[limit.key])} "
                f"already {state}: nothing is removed, but {outcome}"
            )
