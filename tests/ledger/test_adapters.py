"""What holds for every way in. Under 10 is allowed, over 10,000 is blocked, and the rest asks."""

import json
from contextlib import ExitStack
from uuid import uuid4

import pytest

from tests.ledger.adapters import ADAPTERS, PROJECT, RULES, Adapter, Hosted, Node, Python
from tests.mcp_gateway.clients import SECRETS
from tests.support.programs import wait_for
from tests.support.stack import Stack

TWO = {"tool": "pay", "action": "ask", "when": "args.amount in [7000, 7001]", "approvers": 2}
CAPPED = 'args.to.startsWith("capped") ? args.amount : 0'
BUDGETS = [{"tool": "pay", "sum": CAPPED, "limit": 20, "per": "day", "by": "args.to"}]
SERVED = [kind for kind in ADAPTERS if issubclass(kind, Adapter)]
with_a_server = pytest.mark.parametrize("agent", SERVED, indirect=True, ids=lambda kind: kind.slug)


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapters")
    effects = folder / "effects"
    effects.touch()
    policies = {
        "agents": {
            kind.slug: {"rules": [*RULES, TWO], "budgets": BUDGETS, **kind.policy}
            for kind in SERVED
        }
    }
    (folder / "nace-policy.yaml").write_text(json.dumps(policies))
    with (
        Stack(folder, agents_dir=PROJECT, env={"EFFECTS": effects, **SECRETS}) as stack,
        ExitStack() as cleanup,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("EFFECTS", str(effects))
        stack.tokens = {kind.slug: kind.register(stack, cleanup) for kind in SERVED}
        stack.run("policy", "apply")
        yield stack


@pytest.fixture(scope="module", params=ADAPTERS, ids=lambda kind: kind.slug)
def agent(request, stack):
    with ExitStack() as cleanup:
        yield request.param(stack, cleanup)


@pytest.fixture
def payee(agent, stack):
    """One for each test, so that no call is a repeat of another test's."""

    class Payee:
        name = uuid4().hex

        def args(self, amount):
            return {"to": self.name, "amount": amount}

        def send(self, tool, *amounts):
            agent.send([{"name": tool, "args": self.args(amount)} for amount in amounts])

        def paid(self):
            effects = map(json.loads, (stack.folder / "effects").read_text().splitlines())
            return [amount for to, amount in effects if to == self.name]

        def assert_recorded(self, *expected):
            if isinstance(agent, Adapter):
                own = [call for call in agent.calls() if self.name in call["args"].values()]
                assert [f"{c['status']} {c['execution']}" for c in own] == list(expected)

    return Payee()


def test_an_allowed_call_runs_once(agent, payee):
    payee.send("pay", 5)
    assert (agent.told(), payee.paid()) == (["Paid."], [5])
    payee.assert_recorded("allowed succeeded")


def test_a_blocked_call_does_not_run(agent, payee):
    payee.send("pay", 20_000)
    assert agent.told()[0].startswith("deny.blocked") and not payee.paid()
    payee.assert_recorded("blocked not_run")


def test_a_held_call_runs_only_once_it_is_approved(agent, payee):
    payee.send("pay", 50)
    assert (agent.card()["args"], payee.paid()) == (payee.args(50), [])
    agent.decide(type="approve")
    assert (agent.told(), payee.paid()) == (["Paid."], [50])
    payee.assert_recorded("approved succeeded")


def test_the_model_reads_why_a_call_was_rejected(agent, payee):
    payee.send("pay", 50)
    agent.decide(type="reject", message="Not today.")
    (told,) = agent.told()
    assert told.startswith("deny.rejected") and "Not today." in told and not payee.paid()
    payee.assert_recorded("rejected not_run")


def test_an_edited_call_runs_as_edited(agent, payee):
    payee.send("pay", 50)
    agent.decide(type="edit", args=payee.args(20))
    (told,) = agent.told()
    assert payee.paid() == [20]
    assert "A reviewer edited" in told or not isinstance(agent, Adapter)
    payee.assert_recorded("edited succeeded")


def test_an_edit_that_the_tool_would_change_comes_back(agent, payee):
    if not agent.parses:
        pytest.skip("Its tools parse their arguments out of the gate's sight.")
    payee.send("cents", 5)
    assert agent.card()["args"] == payee.args(500)
    # The middleware takes an edit as the tool's input, so it refuses only one that does not parse.
    agent.decide(type="edit", args=payee.args(700 if isinstance(agent, Adapter) else "lots"))
    assert (list(wait_for(lambda: agent.card()["faults"])), payee.paid()) == (["args.amount"], [])
    agent.decide(type="approve")
    assert (agent.told(), payee.paid()) == (["Paid."], [500])
    payee.assert_recorded("approved succeeded")


@with_a_server
def test_a_call_past_its_deadline_expires(agent, payee, stack):
    payee.send("pay", 50)
    card = agent.card()["id"]
    stack.sql("UPDATE ledger_call SET deadline = now() WHERE id = %s", card)
    late = agent.api.post(f"/api/v1/calls/{card}/decision", json={"type": "approve"})
    assert late.status_code == 409
    assert agent.told()[0].startswith("deny.approval_expired") and not payee.paid()
    payee.assert_recorded("expired not_run")


@pytest.mark.parametrize("tool", ["pay", "plain"])
def test_a_call_that_does_not_fit_its_schema_is_refused_and_recorded(agent, payee, tool):
    if not agent.has_schemas:
        pytest.skip("Claude Code checks arguments itself, and gives its hook no schema.")
    payee.send(tool, 0.5)  # which the allow rule would match
    assert agent.told() != ["Paid."] and not payee.paid()
    payee.assert_recorded("blocked not_run")


@with_a_server
def test_a_rejected_call_that_is_made_again_asks_nobody(agent, payee):
    payee.send("pay", 50, 50)
    agent.decide(type="reject")
    assert [told.partition(":")[0] for told in agent.told()] == ["deny.rejected"] * 2
    payee.assert_recorded("rejected not_run", "blocked not_run")


@with_a_server
def test_a_failed_write_is_made_again_only_with_approval(agent, payee):
    payee.send("fail", 5, 5)
    assert (agent.card()["basis"], payee.paid()) == ("unknown_outcome", [5])
    agent.decide(type="approve")
    assert "timed out" in agent.told()[1] and payee.paid() == [5, 5]
    payee.assert_recorded("allowed failed", "approved failed")


@with_a_server
def test_a_failed_write_under_a_fresh_id_needs_approval_too(agent):
    args = [{"to": f"order {uuid4()}", "amount": 4} for _ in range(2)]
    agent.send([{"name": "fail", "args": each} for each in args])
    card = agent.card()
    assert (card["basis"], card["args"]["to"]) == ("unknown_outcome", args[1]["to"])
    agent.decide(type="reject")
    assert agent.told()[1].startswith("deny.rejected")


@with_a_server
def test_a_read_only_hint_is_trusted_unless_an_mcp_server_gives_it(agent, payee):
    payee.send("read", 50)
    assert agent.told() == ["Paid."]
    payee.send("served", 60)
    agent.decide(type="reject")
    assert agent.told()[0].startswith("deny.rejected") and payee.paid() == [50]


@with_a_server
def test_a_call_waits_for_its_second_approver_and_no_note_reaches_the_agent(stack, agent, payee):
    payee.send("pay", 7000)
    path = f"/api/v1/calls/{agent.card()['id']}/decision"
    ann, bob = (stack.client(name, "reviewer") for name in ("ann", "bob"))
    edit = {"type": "edit", "args": payee.args(7001), "message": "Plus the fee."}
    for reviewer, decision in ((ann, {"type": "approve"}), (bob, edit)):
        answer = reviewer.post(path, json=decision | {"note": "Between us."})
        assert (answer.json()["status"], payee.paid()) == ("pending", [])
    assert ann.post(path, json={"type": "approve", "note": "Between us."}).status_code == 200
    (told,) = agent.told()
    assert (payee.paid(), "Between us" in told) == ([7001], False)


@with_a_server
def test_a_call_beyond_a_budget_asks(agent, payee):
    payee.name = f"capped-{payee.name}"
    payee.send("pay", 9, 8, 7)
    assert "17 spent" in agent.card()["reason"]
    agent.decide(type="reject")
    assert (len(agent.told()), payee.paid()) == (3, [9, 8])


@with_a_server
def test_an_approval_that_a_budget_overtakes_comes_back_and_then_runs(agent, payee, stack):
    payee.name = f"capped-{payee.name}"
    payee.send("pay", 25)
    form = {"type": "approve", "within_budget": "1"}  # as from a card that still showed room
    stack.session("rita").post(f"/calls/{agent.card()['id']}/decide/", data=form)
    assert agent.card()["revision"] == 1 and payee.paid() == []
    agent.decide(type="approve")
    assert (agent.told(), payee.paid()) == (["Paid."], [25])


@with_a_server
def test_a_standing_approval_covers_the_same_call_again(agent, payee):
    payee.send("pay", 50, 50)
    agent.decide(type="approve", standing={"for": "run"}).raise_for_status()
    assert (agent.told(), payee.paid()) == (["Paid."] * 2, [50, 50])


@pytest.mark.parametrize("agent", [Hosted, Python, Node], indirect=True, ids=lambda kind: kind.slug)
def test_a_tool_that_passes_its_approved_values_on_raises_no_second_card(agent, payee):
    payee.send("forward", 50)
    agent.decide(type="approve")
    assert (agent.told(), payee.paid()) == (["Paid."], [50])
    payee.assert_recorded("approved succeeded", "allowed succeeded")
