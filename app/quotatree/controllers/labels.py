"""Keeps the labels on namespaces by which the webhook configuration selects them."""

from collections.abc import Iterable

from quotatree.cluster import resources
from quotatree.cluster.caches import Caches
from quotatree.cluster.client import Client
from quotatree.cluster.lease import Lease
from quotatree.controllers.reconciler import Reconciler
from quotatree.core import names
from quotatree.core.verdicts import moves


class Labels(Reconciler[str]):
    def __init__(self, client: Client, caches: Caches, lease: Lease) -> None:
        super().__init__(caches, lease, caches.namespaces.changed)
        self._client = client

    def everything(self) -> Iterable[str]:
        return self.caches.namespaces.marks

    async def reconcile(self, item: str) -> bool:
        ledger, namespaces = self.caches.ledger, self.caches.namespaces
        marks = namespaces.marks.get(item)
        if marks is None or item in namespaces.excluded:
            return False
        # A child that holds an HRQ is labelled too, so that it stays governed if it becomes a root.
        governed = bool(ledger.hrqs_in([item])) or (
            ledger.tree.placed[item].parent is not None and not marks.selected_anyway
        )
        has_children = any(moves.live_children(ledger.tree, item))
        if (governed, has_children) == (marks.governed, marks.has_children):
            return False
        wanted = {names.GOVERNED: governed, names.HAS_CHILDREN: has_children}
        labels = {label: "true" if on else None for label, on in wanted.items()}
        await self._client.patch(
            resources.NAMESPACES.path(name=item), {"metadata": {"labels": labels}}
        )
        return True
