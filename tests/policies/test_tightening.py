import random
from itertools import product

import pytest

from gate.core.call import Call
from gate.core.policy import Policy
from gate.core.verdict import Verdict
from nace_review.policies.tightening import loosenings

STRICTNESS = {"allow": 0, "ask": 1, "block": 2}
CALLS = [Call(name, {"n": n}) for name in ("pay", "put") for n in (1, 9, "odd")]
VERDICTS = [
    Verdict(risk=risk, p_destructive=harm, p_matches_request=asked)
    for risk, harm, asked in product((0.1, 0.35, 0.6, 0.9), (0.1, 0.45, 0.9), (0.1, 0.55, 0.9))
]

BUDGET = {"tool": "pay", "limit": 5, "per": "day"}


def rule(action, tool="pay", when=""):
    return {"tool": tool, "action": action, "when": when}


def rulings(policy):
    for call in CALLS:
        judged = [policy.by_verdict(verdict, True) for verdict in VERDICTS]
        ruled = policy.by_rules(call)
        for other in (*judged, policy.by_failure(""), policy.without_judge(call, False, None)):
            yield STRICTNESS[(ruled or other).action]


def test_a_change_that_passes_never_weakens_any_ruling():
    pick = random.Random(2).choice

    def fields():
        choices = (["allow", "ask", "judge", "block"], ["pay", "p*", "*"], ["", "", "args.n > 5"])
        return {
            "rules": [rule(*map(pick, choices)) for _ in range(pick([0, 1, 2]))],
            "thresholds": {pick(["ask_risk", "block_risk", "destructive", "asked_for"]): 0.5},
            "read_only": pick([[], ["pay"]]),
            "on_judge_error": pick(["ask", "block"]),
        }

    passed = 0
    for _ in range(1500):
        before, name = fields(), pick(["rules", "rules", *fields()])
        old, new = Policy(**before), Policy(**before | {name: fields()[name]})
        if old != new and not loosenings(old, new):
            passed += 1
            assert all(map(int.__ge__, rulings(new), rulings(old))), (old, new)
    assert passed > 200


@pytest.mark.parametrize(
    ("old", "new", "is_free"),
    [
        ({}, {"rules": [rule("block")]}, True),
        ({"rules": [rule("allow")]}, {"rules": [rule("ask")]}, True),
        ({"rules": [rule("ask")]}, {"rules": [rule("block")]}, True),
        ({}, {"thresholds": {"ask_risk": 0.1, "asked_for": 0.9}}, True),
        ({}, {"rules": [rule("ask")]}, False),
        ({}, {"budgets": [BUDGET], "standing": "run"}, True),
        ({"budgets": [BUDGET]}, {"budgets": [BUDGET | {"limit": 4, "per": "week"}]}, True),
        ({"budgets": [BUDGET]}, {"budgets": [BUDGET | {"limit": 6}]}, False),
        ({"budgets": [BUDGET]}, {"budgets": [BUDGET | {"per": "hour"}]}, False),
        ({"budgets": [BUDGET]}, {"budgets": [BUDGET | {"by": "args.to"}]}, False),
        ({"budgets": [BUDGET | {"action": "block"}]}, {"budgets": [BUDGET]}, False),
        ({}, {"standing": "hour"}, False),
        ({}, {"secret": ["pay.to"]}, False),
        ({}, {"local": {"allow_at": 0.9}}, False),
        ({"questions": [{"id": "q", "text": "Is it?"}]}, {}, False),
    ],
)
def test_what_counts_as_tightening(old, new, is_free):
    assert (not loosenings(Policy(**old), Policy(**new))) is is_free
