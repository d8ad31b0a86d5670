"""A reviewer may overrule the judge's block, for that exact call and once."""

from functools import partial

import pytest
from django.utils import timezone
from langchain_core.messages import AIMessage

from gate.core.call import Call
from gate.testing import tool_call
from nace_review.errors import Conflict, Forbidden, Invalid
from nace_review.judging.labels import records_of
from nace_review.ledger.models import Decision, Grant
from nace_review.ledger.overrules import overrule, take_grant, try_again
from tests.support.world import DEV, OMAR, RITA, Running, agent_graph
from tests.worker.test_promises import at_once

pytestmark = pytest.mark.parametrize("pay", ["async"], indirect=True)
DONE = AIMessage("Done.")


def pays(*amounts):
    return [*(tool_call("pay", amount=amount) for amount in amounts), DONE]


@pytest.fixture
def blocked(world, drex, pay):
    def blocked(*amounts, **policy):
        drex.judge(0.9, 0.1, 0.9)
        run = world.start(agent_graph(pays(*amounts or [5]), [pay]), **policy)
        run.ends()
        return run

    return blocked


def overruled(call, by=RITA, reason="The customer asked by phone."):
    return overrule(call.id, Decision(message=reason, note="Between us."), acting_user=by)


def test_the_thread_is_told_to_try_again_and_that_call_runs_once(world, drex, blocked, paid):
    first = blocked(6, 5, 5)
    overruled(first.calls[1])
    second = Running(world, try_again(first.calls[1].id, acting_user=RITA))
    told = str(second.messages)
    assert [(call.status, call.basis) for call in second.calls] == [
        ("blocked", "risk"),
        ("allowed", "overruled"),
        ("blocked", "risk"),
    ]
    assert (paid, second.row.started_by) == ([5], "dev")
    assert "by phone" not in told + str(drex.requests) and "Between us" not in told
    assert second.calls[0].brief.latest_request == "Please pay."  # the notice authorises nothing
    with pytest.raises(Conflict, match="no grant"):
        try_again(first.calls[1].id, acting_user=RITA)


def test_a_run_that_is_still_going_may_repeat_the_call(world, drex, pay, paid):
    drex.judge(0.9, 0.1, 0.9)
    rules = [{"tool": "pay", "action": "ask", "when": "args.amount == 1"}]
    run = world.start(agent_graph(pays(5, 1, 5, 5), [pay]), rules=rules)
    card = run.card()
    overruled(run.calls[0])
    with pytest.raises(Conflict, match="thread is waiting"):
        try_again(run.calls[0].id, acting_user=RITA)
    run.reject(card)
    run.ends()
    assert ([call.basis for call in run.calls], paid) == (
        ["risk", "rule", "overruled", "repeat"],
        [5],
    )


@pytest.mark.parametrize("why", ["another thread", "too late", "a new rule"])
def test_a_grant_does_not_pass(world, blocked, paid, why):
    first = blocked()
    overruled(first.calls[0])
    if why == "too late":
        Grant.objects.update(until=timezone.now())
    if why == "a new rule":
        first.set_policy(rules=[{"tool": "pay", "action": "block"}])
    second = world.send(first.agent, "Again.", None if why == "another thread" else first.thread_id)
    second.ends()
    assert (second.calls[0].status, paid) == ("blocked", [])


def test_a_rule_is_never_overruled(blocked):
    by_rule = blocked(rules=[{"tool": "pay", "action": "block"}])
    with pytest.raises(Conflict, match="Only a block by the judge"):
        overruled(by_rule.calls[0])
    by_judge = blocked()
    by_judge.set_policy(rules=[{"tool": "pay", "action": "ask", "approvers": 2}])
    with pytest.raises(Conflict, match="A rule now settles"):
        overruled(by_judge.calls[0])


def test_it_takes_a_reviewer_and_a_reason_and_counts_as_a_label(blocked):
    run = blocked()
    with pytest.raises(Forbidden):
        overruled(run.calls[0], DEV)
    with pytest.raises(Invalid, match="Say why"):
        overruled(run.calls[0], reason=" ")
    overruled(run.calls[0])
    with pytest.raises(Conflict, match="rita has already overruled"):
        overruled(run.calls[0], OMAR)
    assert [record.requested for record in records_of(run.agent)] == [True]


def test_of_racing_overrules_one_wins_and_of_racing_calls_one_gets_the_grant(blocked):
    run = blocked()
    (call,) = run.calls

    def attempt(reviewer):
        try:
            return overruled(call, reviewer).reviewer
        except Conflict as conflict:
            return str(conflict)

    winner, loser = sorted(at_once(partial(attempt, RITA), partial(attempt, OMAR)), key=len)
    assert loser == f"{winner} has already overruled this block."
    again = [Call("pay", {"amount": 5}, key=str(number)) for number in range(4)]
    taken = at_once(*(partial(take_grant, run.row, each) for each in again))
    assert sum(map(bool, taken)) == 1
