from tests.support import manifests as m
from tests.support.api import at_once, codes, eventually, ok, refusal, unique, warnings

KEY = "count/namespaces"


def test_racing_births_fill_a_tree_exactly(api):
    org = api.namespace()
    answer = api.create(m.hrq({KEY: 6}), org)
    assert warnings(answer) == []
    quota, a = api.ready(answer.json()), api.namespace(parent=org)
    births = [m.namespace(unique("born"), parent) for parent in (org, a) * 10]
    answers = at_once(api.create, births)
    assert codes(answers) == {201: 4, 403: 16}
    api.used_becomes(quota, {KEY: "6"})
    said = refusal(api.create(m.namespace("late", a)))
    assert said.endswith('namespaces "late" is forbidden: exceeded quota: limits')
    assert api.list("resourcequotas", org) == []

    moved = api.namespace()
    ok(api.move(moved, a))
    api.used_becomes(quota, {KEY: "7"})
    ok(api.move(moved, None))
    ok(api.delete(next(answer for answer in answers if answer.is_success).json()))
    eventually(lambda: api.create(m.namespace(unique("born"), a)).status_code, 201, seconds=120)
