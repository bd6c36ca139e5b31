"""ResourceClaims that the scheduler generated for a pod, whose devices the pod already pays for."""

from typing import NamedTuple

from msgspec.structs import replace

from quotatree.core.costs import keys, pods
from quotatree.core.costs.charge import Charge
from quotatree.core.costs.devices import Generated, discounted_claim, less_pod
from quotatree.core.ledger.holds import Ref
from quotatree.core.ledger.totals import Ledger
from quotatree.core.verdicts.verdict import Write
from quotatree.engine.runtime.objects import Key, Priced, Stored
from quotatree.engine.runtime.tasks import Tasks
from quotatree.engine.watching.stores import Charges


class _Discountable(NamedTuple):
    generated: Generated
    uid: str
    version: int
    in_full: Charge


class Discounts:
    """Keeps one claim of each pod priced at what is left beside that pod, as either changes."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._claims: dict[Key, dict[str, _Discountable]] = {}  # By pod, then by their own names.
        self._pod_of: dict[Key, Key] = {}
        self._named: dict[Key, str] = {}  # The claim that a pod's status names.

    def set_pod(self, pod: Key, named_claim: str | None) -> None:
        if named_claim is not None:
            self._named[pod] = named_claim
        elif self._named:
            self._named.pop(pod, None)
        self.price_again(pod)

    def set_claim(self, key: Key, claim: _Discountable | None) -> None:
        namespace, name = key
        if old := self._pod_of.pop(key, None):
            del self._claims[old][name]
            if not self._claims[old]:
                del self._claims[old]
            self.price_again(old)
        if claim:
            pod = self._pod_of[key] = namespace, claim.generated.pod_name
            self._claims.setdefault(pod, {})[name] = claim
            self.price_again(pod)

    def price_again(self, pod: Key) -> None:
        claims = self._claims.get(pod)
        if not claims:
            return
        ledger, namespace = self._ledger, pod[0]
        entry = ledger.account(namespace).entry(keys.PODS, pod[1])
        own = [c.generated for c in claims.values() if entry and entry.is_of(c.generated.pod_uid)]
        chosen = own and discounted_claim(own[0].pod_uid, self._named.get(pod), own)
        for name, claim in claims.items():
            cost = less_pod(claim.in_full, entry.charge) if entry and name == chosen else None
            ref = Ref(keys.DEVICE_CLAIMS, namespace, name)
            ledger.observe(ref, claim.uid, claim.version, cost or claim.in_full)

    def apply_to(self, write: Write, generated: Generated) -> Write:
        """Give a new claim the discount, unless a stored or held claim may have it already."""
        ledger, namespace = self._ledger, write.ref.namespace
        pod, ref = (namespace, generated.pod_name), Ref(keys.PODS, namespace, generated.pod_name)
        entry = ledger.account(namespace).entry(keys.PODS, generated.pod_name)
        held = [hold.value for hold in ledger.holds_on(ref) if hold.uid == generated.pod_uid]
        costs = [entry.charge] if entry and entry.is_of(generated.pod_uid) else held
        rivals = (claim.generated for claim in self._claims.get(pod, {}).values())
        taken = any(rival.pod_uid == generated.pod_uid for rival in rivals) or any(
            hold.owner == write.owner and name != write.ref.name
            for (_, name), holds in ledger.account(namespace).holds.items()
            for hold in holds
        )
        if not costs or taken or self._named.get(pod) not in (None, write.ref.name):
            return write
        return replace(write, new=less_pod(write.new, costs[0]))


class Pods(Charges):
    def __init__(self, tasks: Tasks, ledger: Ledger, discounts: Discounts) -> None:
        super().__init__(ledger, keys.PODS)
        self._tasks, self._discounts = tasks, discounts

    def put(self, stored: Stored[Priced]) -> None:
        assert stored.value
        cost, ends_at = stored.value.charge, stored.value.ends_at
        if ends_at is not None and ends_at < self._tasks.unix_time:
            cost, ends_at = pods.ended(cost), None
        ref, priced = Ref(keys.PODS, stored.namespace, stored.name), stored.value
        self._ledger.observe(
            ref, stored.uid, stored.version, cost, ends_at, priced.owner, succeeded=priced.succeeded
        )
        self._discounts.set_pod((stored.namespace, stored.name), stored.value.named_claim)

    def drop(self, key: Key, uid: str) -> None:
        super().drop(key, uid)
        self._discounts.set_pod(key, None)


class DeviceClaims(Charges):
    def __init__(self, ledger: Ledger, discounts: Discounts) -> None:
        super().__init__(ledger, keys.DEVICE_CLAIMS)
        self._discounts = discounts

    def put(self, stored: Stored[Priced]) -> None:
        super().put(stored)
        assert stored.value
        generated, cost = stored.value.generated, stored.value.charge
        claim = generated and _Discountable(generated, stored.uid, stored.version, cost)
        self._discounts.set_claim((stored.namespace, stored.name), claim)

    def drop(self, key: Key, uid: str) -> None:
        super().drop(key, uid)
        self._discounts.set_claim(key, None)
