"""The promises hold over random orders of decisions, deadlines, crashes and cancellations."""

import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from functools import partial
from uuid import uuid4

import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.db.models import F
from django.utils import timezone
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from langchain_core.tools import tool

from gate import Policy
from gate.core.call import Call as CoreCall
from gate.testing import tool_calls
from nace_review.accounts.actor import SYSTEM, actor_of, person
from nace_review.errors import Conflict, Forbidden, Invalid
from nace_review.ledger import assignments, budgets, decisions, overrules
from nace_review.ledger.models import Call, Decision
from nace_review.ledger.standing import actions as standing
from nace_review.notifications.models import Channel, SlackMessage
from nace_review.notifications.slack import interactions
from nace_review.policies.actions import set_policy
from nace_review.worker import attempt
from tests.notifications.workspace import add_channel
from tests.support.world import (
    RITA,
    Running,
    agent_graph,
    give_accounts,
    node_graph,
    tool_node_graph,
)

SCRIPT = [
    tool_calls(*[("pay", {"item": item, "amount": 1}) for item in turn]) for turn in ("abc", "de")
]
SHAPES = [agent_graph, tool_node_graph, lambda *parts: node_graph(tool_node_graph(*parts))]

ANN = person(910, "ann", False, {1: "reviewer", 2: "finance"})
BOB = person(911, "bob", False, {1: "reviewer", 2: "finance"})
LEA = person(912, "lea", False, {1: "reviewer", 3: "leads"})
REVIEWERS = st.sampled_from([RITA, ANN, ANN, BOB, BOB, LEA])
KINDS = st.sampled_from(
    ["approve", "approve", "approve", "edit", "reject", "slack approve", "slack reject"]
)
ASK = {"tool": "pay", "action": "ask"}
# Calls start with an amount of 1, so it takes an edit to reach the second rule.
TWO = ASK | {"approvers": 2, "reviewers": ["finance"]}
TWO |= {"escalate": {"after_seconds": 600, "to": ["leads"]}}
RULES = [ASK, TWO | {"when": "args.item in ['b', 'd'] || args.amount > 2"}]


def needs_two(args):
    return args["item"] in "bd" or args["amount"] > 2


def at_once(*works):
    """What each gives, when all start together."""
    together = threading.Barrier(len(works))

    def run(work):
        together.wait()
        try:
            return work()
        finally:
            connection.close()

    with ThreadPoolExecutor(len(works)) as pool:
        return list(pool.map(run, works))


class Desk(RuleBasedStateMachine):
    """No step waits for the worker unless it says so, so decisions race with its attempts."""

    def __init__(self, world):
        super().__init__()
        self.world = world
        give_accounts(RITA, ANN, BOB, LEA)
        self.channel = Channel.objects.filter(kind="slack").first() or add_channel()
        self.ran = []  # written by the tool alone
        self.granted = Counter()  # acknowledged approvals, by the arguments that they were for
        self.winners = {}
        self.backers = defaultdict(list)  # of a call's revision, in acknowledged decisions
        self.escalated = set()
        self.open_road = threading.Event()
        self.cut_short = False  # something may rightly have kept an approved call from running

    @initialize(shape=st.sampled_from(SHAPES))
    def start(self, shape):
        @tool
        def pay(item: str, amount: int) -> str:
            """Pays."""
            self.ran.append((item, amount))
            self.open_road.wait(30)
            return "paid"

        self.open_road.set()
        self.run = self.world.start(shape(SCRIPT, [pay]), rules=RULES)
        self.run.until(lambda: self.run.calls)

    def pick(self, place):
        calls = self.run.calls
        return calls[place % len(calls)]

    def send(self, call, kind, reviewer):
        """Decides the call as it was read. Gives the call, or why that was refused."""
        args = call.final_args | {"amount": call.final_args["amount"] + (kind == "edit")}
        way, _, kind = kind.rpartition(" ")
        decision = Decision(type=kind, args=args)
        try:
            if way == "slack":
                decided = self.press(call, decision, reviewer)
            else:
                decided = decisions.decide(
                    call.id, decision, acting_user=reviewer, revision=call.revision
                )
        except (Conflict, Forbidden, Invalid) as refusal:
            return refusal
        assert kind == "reject" or decided.final_args == args, "approved unseen"
        if kind != "reject":
            self.backers[call.id, decided.revision].append(reviewer)
        return decided

    def press(self, call, decision, reviewer):
        """On a message that was posted as the call was held, and never brought up to date."""
        place = {"channel": self.channel, "conversation": self.channel.conversation}
        message = SlackMessage.objects.create(id=uuid4(), call=call, has_buttons=True, **place)
        return interactions._decide(interactions._decidable(message, reviewer), decision, reviewer)

    def note(self, call, answers):
        for decided in (each for each in answers if isinstance(each, Call)):
            if decided.status == "pending":
                continue
            assert call.id not in self.winners
            self.winners[call.id] = (decided.decided_by, decided.status)
            args, backers = decided.final_args, self.backers[call.id, decided.revision]
            if decided.status != "rejected":
                able = {ANN, BOB, *[LEA] * (call.id in self.escalated)}
                assert len(able.intersection(backers)) == 2 or not needs_two(args)
                self.granted[args["item"], args["amount"]] += 1
        assert self.cut_short or not any(isinstance(each, Invalid) for each in answers)

    @rule(place=st.integers(0, 20), kind=KINDS, reviewer=REVIEWERS)
    def decide(self, place, kind, reviewer):
        call = self.pick(place)
        answer, winner = self.send(call, kind, reviewer), self.winners.get(call.id)
        assert not winner or (isinstance(answer, Conflict) and winner[0] in str(answer))
        self.note(call, [answer])

    @rule(
        place=st.integers(0, 20),
        racers=st.lists(st.tuples(KINDS, REVIEWERS), min_size=2, max_size=3),
    )
    def race(self, place, racers):
        call = self.pick(place)
        works = [partial(self.send, call, *racer) for racer in racers]
        self.note(call, at_once(*works, assignments.escalate_overdue))

    @rule(place=st.integers(0, 20), kind=KINDS, decides=st.booleans())
    def race_to_claim(self, place, kind, decides):
        call = self.pick(place)

        def claim(reviewer):
            try:
                assignments.claim(Call, call.id, acting_user=reviewer)
            except (Conflict, Forbidden):
                return None
            return reviewer

        works = [partial(self.send, call, kind, LEA)] * decides
        answers = at_once(partial(claim, ANN), partial(claim, BOB), *works)
        assert not all(answers[:2]) or call.id in self.escalated  # which hands it on
        self.note(call, answers)

    @rule(place=st.integers(0, 20))
    def wait_long_enough_to_escalate(self, place):
        call, long = self.pick(place), timedelta(seconds=600)
        self.escalated.add(call.id)
        Call.objects.filter(id=call.id, status="pending").update(
            created_at=F("created_at") - long, escalate_at=F("escalate_at") - long
        )

    @rule(place=st.integers(0, 20))
    def reach_a_deadline(self, place):
        Call.objects.filter(id=self.pick(place).id, status="pending").update(
            deadline=timezone.now()
        )
        decisions.expire_overdue()

    @rule(slow=st.booleans())
    def change_how_long_tools_take(self, slow):
        self.open_road.clear() if slow else self.open_road.set()

    @rule()
    def crash_the_worker(self):
        self.run.lose_lease()

    @rule()
    def let_it_rest(self):
        self.open_road.set()
        self.run.rests()

    @rule(really=st.integers(0, 5), how=st.sampled_from(["cancel", "block"]))
    def cut_it_short(self, really, how):
        if really == 5:
            self.cut_short = True
            blocks = [*RULES, {"tool": "pay", "action": "block"}]
            self.run.cancel() if how == "cancel" else self.run.set_policy(rules=blocks)

    @invariant()
    def each_execution_has_an_approval_of_its_own_for_exactly_those_arguments(self):
        assert not Counter(self.ran) - self.granted

    @invariant()
    def no_acknowledged_decision_changes(self):
        for call in self.run.calls:
            if call.id in self.winners and not (self.cut_short and call.status == "blocked"):
                assert (call.decided_by, call.status) == self.winners[call.id]

    def teardown(self):
        """Rejecting whatever is left must bring the run to its end, with every approval used."""
        self.open_road.set()
        while self.run.rests().active:
            cards = [call for call in self.run.calls if call.status == "pending"]
            assert cards or self.run.row.status != "waiting", "stuck"
            for card in cards:
                self.decide([call.id for call in self.run.calls].index(card.id), "reject", RITA)
        calls = self.run.calls
        assert not [
            call for call in calls if call.status == "pending" or call.execution == "started"
        ]
        if not self.cut_short:
            self.run.ends()
            unknown = sum(call.execution == "unknown" for call in calls)
            assert (self.granted - Counter(self.ran)).total() <= unknown


class Till(RuleBasedStateMachine):
    """Runs of one agent race for its budgets, while approvals are given, stand and are revoked."""

    UNASKED, MOST = 60, 150  # the limits of the budget that asks, and of the one that blocks

    def __init__(self, world):
        super().__init__()
        self.world, self.runs, self.ran = world, [], []
        self.approved, self.standing = set(), set()
        self.coverable = set()  # the runs that were under way while a standing approval was
        user, _ = User.objects.get_or_create(id=913, username="sam", is_superuser=True)
        self.sam = actor_of(user)

        @tool
        def pay(item: str, amount: int) -> str:
            """Pays."""
            self.ran.append((item, amount))
            return "paid"

        def turn(messages):
            number, *amounts = messages[0].text.split()
            items = ({"item": f"{number}/{n}", "amount": int(a)} for n, a in enumerate(amounts))
            return tool_calls(*[("pay", args) for args in items])

        self.agent = world.agent(agent_graph([turn], [pay]))
        self.set_policy("args.amount")

    @rule(spelling=st.sampled_from(["args.amount", "args.amount + 0"]))
    def reword_the_budgets(self, spelling):
        self.set_policy(spelling)

    def set_policy(self, spelling):
        budget = {"tool": "pay", "sum": spelling, "per": "day"}
        limits = [
            budget | {"limit": self.UNASKED},
            budget | {"limit": self.MOST, "action": "block"},
        ]
        rules = [ASK | {"action": "allow"}, ASK | {"when": "args.amount == 11"}]
        policy = Policy(rules=rules, budgets=limits, standing="day")
        set_policy(self.agent, policy, acting_user=SYSTEM)

    @rule(amounts=st.lists(st.sampled_from([11, 11, 20, 35]), min_size=1, max_size=3))
    def start_a_run(self, amounts):
        if self.standing:
            self.coverable.add(len(self.runs))
        self.runs.append(
            self.world.send(self.agent, " ".join(map(str, [len(self.runs), *amounts])))
        )

    def approve(self, call, stands):
        decision = Decision(type="approve")
        with suppress(Conflict, Invalid):
            if stands:
                self.coverable |= set(range(len(self.runs)))
                standing.approve(call.id, decision, "day", "true", acting_user=self.sam)
                self.standing.add(call.id)
            else:
                decisions.decide(call.id, decision, acting_user=self.sam)
            self.approved.add(call.args["item"])

    @precondition(lambda self: self.runs)
    @rule(stands=st.booleans(), revokes=st.booleans())
    def race_to_approve_and_revoke(self, stands, revokes):
        self.runs[-1].rests()
        cards = Call.objects.filter(agent=self.agent, status="pending").order_by("id")[:3]
        ended = set(self.standing) if revokes else set()
        works = [partial(self.approve, card, stands) for card in cards]
        works += [partial(standing.revoke, each, acting_user=self.sam) for each in ended]
        if works:
            at_once(*works)
        self.standing -= ended

    @precondition(lambda self: self.runs)
    @rule()
    def crash_the_worker(self):
        self.runs[-1].lose_lease()

    @invariant()
    def no_budget_is_passed_and_no_call_runs_without_its_approval(self):
        ran = list(self.ran)
        unseen = [(item, amount) for item, amount in ran if item not in self.approved]
        assert sum(amount for _, amount in ran) <= self.MOST
        assert sum(amount for _, amount in unseen) <= self.UNASKED
        assert {int(item.split("/")[0]) for item, n in unseen if n == 11} <= self.coverable

    def teardown(self):
        for run in self.runs:
            run.rests()
        self.no_budget_is_passed_and_no_call_runs_without_its_approval()
        started = Call.objects.filter(agent=self.agent).exclude(execution="not_run")
        probe = CoreCall("pay", {"amount": 0})
        for run in self.runs[:1]:
            self.agent.refresh_from_db()
            due = budgets.charges_of(self.agent.live_policy.budgets, probe, run.row)
            assert budgets.balances(due)[0].spent == sum(call.args["amount"] for call in started)
        for run in self.runs:
            with suppress(Conflict):
                run.cancel()


class Appeals(RuleBasedStateMachine):
    """The judge blocks every call of a thread, while reviewers race to overrule it."""

    def __init__(self, world):
        super().__init__()
        self.world, self.ran, self.granted, self.overruled = world, [], Counter(), set()

        @tool
        def pay(amount: int) -> str:
            """Pays."""
            self.ran.append(amount)
            return "paid"

        turn = tool_calls(*[("pay", {"amount": amount}) for amount in (1, 1, 2)])
        self.run = world.start(agent_graph([turn], [pay]))
        self.run.ends()

    def pick(self, place):
        calls = list(Call.objects.filter(agent=self.run.agent).order_by("id"))
        return calls[place % len(calls)]

    @rule(place=st.integers(0, 20), again=st.booleans())
    def race_to_overrule(self, place, again):
        call = self.pick(place)

        def overrule(reviewer):
            with suppress(Conflict):
                return overrules.overrule(call.id, Decision(message="Fine."), acting_user=reviewer)

        works = [partial(overrule, ANN), partial(overrule, BOB)]
        won = list(filter(None, at_once(*works, *[partial(self.try_again, place)] * again)))
        assert len(won) == (overrules.blocked_by_judge(call) and call.id not in self.overruled)
        self.overruled.add(call.id)
        self.granted[call.args["amount"]] += len(won)

    @rule(place=st.integers(0, 20))
    def try_again(self, place):
        with suppress(Conflict):
            run = overrules.try_again(self.pick(place).id, acting_user=RITA)
            self.run = Running(self.world, run)

    @rule()
    def ask_again(self):
        with suppress(Conflict):
            self.run = self.world.send(self.run.agent, "Please pay.", self.run.thread_id)

    @rule()
    def crash_the_worker(self):
        self.run.lose_lease()

    @rule()
    def let_it_rest(self):
        self.run.rests()

    @invariant()
    def each_execution_has_an_overrule_of_its_own(self):
        assert not Counter(self.ran) - self.granted

    def teardown(self):
        self.run.rests()
        self.each_execution_has_an_overrule_of_its_own()
        with suppress(Conflict):
            self.run.cancel()


@pytest.mark.parametrize(("machine", "examples"), [(Desk, 30), (Till, 8), (Appeals, 5)])
def test_the_promises_hold_in_any_order_of_events(
    world, monkeypatch, pytestconfig, request, machine, examples
):
    """`--hypothesis-seed=N` tries other orders."""
    monkeypatch.setattr(attempt, "MAX_CRASHES", 100)  # or crashes in quick succession fail the run
    if machine is Appeals:
        request.getfixturevalue("drex").judge(0.9, 0.1, 0.9)
    quick = settings(
        max_examples=examples,
        stateful_step_count=25,
        derandomize=pytestconfig.getoption("hypothesis_seed") is None,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: machine(world), settings=quick)
