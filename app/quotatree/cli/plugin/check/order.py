"""Objects that come too early: the raise or move that makes room for them is further down."""

from collections.abc import Iterator, Mapping

from quotatree.cli.plugin.check.demands import Demand
from quotatree.cli.plugin.check.organisation import Organisation
from quotatree.cli.plugin.check.targets import Target
from quotatree.core.costs.charge import Amounts, add
from quotatree.core.quotas.quota import QuotaId


def too_early(organisation: Organisation, asked: Mapping[Target, list[Demand]]) -> Iterator[str]:
    """`asked` is in the order in which the user's tool applies the manifests."""
    places = {target: place for place, target in enumerate(asked)}
    totals: dict[QuotaId, Amounts] = {}
    for target, demands in asked.items():
        over = organisation.stored_over.get(target.manifest.namespace, [])
        for stored in over:
            quota, direct = stored.quota, Amounts()
            changes = organisation.changes_to(quota, target.manifest.namespace)
            later = [each for each in changes if places[each] > places[target]]
            if not (later and quota.enforcing):
                continue
            total, pods = totals.setdefault(quota.id, dict(stored.used)), Amounts()
            for demand in demands:
                add(direct if demand.direct else pods, quota.sum([demand.charge]), demand.times)
            add(total, direct)
            withheld = organisation.stored_withheld[target.manifest.namespace]
            for limit in quota.limits:
                taken = total.get(limit.key, 0) + withheld(stored, limit.key)
                if direct.get(limit.key, 0) > 0 and taken > limit.hard:
                    yield (
                        f"{target.manifest} comes before {later[0].manifest}, so {quota.label} "
                        f"will refuse it at {limit.written}={limit.brief(limit.hard)}; "
                        "apply that change first"
                    )
            add(total, {key: amount for key, amount in pods.items() if amount > 0})
