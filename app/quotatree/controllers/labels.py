"""Keeps the labels on namespaces by which the webhook configuration selects them."""

from collections.abc import Iterable

from quotatree.cluster import resources
from quotatree.cluster.client import Client
from quotatree.cluster.shell import Shell
from quotatree.controllers.reconciler import Reconciler
from quotatree.core import names
from quotatree.core.verdicts import moves
from quotatree.engine.runtime.effects import Changed


class Labels(Reconciler[str, Changed]):
    def __init__(self, client: Client, shell: Shell) -> None:
        super().__init__(shell, Changed)
        self._client = client

    def changed_by(self, news: Changed) -> Iterable[str]:
        return news.labels

    def everything(self) -> Iterable[str]:
        return self.view.marks

    def namespace_of(self, item: str) -> str:
        return item

    async def reconcile(self, item: str) -> bool:
        marks = self.view.marks.get(item)
        if marks is None or item in self.view.excluded:
            return False
        governed = self.coverage.needs_label(item)
        has_children = any(moves.live_children(self.ledger.tree, item))
        if (governed, has_children) == (marks.governed, marks.has_children):
            return False
        wanted = {names.GOVERNED: governed, names.HAS_CHILDREN: has_children}
        labels = {label: "true" if on else None for label, on in wanted.items()}
        metadata: dict[str, object] = {"labels": labels}
        if marks.governed and not governed:
            # Our own edits are not reviewed, so this must not act on labels that have changed.
            metadata["resourceVersion"] = str(self.view.namespace_version(item))
        await self._client.patch(resources.NAMESPACES.path(name=item), {"metadata": metadata})
        return True
