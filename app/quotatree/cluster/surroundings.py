"""Reads the objects on which the cost and the number of a workload's pods depend."""

from collections.abc import Collection, Sequence
from contextlib import aclosing

from quotatree.cluster import listing, resources
from quotatree.cluster.client import Client
from quotatree.cluster.pacing import paced
from quotatree.cluster.resources import Resource
from quotatree.cluster.shapes import MANIFEST, NODE
from quotatree.core import Json
from quotatree.core.forecasts import defaults, nodes

CLAIM_TEMPLATES = "resourceclaimtemplates.resource.k8s.io"


async def default_storage_class(client: Client) -> str | None:
    return defaults.default_class(await every(client, resources.STORAGE_CLASSES))


async def default_priority_class(client: Client) -> str | None:
    return defaults.default_priority(await every(client, resources.PRIORITY_CLASSES))


async def runtime_classes(client: Client, names: Collection[str]) -> dict[str, Json]:
    found = await every(client, resources.RUNTIME_CLASSES) if names else []
    return {
        each["metadata"]["name"]: {field: each.get(field) for field in ("overhead", "scheduling")}
        for each in found
        if each["metadata"]["name"] in names
    }


async def every(client: Client, resource: Resource, namespace: str = "") -> list[Json]:
    return await listing.list_all(client, resource.path(namespace), MANIFEST)


async def count_nodes(client: Client, specs: Sequence[Json]) -> list[int]:
    """Return on how many nodes a DaemonSet with each of these pods would run."""
    counts = [0] * len(specs)
    if specs:
        async with aclosing(listing.each(client, resources.NODES.path(), NODE)) as found:
            async for node in found:
                async for index, spec in paced(enumerate(specs)):
                    counts[index] += nodes.runs_on(spec, node)
    return counts
