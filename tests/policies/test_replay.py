from gate.core.policy import Policy
from nace_review.policies.replay import replay
from tests.support.ledger import agent_with, recorded


def changes(found):
    return {(change.before, change.after): change.count for change in found.changes}


def test_thresholds_are_tried_on_stored_verdicts(shop):
    rejected = recorded(shop, status="rejected", risk=0.45)
    for status, risk in (("approved", 0.5), ("rejected", 0.7), ("blocked", 0.8), ("allowed", 0.1)):
        recorded(shop, status=status, risk=risk)
    found = replay(shop, Policy(thresholds={"ask_risk": 0.6, "block_risk": 0.9}))
    assert changes(found) == {("ask", "allow"): 2, ("block", "ask"): 1}
    assert (found.calls, found.now_allowed_shown, found.without_verdict) == (5, [rejected], 0)


def test_a_condition_that_fails_holds_a_call_but_never_allows_one(shop):
    for args in ({"amount": 900}, {"amount": 5}, {}):
        recorded(shop, args=args, status="blocked", risk=0.9)
    for action, count in (("ask", 2), ("allow", 1)):
        policy = Policy(rules=[{"tool": "p*", "action": action, "when": "args.amount > 500"}])
        assert changes(replay(shop, policy)) == {("block", action): count}


def test_a_refusal_is_replayed_however_old(shop):
    old = recorded(shop, status="rejected", risk=0.5, ago=9000)
    for ago in range(5):
        recorded(shop, risk=0.1, ago=ago)
    found = replay(shop, Policy(rules=[{"tool": "pay", "action": "allow"}]), latest=2)
    assert (found.cut, found.calls, found.now_allowed_shown) == (True, 3, [old])


def test_a_call_that_a_rule_kept_from_the_judge_is_counted_and_not_guessed(db):
    agent = agent_with(rules=[{"tool": "pay", "action": "ask"}])
    recorded(agent, status="rejected", basis="rule", planted=None)
    recorded(agent, "look_up", risk=0.1)
    found = replay(agent, Policy())
    assert (found.without_verdict, found.unknown, found.unknown_refused) == (1, 1, 1)
    assert found.changed == found.now_allowed == 0


def test_the_keyless_gate_is_replayed_too(shop):
    recorded(shop, "look_up", status="approved")
    recorded(shop, "look_up", status="rejected", planted=True, basis="destination")
    recorded(shop, "look_up", status="approved", planted=None, basis="rule")
    found = replay(shop, Policy(read_only=["look_up"]))
    assert (changes(found), found.unknown, found.now_allowed) == ({("ask", "allow"): 1}, 1, 0)


def test_failures_follow_the_policy_and_the_ledgers_own_rulings_do_not(shop):
    recorded(shop, status="blocked", basis="judge_failed")
    recorded(shop, status="blocked", basis="repeat")
    recorded(shop, status="rejected", basis="unknown_outcome")
    recorded(shop, risk=0.1)
    found = replay(shop, Policy(on_judge_error="ask", questions=[{"id": "leak", "text": "Leak?"}]))
    assert (found.calls, changes(found), found.unasked) == (2, {("block", "ask"): 1}, 1)


def test_calls_that_fewer_people_could_approve_are_a_loss(db):
    ask = {"tool": "pay", "action": "ask"}
    large = ask | {"when": "args.amount > 1000", "approvers": 2}
    agent = agent_with(rules=[ask, large])
    for amount in (5, 2000, 9000):
        recorded(agent, args={"amount": amount}, status="approved", basis="rule")
    looser = replay(agent, Policy(rules=[ask, large | {"when": "args.amount > 5000"}]))
    assert looser.losses() == ["1 call could be approved by fewer people, or by other people."]
    stricter = replay(agent, Policy(rules=[ask, large | {"reviewers": ["finance"]}]))
    assert (stricter.more_approvers, stricter.harmless) == (2, True)
