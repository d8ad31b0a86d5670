"""Budgets, on real runs. Unless a test says otherwise, a rule allows every payment."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal
from threading import Barrier
from typing import Any

import pytest
from django.db import connection, transaction
from django.db.models import F
from django.utils import timezone
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import ToolException, tool
from langgraph.types import interrupt

from gate import Policy
from gate.core.call import Call
from gate.core.modes import Mode, finish
from gate.core.scene import Scene
from gate.testing import tool_calls
from nace_review import db
from nace_review.accounts.actor import SYSTEM, Actor
from nace_review.agents.models import AgentKind
from nace_review.audit.models import AuditEntry
from nace_review.errors import Invalid
from nace_review.ledger import budgets, decisions
from nace_review.ledger.models import Decision, Spend
from nace_review.ledger.service import Ledger
from nace_review.policies.actions import set_policy
from nace_review.policies.replay import replay
from nace_review.reports import retention
from nace_review.runs import outside
from nace_review.runs.writer import Writer
from tests.support.programs import wait_for
from tests.support.world import OMAR, RITA, agent_graph, allow, give_accounts

DAILY = {"tool": "pay", "sum": "args.amount", "limit": 200, "per": "day"}
ALLOW = allow("*")
ASK = [{"tool": "pay", "action": "ask"}]


@pytest.fixture
def till(world):
    class Till:
        paid = []

        def open(self, *limits, rules=ALLOW, middleware=(), **policy):
            @tool
            def pay(amount: Any, to: Any = "ann") -> str:
                """Pays."""
                if to == "asks":
                    interrupt("Sure?")
                self.paid.append(amount)
                if to == "down":
                    raise ToolException("The bank timed out.")
                return "paid"

            def turn(messages):
                return self.turns.pop(0) if self.turns else "Done."

            pay.handle_tool_error = True
            graph = agent_graph(turn, [pay], middleware=middleware)
            self.agent = world.agent(graph, rules=rules, budgets=limits, **policy)
            return self

        def send(self, *amounts, together=False, thread=None, **args):
            calls = [("pay", {"amount": each, **args}) for each in amounts]
            self.turns = [tool_calls(*calls)] if together else [tool_calls(c) for c in calls]
            run = world.send(self.agent, "Please pay.", thread)
            run.rests()
            return run

        def statuses(self, *amounts, **options):
            return [call.status for call in self.send(*amounts, **options).calls]

    return Till()


@pytest.mark.parametrize("budgets_", [[DAILY], [DAILY | {"by": "tool", "limit": 999}, DAILY]])
def test_of_twelve_racing_payments_of_49_under_a_limit_of_200_exactly_four_start(world, budgets_):
    agent = world.agent(None, {"kind": AgentKind.OUTSIDE}, rules=allow("pay"), budgets=budgets_)
    actor, line = Actor(None, f"agent {agent.slug}", agent=agent.slug), Barrier(12)

    def pay(number):
        run = outside.open_run(None, "", acting_user=actor)
        ledger = Ledger(Writer(outside.own_lease(run.id, acting_user=actor)), [], None)
        connection.close()
        line.wait()
        call = Call("pay", {"amount": 49}, key="k")
        return finish(ledger.submit(Mode.BLOCKING, call, Scene([]))).execution

    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(pay, range(12))).count("started") == 4
    spends = Spend.objects.filter(call__agent=agent)
    assert sorted(spends.values_list("total", flat=True)) == sorted(
        [49, 98, 147, 196] * len(budgets_)
    )


def test_a_call_beyond_the_budget_asks_with_the_figures_and_counts_once_approved(till):
    run = till.open(DAILY).send(150, 50, 49)
    card = run.card()
    assert card.basis == "budget" and "200 spent, and this call makes it 249" in card.reason
    run.approve()
    run.ends()
    assert till.paid == [150, 50, 49] and "249 spent" in till.send(1).card().reason
    assert (
        '"over_budget": true' in AuditEntry.objects.get(subject=card.id, kind="call.approved").data
    )


def test_a_budget_that_blocks_comes_before_an_ask_rule_and_leaves_room_for_a_smaller_call(till):
    rules = [*allow("pay"), ASK[0] | {"when": "args.amount == 100"}]
    till.open(DAILY | {"action": "block"}, rules=rules)
    assert till.statuses(150, 100, 50) == ["allowed", "blocked", "allowed"]


def test_decimals_add_up_exactly(till):
    till.open(DAILY | {"limit": 0.6})
    assert till.statuses(0.1, "0.20", 0.3, 1e-40) == ["allowed"] * 3 + ["pending"]


def test_a_decimal_counts_when_its_text_has_an_exponent(till):
    till.open(DAILY | {"action": "block"})
    amounts = [str(Decimal(each).normalize()) for each in ("9000", "200", "0.00000001")]
    assert amounts == ["9E+3", "2E+2", "1E-8"]
    assert till.statuses(*amounts) == ["blocked", "allowed", "blocked"]


@pytest.mark.parametrize("amount", [-5, "-5", "-1E+3", "lots", "NaN", None, True, [1]])
def test_a_sum_that_is_no_amount_asks_even_if_its_budget_blocks_and_frees_nothing(till, amount):
    run = till.open(DAILY | {"action": "block"}).send(200, amount, 1)
    assert "can't be counted" in run.card().reason
    run.approve()
    run.ends()
    assert till.paid == [200, amount]


@pytest.mark.parametrize("key", ["sum", "by"])
def test_an_expression_that_fails_asks(till, key):
    card = till.open(DAILY | {key: "args.missing"}).send(1).card()
    assert "args.missing can't be computed" in card.reason


@pytest.mark.parametrize(
    ("first", "again"), [("Ann", " aNN\u200b"), (7, "007"), (7, 7.0), (["b", "a"], ["A", "B"])]
)
def test_by_gives_each_value_a_budget_however_it_is_spelt(till, first, again):
    till.open(DAILY | {"by": "args.to"})
    outcomes = [till.statuses(150, to=each) for each in (first, "bo", again)]
    assert outcomes == [["allowed"], ["allowed"], ["pending"]]


@pytest.mark.parametrize(
    ("per", "expected"),
    [("run", ["allowed"] * 2), ("thread", ["blocked", "allowed"]), ("week", ["blocked"] * 2)],
)
def test_calls_are_counted_by_run_thread_or_period(till, per, expected):
    first = till.open({"tool": "p*", "limit": 2, "per": per, "action": "block"}).send(1, 2, 3)
    assert till.paid == [1, 2]
    assert till.statuses(4, thread=first.thread_id) + till.statuses(5) == expected


def test_a_period_rolls_and_two_periods_share_one_count(till):
    till.open(DAILY | {"per": "hour", "limit": 100}, DAILY)

    def an_hour_passes():
        Spend.objects.filter(call__agent=till.agent).update(at=F("at") - timedelta(minutes=61))

    assert till.statuses(100, 1) == ["allowed", "pending"]
    an_hour_passes()
    assert till.statuses(100) == ["allowed"]
    an_hour_passes()
    assert "per day: 200 spent" in till.send(1).card().reason
    Spend.objects.filter(call__agent=till.agent).update(at=F("at") - timedelta(days=7))
    assert budgets.forget_old_spending() == 2 and till.statuses(100) == ["allowed"]


def test_a_failed_call_counts_and_a_rejected_one_does_not(till):
    till.open(DAILY).send(150, to="down")
    run = till.send(100, 50)
    run.reject()
    run.ends()
    assert till.paid == [150, 50] and "200 spent" in till.send(1).card().reason


def test_a_call_that_pauses_and_goes_on_counts_once(till):
    run = till.open(DAILY).send(150, to="asks")
    run.answer("yes")
    run.ends()
    assert till.statuses(50, 1) == ["allowed", "pending"]


@pytest.mark.parametrize("own_step", [False, True])
def test_an_approval_given_while_there_was_room_does_not_go_over(till, world, own_step):
    step = [HumanInTheLoopMiddleware({"pay": True})] if own_step else []
    run = till.open(DAILY, rules=ASK, middleware=step).send(150, 140, together=True)
    for card in run.cards():
        run.approve(card)
    run.until(lambda: till.paid and any(call.status == "pending" for call in run.calls))
    card = run.card()
    assert len(till.paid) == 1 and card.basis == "budget" and "makes it 290" in card.reason
    run.approve()
    run.ends()
    assert sorted(till.paid) == [140, 150] and len(run.calls) == 2


def test_a_call_that_is_held_again_needs_all_its_approvers_again(till):
    give_accounts(RITA)
    rules = [*allow("pay"), ASK[0] | {"when": "args.amount > 100", "approvers": 2}]
    run = till.open(DAILY, rules=rules).send(150)
    card = run.card()
    run.edit({"amount": 140, "to": "ann"})
    till.send(100)
    decisions.decide(card.id, Decision(type="approve", over_budget=[]), acting_user=OMAR)
    run.until(lambda: run.calls[0].basis == "budget")
    assert run.approve().status == "pending"
    run.approve(by=OMAR)
    run.ends()
    assert till.paid == [100, 140]


def test_no_approval_and_no_edit_passes_a_budget_that_blocks(till):
    till.open(DAILY | {"action": "block"}, rules=ASK)
    first, second = till.send(10), till.send(100)
    with pytest.raises(Invalid, match="would go over"):
        first.edit({"amount": 201, "to": "ann"})
    first.edit({"amount": 150, "to": "ann"})
    first.ends()
    second.approve()
    assert "150 spent" in second.tool_messages[0]["content"] and till.paid == [150]


@pytest.mark.parametrize(
    "before",
    [[], [DAILY | {"limit": 999, "per": "hour"}], [DAILY | {"sum": "double(args.amount)"}]],
)
@pytest.mark.parametrize("per", ["day", "thread"])
def test_a_new_or_changed_budget_starts_from_what_was_spent(till, before, per):
    run = till.open(*before).send(100, 50)
    run.set_policy(rules=allow("*"), budgets=[DAILY | {"per": per}])
    assert "200 spent" in till.send(50, 1, thread=run.thread_id).card().reason


def test_a_budget_that_comes_back_counts_the_calls_in_between_once(till):
    run = till.open(DAILY).send(100)
    run.set_policy(rules=allow("*"))
    till.send(50)
    run.set_policy(rules=allow("*"), budgets=[DAILY])
    assert "150 spent" in till.send(51).card().reason


def test_calls_that_start_while_a_budget_is_added_are_counted_before_it_rules(till, monkeypatch):
    agent, count_past_calls = till.open().agent, budgets.count_past_calls

    def send(amount):
        try:
            return till.send(amount)
        finally:
            connection.close()

    def meanwhile(*args):
        count_past_calls(*args)
        pool.submit(send, 150).result()

    def locked_out():
        return db.query("SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND NOT granted")

    monkeypatch.setattr(budgets, "count_past_calls", meanwhile)
    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        set_policy(agent, Policy(rules=ALLOW, budgets=[DAILY]), acting_user=SYSTEM)
        late = pool.submit(send, 60)
        wait_for(lambda: late.done() or locked_out(), what="the call to reach the ledger")
    assert ("150 spent" in late.result().card().reason, till.paid) == (True, [150])


def test_retention_frees_no_budget(till):
    run = till.open(DAILY).send(200)
    assert retention.purge([run.thread_id], timezone.now()) and run.calls[0].args == {}
    assert till.statuses(1) == ["pending"]


def test_a_secret_amount_is_in_no_reason(till):
    card = till.open(DAILY, secret=["pay.amount"]).send(7, 260).card()
    assert card.reason.endswith("per day.")


def test_a_replay_spends_as_the_new_policy_would_have(till):
    till.open().send(150, 100, 50, 1)
    found = replay(till.agent, Policy(rules=allow("*"), budgets=[DAILY | {"action": "block"}]))
    assert [(c.before, c.after, c.count) for c in found.changes] == [("allow", "block", 2)]
