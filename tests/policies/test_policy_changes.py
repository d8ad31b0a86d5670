import json

import pytest

from gate import Call, Policy
from gate.core.values import digest
from nace_review.agents.models import Agent, PolicyVersion
from nace_review.policies import checks, keys, reading, writing
from nace_review.policies.replay import replay
from nace_review.policies.tightening import loosenings
from tests.support.ledger import agent_with, recorded

TESTERS = 'args.customer.startsWith("TEST-") // not real'
ARGS = {"customer": "TEST-1", "amount": 900}


def live():
    return Agent.objects.get().live_policy


def action(name="pay", **args):
    ruling = live().by_rules(Call(name, args))
    return ruling and ruling.action


def opened(client, query=""):
    """The editor's fields, as a browser would send them."""
    context = client.get(f"/policy/shop/?{query}").context
    draft = context["draft"]
    form = {key: value for key, value in draft.items() if not isinstance(value, list | dict)}
    for key in ("tool", "action", "when", "note", "role"):
        form[f"rule_{key}"] = [rule.get(key, "") for rule in draft["rules"]]
    return form | draft["thresholds"] | {"base": context["base"]}


def apply(client, form):
    page = client.post("/policy/shop/", form)
    client.post("/policy/shop/", form | {"apply": page.context["fingerprint"]})
    return page.text


@pytest.mark.parametrize("stops", ["block", "ask"])
@pytest.mark.parametrize("tool", ["pay", "p*"])
@pytest.mark.parametrize("when", ["", "args.amount > 500 || args.amount < 0"])
def test_an_exception_narrows_the_rule_that_stopped_the_call(olga, stops, tool, when):
    other = {"tool": "pay", "action": "block", "when": "args.amount > 5000"}
    agent = agent_with(rules=[{"tool": tool, "action": stops, "when": when}, other])
    call = recorded(agent, args=ARGS, status="blocked", basis="rule")
    form = opened(olga, f"tool=pay&action=allow&call={call.id}")
    assert form["rule_when"][-1] == 'args.customer == "TEST-1" && args.amount == 900'
    form["rule_when"][-1] = TESTERS
    page = apply(olga, form)
    assert "1 call would lose" in page and "banner-success" not in page
    assert action(customer="TEST-2", amount=800) == "allow"
    assert action(customer="C-1", amount=800) == action(amount=800) == stops
    assert action(customer="TEST-2", amount=9000) == "block"
    assert action("post", **ARGS) == (stops if tool == "p*" else None)


def test_an_exception_without_a_condition_does_not_lift_a_block(olga):
    agent_with(rules=[{"tool": "pay", "action": "block"}])
    page = olga.post("/policy/shop/", opened(olga, "tool=pay&action=allow"))
    assert "say which calls are the exception" in page.text and 'name="apply"' not in page.text


def test_the_link_in_insights_takes_one_tool_out_of_the_ask_rules(olga):
    agent_with(rules=[{"tool": "pay", "action": "ask"}, {"tool": "*", "action": "ask"}])
    apply(olga, opened(olga, "tool=pay&action=allow"))
    assert [str(rule) for rule in live().rules] == ['ask * when !(tool == "pay")', "allow pay"]


def test_trying_a_block_for_some_calls_keeps_the_ask_for_the_rest(olga):
    agent_with(rules=[{"tool": "pay", "action": "ask"}])
    form = opened(olga, "tool=pay&action=block")
    form["rule_when"][-1] = "args.amount > 500"
    apply(olga, form)
    assert (action(amount=900), action(amount=5)) == ("block", "ask")


def test_an_empty_box_for_an_expression_says_what_empty_means(olga):
    agent_with(
        rules=[{"tool": "pay", "action": "ask"}],
        budgets=[{"tool": "pay", "limit": 5, "per": "day"}],
    )
    page = olga.get("/policy/shop/").text
    for meaning in ("always", "calls", "one total"):
        assert f'placeholder="{meaning}, or e.g. args.' in page


def test_a_suggested_condition_holds_no_secret(olga):
    agent = agent_with(rules=[{"tool": "pay", "action": "block"}], secret=["pay.pin"])
    call = recorded(agent, args={"pin": "hunter2", "in": [1]}, status="blocked", basis="rule")
    form = opened(olga, f"tool=pay&action=allow&call={call.id}")
    assert form["rule_when"][-1] == 'args["in"] == [1]'


def test_a_replay_is_not_green_while_a_call_may_lose_a_block(db):
    agent = agent_with(rules=[{"tool": "pay", "action": "block"}])
    recorded(agent, status="blocked", basis="rule", planted=None, ago=60)
    recorded(agent, "look_up", risk=0.1)
    assert replay(agent, Policy()).losses() == ["1 call would lose a block."]
    assert not replay(agent, Policy(), latest=1).harmless
    assert replay(agent, Policy(rules=[{"tool": "*", "action": "block"}]), latest=1).harmless


@pytest.mark.parametrize("basis", ["invalid", "tool_changed", "restored", "ungated"])
def test_the_ledgers_own_rulings_are_not_replayed(shop, basis):
    recorded(shop, status="blocked", basis=basis)
    assert replay(shop, Policy()).calls == 0


def test_a_stored_condition_that_cannot_run_fails_closed_and_shows_its_fault(olga):
    agent = agent_with(max_refusals=9)
    rules = [{"tool": "pay", "action": "block", "when": 'args.to.endswith("x")'}]
    PolicyVersion.objects.filter(id=agent.policy.id).update(document=json.dumps({"rules": rules}))
    assert action(to="y") == "block"
    for path in ("/policy/shop/", "/policy/shop/versions/2/"):
        page = olga.get(path)
        assert page.status_code == 200 and "did you mean endsWith()?" in page.text


def test_a_rollback_keeps_what_is_secret_today(shop, olga):
    agent_with(secret=["pay.pin"], max_refusals=9)
    olga.post("/policy/shop/versions/1/roll-back/", {"base": 2})
    assert (live().secret, live().max_refusals) == (("pay.pin",), 5)


@pytest.mark.parametrize("names", [(), ("messages",), ("null", "a, b")])
def test_user_input_goes_through_the_editor_and_the_file(shop, olga, tmp_path, names):
    apply(olga, opened(olga) | {"user_input": "\r\n".join(names)})
    (file := tmp_path / "policy.yaml").write_text(writing.file_text(Agent.objects.all()))
    assert reading.read(file)[0].policy.user_input == live().user_input == names


def test_more_user_input_is_a_loosening_and_a_misspelt_field_is_warned_of(shop):
    shop.input_schema = {"properties": {"question": {}}}
    wider = Policy(user_input=["questoin"])
    assert loosenings(Policy(), wider) and not loosenings(Policy(), Policy(user_input=[]))
    assert "did you mean question?" in str(*checks.warnings(wider, shop))
    assert not list(checks.warnings(Policy(), shop))


def test_a_plan_from_before_user_input_existed_still_counts():
    later = {"user_input", "kinds", "budgets", "standing"}
    then = Policy().model_dump(mode="json", exclude={"local", *later})
    assert keys.fingerprint(Policy()) == digest(then)


def test_a_condition_that_the_tools_schema_rules_out_is_warned_of(shop):
    shop.tools.update_or_create(name="go", schema={"properties": {"force": {"type": "boolean"}}})
    policy = Policy(rules=[{"tool": "go", "action": "block", "when": 'args.force == "true"'}])
    assert "drop the quotes" in str(*checks.warnings(policy, shop))


def test_an_exception_that_a_stricter_rule_hides_is_warned_of(shop):
    rules = [
        {"tool": "pay", "action": "block"},
        {"tool": "pay", "action": "allow", "when": TESTERS},
    ]
    said = [str(each) for each in checks.warnings(Policy(rules=rules), shop)]
    assert "rules #2: this never applies, since “block pay” is stricter" in said
