"""What several ask rules need together, checked against every small set of approvals."""

from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from gate import Policy
from gate.core.call import Call
from gate.core.quorum import Approval, Quorum
from nace_review.policies.tightening import loosenings

GROUPS = st.sampled_from([[], ["a"], ["b"], ["a", "b"], ["b", "a"]])
ESCALATIONS = st.fixed_dictionaries(
    {"after_seconds": st.sampled_from([10, 20]), "to": GROUPS.filter(bool)}
)
RULES = st.fixed_dictionaries(
    {
        "tool": st.just("pay"),
        "action": st.just("ask"),
        "approvers": st.integers(1, 3),
        "reviewers": GROUPS,
        "escalate": st.none() | ESCALATIONS,
    }
)
POLICIES = st.lists(RULES, min_size=1, max_size=3).map(lambda rules: Policy(rules=rules))
PEOPLE = [
    Approval(f"{groups} {waited}", groups=groups, waited=waited)
    for groups in ("", "a", "b", "ab")
    for waited in (0, 15, 25)
]
TEAMS = [team for size in (1, 2, 3) for team in combinations(PEOPLE, size)]
quick = settings(max_examples=60, derandomize=True, database=None, deadline=None)


def enough(policy):
    quorum = Quorum.from_json(policy.quorum(Call("pay", {})).to_json())
    return {at for at, team in enumerate(TEAMS) if quorum.met_by(team)}


@quick
@given(POLICIES)
def test_whoever_is_enough_for_a_policy_is_enough_for_each_of_its_rules(policy):
    assert all(enough(policy) <= enough(Policy(rules=[rule])) for rule in policy.rules)


@quick
@given(POLICIES, POLICIES, st.booleans())
def test_a_change_that_a_developer_may_make_lets_no_other_people_approve(old, other, keeps):
    new = Policy(rules=[*old.rules[: 3 if keeps else -1], *other.rules])
    assert not (keeps and loosenings(old, new))
    assert loosenings(old, new) or enough(new) <= enough(old)


@pytest.mark.parametrize(
    "terms",
    [
        {"approvers": 0},
        {"approvers": True},
        {"approvers": 1.5},
        {"reviewers": "finance"},
        {"escalate": {"after_seconds": 5, "to": []}},
        {"action": "allow", "approvers": 2},
        {"action": "judge", "reviewers": ["finance"]},
    ],
)
def test_terms_that_make_no_sense_are_refused(terms):
    with pytest.raises(ValidationError):
        Policy(rules=[{"tool": "pay", "action": "ask", **terms}])
