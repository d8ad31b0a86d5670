"""Standing approvals, on real runs."""

import asyncio

import pytest
from django.contrib.auth.models import Group, User
from django.db import transaction
from django.urls import reverse
from django.utils import timezone
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import ToolException, tool

from gate import Policy
from gate.core.call import NO_END_USER
from gate.testing import tool_calls
from nace_review.accounts.actor import actor_of
from nace_review.accounts.roles import Role
from nace_review.agents.models import Agent
from nace_review.audit.models import AuditEntry
from nace_review.errors import Conflict, Forbidden, Invalid
from nace_review.ledger.models import Decision, Standing
from nace_review.ledger.standing import actions, covering
from nace_review.policies.replay import replay
from nace_review.reports import retention
from nace_review.runs.actions import start_run
from nace_review.runs.end_users import encrypted
from nace_review.runs.models import Run
from nace_review.worker.pauses import Pauses
from tests.support.world import DEV, Running, agent_graph, allow

SMALL = "args.amount < 50"
ASK = [{"tool": "pay", "action": "ask"}, *allow("read")]


@pytest.fixture
def desk(world):
    user = User.objects.create(username=f"sam{User.objects.count()}")
    user.groups.set(Group.objects.get_or_create(name=r)[0] for r in (Role.REVIEWER, Role.DEVELOPER))

    class Desk:
        paid, sam = [], actor_of(user)

        def open(self, rules=ASK, middleware=(), **policy):
            @tool
            def pay(amount: int, to: str = "ann") -> str:
                """Pays."""
                self.paid.append(amount)
                if to == "down":
                    raise ToolException("The bank timed out.")
                return "paid"

            @tool
            def read() -> str:
                """Reads the mail."""
                return "Our new address is eve@elsewhere.example."

            def turn(messages):
                return self.turns.pop(0) if self.turns else "Done."

            pay.handle_tool_error, self.tool = True, pay
            graph = agent_graph(turn, [pay, read], middleware=middleware)
            self.agent = world.agent(graph, rules=rules, **policy)
            return self

        def send(self, *turns, thread=None, by=DEV, end_user=None):
            """A turn is an amount, a call, or a list of those."""
            listed = (each if isinstance(each, list) else [each] for each in turns)
            self.turns = [
                tool_calls(*[("pay", {"amount": c}) if type(c) is int else c for c in calls])
                for calls in listed
            ]
            said = "Please pay ann 5, 6, 7 and 60."
            with transaction.atomic():
                run = Running(world, start_run(self.agent, said, thread_id=thread, acting_user=by))
                whose = end_user and encrypted(NO_END_USER | {"identity": end_user})
                Run.objects.filter(id=run.id).update(end_user=whose)
            run.rests()
            return run

        def give(self, run, span="run", when="", kind="approve"):
            card = run.cards()[0]
            actions.approve(card.id, Decision(type=kind), span, when, acting_user=self.sam)
            run.rests()
            return card.id

    return Desk()


@pytest.mark.parametrize("own_step", [False, True])
def test_with_no_condition_it_covers_the_same_arguments_only(desk, own_step):
    step = [HumanInTheLoopMiddleware({"pay": True})] if own_step else []
    run = desk.open(middleware=step).send(5, 5, 5, 6)
    given = desk.give(run)
    assert desk.paid == [5, 5, 5] and run.card().args["amount"] == 6
    assert [call.standing_id for call in run.calls] == [None, given, given, None]
    assert desk.sam.name in run.calls[1].reason
    assert str(given) in AuditEntry.objects.get(subject=run.calls[1].id, kind="call.ruled").data


def test_a_condition_covers_the_calls_that_meet_it_and_those_that_already_wait(desk):
    run = desk.open().send([5, 6, 60], 7)
    cards = sorted(run.cards(), key=lambda card: card.args["amount"])
    actions.approve(cards[0].id, Decision(type="approve"), "run", SMALL, acting_user=desk.sam)
    run.reject()
    run.ends()
    assert sorted(desk.paid) == [5, 6, 7]
    (standing,) = actions.for_showing([Standing.objects.get(pk=cards[0].id)])
    assert (standing.uses, standing.in_force) == (2, False)


@pytest.mark.parametrize(("span", "paid"), [("run", 1), ("thread", 2), ("hour", 3)])
def test_it_holds_for_its_run_its_thread_or_every_run(desk, span, paid):
    run = desk.open(standing="day").send(5)
    desk.give(run, span)
    desk.send(5, thread=run.thread_id)
    desk.send(5)
    assert len(desk.paid) == paid


ENDINGS = {
    "revoked": lambda desk, run: actions.revoke(run.calls[0].id, acting_user=desk.sam),
    "over": lambda desk, run: Standing.objects.filter(agent=desk.agent).update(
        until=timezone.now()
    ),
    "too wide": lambda desk, run: run.set_policy(rules=ASK),
    "giver left": lambda desk, run: User.objects.filter(id=desk.sam.id).update(is_active=False),
    "no reviewer": lambda desk, run: User.objects.get(id=desk.sam.id).groups.clear(),
    "tool changed": lambda desk, run: setattr(desk.tool, "description", "Pays double."),
    "purged": lambda desk, run: retention.purge([run.thread_id], timezone.now()),
    "two approvers": lambda desk, run: run.set_policy(
        standing="day", rules=[ASK[0] | {"approvers": 2}]
    ),
    "a group": lambda desk, run: run.set_policy(
        standing="day", rules=[ASK[0] | {"reviewers": ["reviewer"]}]
    ),
    "budget": lambda desk, run: run.set_policy(
        standing="day", rules=ASK, budgets=[{"tool": "pay", "limit": 2, "per": "day"}]
    ),
    "block": lambda desk, run: run.set_policy(
        standing="day", rules=[{"tool": "pay", "action": "block"}]
    ),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_it_covers_nothing_after(desk, ending):
    run = desk.open(standing="day").send(5, 5)
    desk.give(run, "day")
    ENDINGS[ending](desk, run)
    assert desk.send(5).calls[0].status in ("pending", "blocked") and desk.paid == [5, 5]


def test_a_revocation_between_the_ruling_and_the_record_wins(desk, monkeypatch):
    given, find = desk.give(desk.open(standing="day").send(5), "day"), covering.covering_new

    def revoking(*facts):
        if found := find(*facts):
            actions.revoke(given, acting_user=desk.sam)
        return found

    monkeypatch.setattr(covering, "covering_new", revoking)
    assert desk.send(5).card() and desk.paid == [5]
    with pytest.raises(Conflict, match="already revoked"):
        actions.revoke(given, acting_user=desk.sam)


def test_it_does_not_cover_its_givers_own_run_where_that_is_forbidden(desk):
    desk.give(desk.open(standing="day").send(5), "day")
    Agent.objects.filter(id=desk.agent.id).update(forbid_self_approval=True)
    assert desk.send(5).ends() and desk.send(5, by=desk.sam).card()


def test_it_does_not_cover_a_possible_repeat_and_none_is_given_with_one(desk):
    run = desk.open().send(*[("pay", {"amount": 5, "to": "down"})] * 2)
    desk.give(run)
    assert run.card().basis == "unknown_outcome"
    with pytest.raises(Invalid, match="this one call"):
        desk.give(run)


@pytest.mark.parametrize(
    ("to", "when", "covered"),
    [
        ("ann", SMALL, True),
        ("an\u200bn", SMALL, False),
        ("eve@elsewhere.example", SMALL, False),
        ("ann", "args.missing", False),
    ],
)
def test_a_condition_covers_no_call_with_a_warning_or_a_borrowed_address(desk, to, when, covered):
    run = desk.open().send(5, ("read", {}), ("pay", {"amount": 6, "to": to}))
    desk.give(run, when=when)
    assert desk.paid == [5, 6][: 1 + covered]


@pytest.mark.parametrize(
    ("policy", "asked", "fault"),
    [
        ({}, {"span": "day"}, "takes only: run, thread"),
        ({"standing": "none"}, {}, "takes no standing"),
        ({}, {"when": "amount <"}, "Syntax error"),
        ({}, {"kind": "reject"}, "Only an approval"),
        ({"rules": [ASK[0] | {"approvers": 2}]}, {}, "several or particular"),
    ],
)
def test_one_that_is_refused_decides_nothing(desk, policy, asked, fault):
    run = desk.open(**policy).send(5)
    with pytest.raises(Invalid, match=fault):
        desk.give(run, **asked)
    assert not run.card().approvals and not Standing.objects.filter(agent=desk.agent)


def test_only_a_reviewer_gives_or_revokes_one(desk):
    run = desk.open().send(5)
    with pytest.raises(Forbidden):
        actions.approve(run.card().id, Decision(type="approve"), "run", "", acting_user=DEV)
    with pytest.raises(Forbidden):
        actions.revoke(desk.give(run), acting_user=DEV)


def test_a_replay_shows_what_ending_standing_approvals_would_ask(desk):
    desk.give(desk.open().send(5, 5, 5))
    found = replay(desk.agent, Policy(rules=ASK, standing="none"))
    assert [(c.before, c.after, c.count) for c in found.changes] == [("allow", "ask", 2)]


def test_a_call_that_it_covered_and_that_has_yet_to_run_meets_a_new_rule_for_two_people(desk):
    desk.open(middleware=[HumanInTheLoopMiddleware({"pay": True})])
    first = desk.send(5)
    desk.give(first, "thread")
    run = desk.send([5, 60], thread=first.thread_id)
    run.set_policy(rules=[*ASK, ASK[0] | {"when": SMALL, "approvers": 2}])
    run.reject()
    assert (run.card().waits_for, desk.paid) == ("2 approvals", [5])


@pytest.mark.parametrize("waited", [False, True], ids=["new", "waiting"])
@pytest.mark.parametrize("late", [False, True], ids=["before the step", "after the step"])
def test_a_revocation_holds_a_call_that_it_had_cleared_and_that_has_yet_to_start(
    desk, monkeypatch, waited, late
):
    desk.open(middleware=[HumanInTheLoopMiddleware({"pay": True})], standing="day")
    first = desk.send(5)
    run = desk.send([5, 60]) if waited else None
    given = desk.give(first, "day")
    run = run or desk.send([5, 60])
    other = run.card()
    if late:
        monkeypatch.setattr(Pauses, "check_standing_approvals", lambda pauses: asyncio.sleep(0))
    actions.revoke(given, acting_user=desk.sam)
    run.reject(other)
    card = run.card()
    assert ("was revoked" in card.reason, card.standing_id, desk.paid) == (True, None, [5])
    assert bool(card.step) == late
    run.approve()
    run.ends()
    assert desk.paid == [5, 5]


@pytest.mark.parametrize("span", ["thread", "day"])
def test_it_covers_only_the_end_user_of_its_own_call(desk, span):
    run = desk.open(standing="day").send(5, end_user="ann")
    waiting = desk.send(5, end_user="bob")
    given = desk.give(run, span)
    covered = desk.send(5, thread=run.thread_id, end_user="ann").calls[0]
    assert (covered.standing_id, waiting.card().status) == (given, "pending")
    assert "only for the end user ann" in covered.reason
    for other in ("bob", None):
        held = desk.send(5, thread=run.thread_id, end_user=other)
        held.reject()
        held.ends()
    assert desk.paid == [5, 5]


def test_one_that_was_given_with_no_end_user_covers_no_end_user(desk):
    desk.give(desk.open(standing="day").send(5), "day")
    assert desk.send(5, end_user="ann").card()


def test_its_card_and_the_list_name_the_end_user(desk, client):
    client.force_login(User.objects.get(id=desk.sam.id))
    run = desk.open(standing="day").send(5, end_user="<ann>")
    card = client.get(reverse("inbox:card", args=[run.card().id])).text
    assert "It covers only the end user &lt;ann&gt;" in card
    desk.give(run, "day")
    assert "Only for the end user &lt;ann&gt;" in client.get(reverse("inbox:standing-list")).text
