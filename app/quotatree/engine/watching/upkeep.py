"""Work on the ledger that no event calls for."""

import math
from collections.abc import Callable

from quotatree.core.costs.charge import Amounts, add
from quotatree.core.ledger.budget import BrokenTotalError, Budget, Kept
from quotatree.core.ledger.guarantees import kept_under, on_a_cycle, promises_of
from quotatree.core.ledger.totals import Ledger
from quotatree.core.quotas.quota import Quota
from quotatree.engine.runtime.tasks import Steps, Tasks
from quotatree.engine.watching.state import State

_CLOCK_SECONDS = 0.5  # The wall clock can jump, so it is looked at and not slept on.
_RECOUNT_SECONDS = 1.0  # An error that keeps coming back does not keep the process recounting.
_AUDIT_SECONDS = 300.0  # An audit of the largest cluster takes a third of a second of CPU time.
_SLICE = 100  # Namespaces audited in one step.


def follow_the_clock(tasks: Tasks, state: State) -> Steps[None]:
    """Free the pods whose grace period is over. Each tick also lets the engine end raises."""
    while True:
        yield from tasks.sleep(_CLOCK_SECONDS)
        if state.ledger.ending:
            try:
                for pod in state.ledger.end_pods(tasks.unix_time):
                    state.discounts.price_again((pod.namespace, pod.name))
            except Exception as error:
                state.report_error(error)
            tasks.note_change()


def link_new_quotas(tasks: Tasks, state: State) -> Steps[None]:
    """Those that a replica finds at its start are linked together, once their kinds are listed."""
    while not all(cache.loaded or cache.failure for cache in state.caches.values()):
        yield from tasks.sleep(math.inf, state.shifted)
    state.ledger.make_links()
    state.shift()
    while True:
        while not state.ledger.is_linking:
            yield from tasks.sleep(math.inf, state.shifted)
        try:
            state.ledger.link_more()
        except Exception as error:
            state.ledger.linking.clear()  # The recount links them whole.
            state.report_error(error)
        tasks.note_change()
        yield from tasks.sleep(0)


def recount_after_errors(tasks: Tasks, state: State) -> Steps[None]:
    while True:
        while not state.suspect:
            yield from tasks.sleep(math.inf, state.shifted)
        state.ledger.recount()
        state.suspect = False
        state.shift()
        yield from tasks.sleep(_RECOUNT_SECONDS)


def audit(tasks: Tasks, state: State) -> Steps[None]:
    """Compare every running total with a count from scratch, now and then."""
    ledger = state.ledger
    while True:
        yield from tasks.sleep(_AUDIT_SECONDS)
        right = True
        for count, account in enumerate(list(ledger.accounts.values()), 1):
            if not (right := account.recount()):
                break
            if count % _SLICE == 0:
                yield from tasks.sleep(0)
        for budget in _every_budget(ledger):
            right = right and (yield from _is_right(tasks, state, budget))
        if not (right and (ledger.is_linking or keeps_what_it_should(ledger))):
            state.report_error(BrokenTotalError("a running total differs from a fresh count"))


def _every_budget(ledger: Ledger) -> list[Budget]:
    return [*ledger.budgets.values(), *ledger.child_caps.by_id.values()]


def keeps_what_it_should(ledger: Ledger) -> bool:
    tree = ledger.tree
    guaranteeing = [
        budget
        for budget in ledger.budgets.values()
        if budget.quota.guarantees and not on_a_cycle(tree, tree.lineage(budget.quota.id.namespace))
    ]
    uses: list[Callable[[Budget], list[Amounts]]] = [
        lambda b: [b.used, b.vacant, ledger.out_of_reach(b.quota)],
        lambda b: [b.used, b.held, b.unfilled, ledger.out_of_reach(b.quota)],
        lambda _: [],
    ]
    counts = [
        kept_under((c for b in guaranteeing for c in promises_of(b.quota, *use(b))), tree.lineage)
        for use in uses
    ]

    def counted(quota: Quota, key: str) -> Kept:
        return Kept(*(each.get((quota.id.namespace, (quota.selection, key)), 0) for each in counts))

    return all(
        budget.kept_of(key) == counted(budget.quota, key)
        for budget in _every_budget(ledger)
        if budget in ledger.budgets_in([budget.quota.id.namespace]) or budget.quota.is_project
        for key in (budget.quota.keys if guaranteeing or budget.kept else ())
    )


def _is_right(tasks: Tasks, state: State, budget: Budget) -> Steps[bool]:
    """A budget that moves while it is being counted passes, and is counted the next time."""
    ledger, quota = state.ledger, budget.quota
    yield from tasks.sleep(0)
    postings = budget.postings
    used: Amounts = {}
    held: Amounts = {}
    vacant: Amounts = {}
    for count, name in enumerate(list(budget.members), 1):
        add(used, ledger.count(quota, [name]))
        add(held, ledger.account(name).held(quota))
        add(vacant, ledger.account(name).vacant(quota))
        if count % _SLICE == 0:
            yield from tasks.sleep(0)
    if budget.postings != postings or ledger.budget(quota.id) is not budget:
        return True
    # While a move is held, namespaces that are not members count as held too.
    return all(
        used.get(key, 0) == budget.used.get(key, 0)
        and vacant.get(key, 0) == budget.vacant.get(key, 0)
        and (bool(ledger.tree.held) or held.get(key, 0) == budget.held.get(key, 0))
        for key in quota.keys
    )
