"""Counts from scratch, from manifests alone. It shares no code with the ledger."""

from typing import NamedTuple

from quotatree.core import names

HRQS, PROJECT_QUOTAS = f"quotas:{names.HRQS}", f"quotas:{names.PROJECT_QUOTAS}"


class Cap(NamedTuple):
    """One key of one quota."""

    quota: dict
    key: str
    hard: int

    @property
    def enforcing(self):
        return not self.quota["metadata"].get("annotations")

    @property
    def home(self):
        return self.quota["metadata"].get("namespace")

    @property
    def kind(self):
        return "pods" if self.home else "resourcequotas"

    def cost(self, obj):
        spec = obj["spec"]
        if not self.home:
            return int(spec["hard"].get(self.key, 0))
        if self.quota["spec"].get("scopes") and not spec.get("activeDeadlineSeconds"):
            return 0
        return (
            1 if self.key == "pods" else int(spec["containers"][0]["resources"]["requests"]["cpu"])
        )

    def covers(self, namespace, namespaces):
        above = lineage(namespace, namespaces)
        if self.home:
            return self.home in above
        labels = (_labels(name, namespaces).get(names.DEFAULT_PROJECT_LABEL) for name in above)
        return next(filter(None, labels), None) == self.quota["metadata"]["name"]

    def total(self, objects, namespaces, in_flight=()):
        """An object costs the most that it does or may. `in_flight` has keys and objects."""
        members = {name for _, name in namespaces if self.covers(name, namespaces)}
        costs = {}
        for key, obj in [*objects.items(), *in_flight]:
            if key[0] in members:
                costs[key] = max(self.cost(obj), costs.get(key, 0))
        return sum(costs.values())

    def __str__(self):
        return f"{self.home or 'project'}/{self.quota['metadata']['name']} {self.key}={self.hard}"


def caps(quotas, now):
    return [Cap(q, key, int(hard)) for q in quotas for key, hard in q["spec"]["hard"].items()]


def lineage(name, namespaces):
    found = [name]
    while (parent := _labels(found[-1], namespaces).get(names.PARENT)) and parent not in found:
        found.append(parent)
    return found


def _labels(name, namespaces):
    namespace = namespaces.get(("", name))
    return namespace["metadata"]["labels"] if namespace else {}
