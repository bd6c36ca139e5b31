"""Warnings about a quota that is valid but will not do what its author hopes."""

from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches

from quotatree.core.costs import keys
from quotatree.core.costs.scopes import KIND_OF_SCOPE
from quotatree.core.quotas.quota import Quota
from quotatree.core.quotas.validation import spelled_out


def idle_keys(quota: Quota, countable: Collection[str]) -> Iterator[str]:
    """Explain each key that counts nothing. `countable` holds the cluster's namespaced kinds."""
    scoped_kinds = {KIND_OF_SCOPE.get(requirement.name) for requirement in quota.scope}
    for limit in quota.limits:
        key = spelled_out(quota.id.kind, limit.written)
        kind = keys.kind_counted_by(key)
        if kind is None:
            yield f"{key} never counts anything{_better_key(key)}"
        elif kind not in countable:
            hint = _better_kind(kind, countable) if key.startswith("count/") else ""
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
    return f"; did you mean {better}?" if keys.kind_counted_by(better) else ""


def _better_kind(kind: str, countable: Collection[str]) -> str:
    resource = keys.SHORT_NAMES.get(kind, kind).lower().partition(".")[0]
    spellings = (resource, f"{resource}s", f"{resource}es")
    known = sorted(set(countable) - keys.NEVER_COUNTED)
    close = [other for other in known if other.partition(".")[0] in spellings]
    close = close or get_close_matches(kind.lower(), known, n=1, cutoff=0.85)
    return f"; did you mean count/{close[0]}?" if close else ""


def looser_limits(quota: Quota, above: Iterable[Quota]) -> Iterator[str]:
    """Name each limit that cannot be reached, because a quota further up is tighter."""
    binding = [other for other in above if other.enforcing and other.scope <= quota.scope]
    for limit in quota.limits:
        tighter = [
            (theirs.hard, other.label)
            for other in binding
            for theirs in other.limits
            if theirs.key == limit.key and theirs.hard < limit.hard
        ]
        if tighter:
            hard, label = min(tighter)
            yield (
                f"{limit.written}={limit.show(limit.hard)} is looser than {label}, "
                f"whose limit of {limit.show(hard)} also applies here"
            )
