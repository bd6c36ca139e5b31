"""Pages grow as far as their objects' size allows."""

import pytest

from quotatree.cluster import listing, resources, shapes
from quotatree.cluster.client import Client
from quotatree.cluster.connection import connect
from tests.support import manifests as m


@pytest.mark.asyncio
@pytest.mark.parametrize(
    ("most", "kib", "sizes"),
    [(2, 0, [2] * 10), (8, 0, [2, 4, 8, 6]), (8, 30, [2, 3, 3, 3, 3, 3, 3]), (8, 200, [1] * 20)],
)
async def test_every_object_comes_once(plane, admin, monkeypatch, most, kib, sizes):
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    monkeypatch.setattr(listing, "_AIMED_BYTES", 100 * 2**10)
    monkeypatch.setattr(listing, "_PAGE_BYTES", 300 * 2**10)
    namespace = admin.namespace()
    made = [
        admin.make(m.config_map() | {"data": {"a": "x" * kib * 2**10}}, namespace)
        for _ in range(20)
    ]
    path = resources.Resource("v1", "configmaps").path(namespace)
    async with Client(await connect(plane.kubeconfig)) as client:
        pages = [
            page.items async for page in listing.pages(client, path, shapes.MANIFEST, {}, most)
        ]
    assert list(map(len, pages)) == sizes
    found = [shapes.COUNTED.decode(raw)["metadata"]["name"] for page in pages for raw in page]
    assert found == sorted(each["metadata"]["name"] for each in made)
