"""What a change of parent or project would do."""

from collections.abc import Iterator

from quotatree.core.costs.charge import Amounts, add
from quotatree.core.ledger.account import Budget
from quotatree.core.ledger.placement import Placement
from quotatree.core.ledger.totals import Ledger
from quotatree.core.ledger.tree import Tree
from quotatree.core.verdicts.verdict import Growth, Verdict

_NAMED_CHILDREN = 10


def quotas_lost(ledger: Ledger, name: str, old: Placement, new: Placement) -> list[Budget]:
    """Return the budgets that may apply before a move and are not certain to apply after it.

    Descendants lose no others: they keep what lies below `name`, and share what lies above.
    """
    tree = ledger.tree
    above = tree.possible_lineage(old.parent) if old.parent else {}
    before = ledger.hrqs_in(above) + ledger.project_quotas(tree.possible_projects([old]))
    kept, project = [name], new.project
    for ancestor in tree.lineage(new.parent) if new.parent else ():
        if ancestor == name:
            break
        kept.append(ancestor)
        options = {(option.parent, option.project) for option in tree.options(ancestor)}
        if len(options) != 1:
            break  # It is missing or on the move itself, so nothing above it is certain.
        project = project or options.pop()[1]
    after = ledger.hrqs_in(kept) + ledger.project_quotas([project])
    if old.parent == new.parent:
        after += ledger.hrqs_in(above)
    return [budget for budget in before if budget not in after]


def joiners(ledger: Ledger, name: str, new: Placement) -> dict[Budget, list[str]]:
    """Return each ProjectQuota that a move leads into, with the namespaces that are new to it."""
    budgets = ledger.project_quotas(ledger.tree.possible_projects([new]))
    followers = ledger.tree.subtree(name, same_project=True) if budgets else []
    return {
        b: [follower for follower in followers if b not in ledger.budgets_over(follower)]
        for b in budgets
    }


def judge_join(ledger: Ledger, name: str, new: Placement) -> Verdict:
    """Check that the ResourceQuotas which a move brings into a project fit there."""
    verdict = Verdict()
    for budget, namespaces in joiners(ledger, name, new).items():
        brought: Amounts = {}
        for namespace in namespaces:
            add(brought, ledger.account(namespace).committed(budget.quota))
        growths = [
            Growth(
                limit, brought[limit.key], budget.total(limit.key), budget.held.get(limit.key, 0)
            )
            for limit in budget.quota.limits
            if brought.get(limit.key)
        ]
        verdict.weigh(ledger, budget, growths)
    return verdict


def bad_parent(tree: Tree, name: str, parent: str) -> str | None:
    """Say why a namespace cannot take this parent, counting the changes in flight."""
    if cycle := tree.cycle_through(name, parent):
        return f'parent "{parent}" would make a cycle: {" -> ".join(cycle)}'
    if any(option.terminating for option in tree.options(parent)):
        return f'parent "{parent}" is being deleted'
    return None


def live_children(tree: Tree, name: str) -> Iterator[str]:
    return (
        child
        for child in tree.children(name)
        if child != name
        and any(option.parent == name and not option.terminating for option in tree.options(child))
    )


def bad_deletion(tree: Tree, name: str) -> str | None:
    """Say why a namespace cannot be deleted: its children would drop out of their budgets."""
    children = sorted(live_children(tree, name))
    if not children:
        return None
    named = ", ".join(children[:_NAMED_CHILDREN])
    if len(children) > _NAMED_CHILDREN:
        named += f" and {len(children) - _NAMED_CHILDREN} more"
    return f'namespace "{name}" still has children: {named}; delete or move them first'


def stranded(ledger: Ledger, name: str) -> dict[Budget, str]:
    """Return each HRQ that deleting a namespace would free too early, with a descendant to blame.

    A finalizer can keep a terminating child and its objects for ever, and without its parent it
    would be in no tree.
    """
    above = ledger.hrqs_in(ledger.tree.lineage(name)[1:])
    return {
        budget: descendant
        for descendant in (ledger.tree.subtree(name)[1:] if above else ())
        for budget in above
        if budget.quota.keys & ledger.account(descendant).used(budget.quota).keys()
    }
