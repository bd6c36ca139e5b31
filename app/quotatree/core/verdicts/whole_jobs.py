"""Whole Jobs: under `wholeJobs`, a Job gets a pod only if all that it runs at once will fit."""

from msgspec.structs import replace

from quotatree.core.costs.charge import Charge, add, charge
from quotatree.core.ledger.vacancies import Vacancy
from quotatree.core.ledger.view import LedgerView
from quotatree.core.verdicts.native import NativeQuota, native_refusal
from quotatree.core.verdicts.verdict import Verdict, Write, judge


def apply(ledger: LedgerView, namespace: str, pod: Charge) -> bool:
    return any(quota.starts_jobs_whole(pod.traits) for quota in ledger.quotas_over(namespace))


def judge_together(ledger: LedgerView, write: Write, pods: int, vacancy: Vacancy) -> Verdict:
    """Judge a Job's pod as if it came with the others that the Job lacks."""
    verdict = judge(ledger, _times(write, pods), vacancy)
    verdict.pods = pods
    for index, breach in enumerate(verdict.breaches):
        if breach.growths:
            hint = "; ".join(filter(None, (whole_need(pods), breach.hint)))
            verdict.breaches[index] = breach._replace(hint=hint)
    return verdict


def own_quota_refusal(
    ledger: LedgerView, native: NativeQuota, write: Write, verdict: Verdict
) -> str | None:
    """Foresee a ResourceQuota's refusal, also if it has too little room for a whole Job."""
    if (refusal := native_refusal(native, write)) and verdict.pods == 1:
        return refusal
    account, quota = ledger.account(write.ref.namespace), native.enforced
    jobs = [each for each in account.vacancies.values() if each.is_for_a_job]
    if verdict.pods == 1 and (not jobs or verdict.vacancy.pods):
        return None
    taken = account.used(quota)
    for vacancy in jobs:
        add(taken, vacancy.amounts(quota))
    refusal = native_refusal(native, _times(write, verdict.pods), taken)
    why = whole_need(verdict.pods) if verdict.pods > 1 else "room is kept for a Job's next pods"
    return refusal and f"{refusal}; {why}"


def _times(write: Write, pods: int) -> Write:
    if pods == 1:
        return write
    amounts = {key: amount * pods for key, amount in write.new.amounts.items()}
    return replace(write, new=charge(amounts, write.new.traits))


def whole_need(pods: int) -> str:
    return f"that is for {pods} pods, since a Job starts only when all its pods fit"
