"""A call that needs several people, or certain ones, runs by no other route."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from django.contrib.auth.models import Group, User
from django.db import connection
from langchain.agents.middleware import HumanInTheLoopMiddleware

from gate.testing import tool_call, tool_calls
from nace_review.accounts.actor import person
from nace_review.audit.models import AuditEntry
from nace_review.errors import Conflict, Forbidden, ReviewError
from nace_review.ledger import quorums
from nace_review.ledger.decisions import decide
from nace_review.ledger.models import Decision
from tests.support.world import OMAR, RITA, agent_graph, give_accounts

pytestmark = pytest.mark.parametrize("pay", ["async"], indirect=True)
ANN, BOB, CAT = (
    person(910 + n, name, False, {1: "reviewer", 2: "finance"})
    for n, name in enumerate(["ann", "bob", "cat"])
)
LEO = person(920, "leo", False, {1: "reviewer", 3: "legal"})
ASK = {"tool": "pay", "action": "ask"}
LARGE = ASK | {"when": "args.amount > 1000", "approvers": 2, "reviewers": ["finance"]}


@pytest.fixture(autouse=True)
def accounts(world):
    give_accounts(RITA, OMAR, ANN, BOB, CAT, LEO)


@pytest.fixture
def start(world, pay):
    def start(*rules, amount=9000, **options):
        graph = agent_graph([tool_call("pay", amount=amount)], [pay], **options)
        return world.start(graph, rules=rules or [LARGE])

    return start


def send(run, by, kind, revision=None, **fields):
    decision = Decision(type=kind, **fields)
    return decide(run.calls[-1].id, decision, acting_user=by, revision=revision)


def edit(run, by, amount, **fields):
    run.rests()
    return send(run, by, "edit", args={"amount": amount, "currency": "EUR"}, **fields)


def test_the_first_of_two_approvals_leaves_the_run_asleep(start, paid):
    run = start()
    first, attempts = run.approve(by=ANN), run.row.attempts
    assert (first.status, first.waits_for) == ("pending", "1 more approval from finance")
    assert (run.row.status, run.row.attempts, run.card().decided_by) == ("waiting", attempts, "")
    run.approve(by=BOB)
    run.ends()
    assert paid == [9000]
    with pytest.raises(Conflict, match="ann and bob have already approved"):
        run.approve(first, CAT)
    logged = AuditEntry.objects.filter(subject=str(first.id)).order_by("id")
    assert [(each.kind, each.actor) for each in logged][1:] == [
        ("call.approval_added", "ann"),
        ("call.approved", "bob"),
    ]


@pytest.mark.parametrize("again", [ANN, replace(ANN, name="annie"), replace(ANN, id=999)])
def test_one_person_counts_once_under_any_name(start, again):
    run = start()
    run.approve(by=ANN)
    with pytest.raises(Conflict, match=r"already approved this call\. It needs 1 more"):
        run.approve(by=again)


def leave(group):
    return lambda ann: ann.get().groups.remove(Group.objects.get(name=group))


LOSSES = {
    "switched off": lambda ann: ann.update(is_active=False),
    "deleted": lambda ann: ann.delete(),
    "left finance": leave("finance"),
    "no reviewer": leave("reviewer"),
}


@pytest.mark.parametrize("lose", LOSSES.values(), ids=LOSSES)
def test_an_approval_lapses_if_its_giver_loses_the_right_while_the_call_waits(start, paid, lose):
    run = start()
    card = run.approve(by=ANN)
    lose(User.objects.filter(id=ANN.id))
    second = run.approve(by=BOB)
    assert (second.status, second.waits_for) == ("pending", "1 more approval from finance")
    assert [each.by for each in run.approve(by=CAT).approved_by] == ["bob", "cat"]
    run.ends()
    assert paid == [9000]
    assert AuditEntry.objects.filter(subject=card.id, kind="call.approval_lapsed").count() == 1


def test_an_approval_outlasts_a_new_name_and_a_group_that_no_rule_names(start):
    run = start(ASK | {"approvers": 2})
    run.approve(by=ANN)
    User.objects.filter(id=ANN.id).update(username="annie")
    leave("finance")(User.objects.filter(id=ANN.id))
    assert run.approve(by=RITA).status == "approved"


def test_of_two_people_who_find_an_approval_lapsed_neither_undoes_the_other(start, monkeypatch):
    run, drop_lapsed = start(), quorums.drop_lapsed
    run.approve(by=ANN)
    User.objects.filter(id=ANN.id).update(is_active=False)

    def after_bob(call, quorum):
        monkeypatch.setattr(quorums, "drop_lapsed", drop_lapsed)
        run.approve(by=BOB)
        return drop_lapsed(call, quorum)

    monkeypatch.setattr(quorums, "drop_lapsed", after_bob)
    assert [each.by for each in run.approve(by=CAT).approved_by] == ["bob", "cat"]


def test_someone_outside_the_groups_can_only_reject(start, paid):
    run = start()
    run.approve(by=ANN)
    with pytest.raises(Forbidden, match="1 more approval from finance"):
        run.approve(by=RITA)
    with pytest.raises(Forbidden, match="2 approvals from finance"):
        edit(run, RITA, 5)
    run.reject()
    run.ends()
    assert paid == []


def test_every_matching_rule_is_met(start, paid):
    run = start(ASK, ASK | {"reviewers": ["legal"]}, LARGE, {"tool": "*", "action": "allow"})
    assert run.card().waits_for == "1 approval from legal and 2 approvals from finance"
    run.approve(by=ANN), run.approve(by=BOB)
    for other in (CAT, RITA):
        with pytest.raises(Forbidden, match="1 more approval from legal"):
            run.approve(by=other)
    run.approve(by=LEO)
    run.ends()
    assert paid == [9000]


def test_a_condition_that_fails_to_run_counts_as_a_match(start):
    run = start(ASK, LARGE | {"when": "args.missing > 1"})
    assert run.card().waits_for == "2 approvals from finance"


def test_an_edit_starts_the_count_again_and_the_agent_hears_from_its_author(start, paid):
    run = start()
    run.approve(by=ANN)
    edited = edit(run, BOB, 8000, message="Less the fee.", note="Ann, look again.")
    assert (edited.status, [each.by for each in edited.approved_by]) == ("pending", ["bob"])
    with pytest.raises(Conflict, match="bob has edited this call"):
        send(run, CAT, "approve", revision=0)
    assert send(run, ANN, "approve", revision=1, message="Fine by me.").status == "edited"
    told = str(run.messages)
    assert paid == [8000]
    assert ("Less the fee." in told, "Fine by me" in told, "look again" in told) == (True, 0, 0)


def test_an_edit_into_a_stricter_rule_waits_for_its_people(start, paid):
    run = start(ASK, LARGE, amount=5)
    assert edit(run, RITA, 9000).waits_for == "2 approvals from finance"
    run.approve(by=ANN), run.approve(by=BOB)
    run.ends()
    assert paid == [9000]


def test_an_edit_out_of_a_rule_no_longer_needs_its_people(start, paid):
    run = start()
    edit(run, ANN, 900)
    run.ends()
    assert paid == [900]


def test_a_rejection_drops_an_edit_that_waited(start, paid):
    run = start()
    edit(run, ANN, 8000)
    assert run.reject().edited_args is None
    assert ("8000" in str(run.messages), paid) == (False, [])


def test_a_new_policy_raises_what_a_waiting_call_needs_and_never_lowers_it(start, paid):
    run = start(ASK)
    run.card()
    run.set_policy(rules=[LARGE])
    assert run.card().waits_for == "2 approvals from finance"
    run.set_policy(rules=[ASK])
    assert run.approve(by=ANN).status == "pending"


def test_the_graphs_own_approval_step_needs_as_many_people(start, paid):
    steps = {"pay": {"allowed_decisions": ["approve", "edit", "reject", "respond"]}}
    run = start(middleware=[HumanInTheLoopMiddleware(steps)])
    run.card()
    with pytest.raises(Forbidden, match="not yours alone to respond"):
        send(run, RITA, "respond", message="Paid.")
    assert run.approve(by=ANN).status == "pending"
    run.approve(by=BOB)
    run.ends()
    assert (paid, len(run.calls)) == ([9000], 1)


def test_an_approval_that_the_policy_outgrew_before_the_call_ran_is_asked_again(world, pay, paid):
    turn = tool_calls(("pay", {"amount": 9000}), ("pay", {"amount": 5}))
    step = HumanInTheLoopMiddleware({"pay": True})
    run = world.start(agent_graph([turn], [pay], middleware=[step]), rules=[ASK])
    large, small = run.cards()
    run.approve(large)
    run.set_policy(rules=[ASK, LARGE])
    run.approve(small, OMAR)
    assert (run.card().waits_for, paid) == ("2 approvals from finance", [5])
    run.approve(by=ANN), run.approve(by=BOB)
    run.ends()
    assert paid == [5, 9000]


def test_of_racing_approvals_exactly_as_many_count_as_are_needed(start, paid):
    run, together = start(), threading.Barrier(5)
    card = run.card()

    def approve(reviewer):
        together.wait()
        try:
            return str(run.approve(card, reviewer).status)
        except ReviewError as error:
            return type(error).__name__
        finally:
            connection.close()

    with ThreadPoolExecutor(5) as pool:
        answers = sorted(pool.map(approve, [ANN, ANN, BOB, BOB, CAT]))
    run.ends()
    assert answers == ["Conflict"] * 3 + ["approved", "pending"]
    assert (paid, len({each.reviewer for each in card.decisions.all()})) == ([9000], 2)
