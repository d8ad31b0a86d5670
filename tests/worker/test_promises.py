"""The promises hold over random orders of decisions, deadlines, crashes and cancellations."""

import threading
from collections import Counter

from django.utils import timezone
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)
from langchain_core.tools import tool

from gate.testing import tool_calls
from nace_review.errors import Conflict, Invalid
from nace_review.ledger import decisions
from nace_review.ledger.models import Call, Decision
from nace_review.worker import attempt
from tests.support.world import OMAR, RITA, agent_graph, node_graph, tool_node_graph

SCRIPT = [
    tool_calls(*[("pay", {"item": item, "amount": 1}) for item in turn]) for turn in ("abc", "de")
]
SHAPES = [agent_graph, tool_node_graph, lambda *parts: node_graph(tool_node_graph(*parts))]


class Desk(RuleBasedStateMachine):
    """No step waits for the worker unless it says so, so decisions race with its attempts."""

    def __init__(self, world):
        super().__init__()
        self.world = world
        self.ran = []  # written by the tool alone
        self.granted = Counter()  # acknowledged approvals, by the arguments that they were for
        self.winners = {}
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
        self.run = self.world.start(shape(SCRIPT, [pay]))
        self.run.until(lambda: self.run.calls)

    def pick(self, place):
        calls = self.run.calls
        return calls[place % len(calls)]

    @rule(
        place=st.integers(0, 20),
        kind=st.sampled_from(["approve", "approve", "edit", "reject"]),
        reviewer=st.sampled_from([RITA, OMAR]),
    )
    def decide(self, place, kind, reviewer):
        call = self.pick(place)
        args = {**call.args, "amount": call.args["amount"] + 1} if kind == "edit" else call.args
        try:
            decided = decisions.decide(
                call.id, Decision(type=kind, args=args), acting_user=reviewer
            )
        except Conflict as conflict:
            assert call.id not in self.winners or self.winners[call.id][0] in str(conflict)
        except Invalid:
            assert self.cut_short
        else:
            assert call.id not in self.winners
            self.winners[call.id] = (reviewer.name, decided.status)
            self.granted[args["item"], args["amount"]] += kind != "reject"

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
            blocks = [{"tool": "pay", "action": "block"}]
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


def test_the_promises_hold_in_any_order_of_events(world, monkeypatch, pytestconfig):
    """`--hypothesis-seed=N` tries other orders."""
    monkeypatch.setattr(attempt, "MAX_CRASHES", 100)  # or crashes in quick succession fail the run
    quick = settings(
        max_examples=30,
        stateful_step_count=25,
        derandomize=pytestconfig.getoption("hypothesis_seed") is None,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Desk(world), settings=quick)
