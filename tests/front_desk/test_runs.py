"""The demo's front desk on a real server, with the real encoder."""

from functools import partial

import pytest
from langgraph_sdk import get_sync_client
from playwright.sync_api import expect

from nace_review.example.prompts import TWO_PARTS, UNCLEAR
from tests.agents.runs import Runs
from tests.support.programs import wait_for
from tests.support.stack import Stack

HELD = "Where is order 58213? Also, refund customer C-2207 $7740 for the broken lamps."


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    stack = Stack(tmp_path_factory.mktemp("desk"), demo=True, env={"NACE_REVIEW_ENCODER": ""})
    with stack:
        yield Runs(stack)


@pytest.fixture
def runs(encoder, server):
    return server


def children(runs, parent):
    query = (
        "SELECT intent, status, run_id::text FROM front_desk_child JOIN runs_run r ON r.id = run_id"
    )
    return runs.stack.sql(f"{query} WHERE routing_id = %s ORDER BY intent", parent)


def status(runs, run):
    return runs.developer.get(f"/api/v1/runs/{run}").json()["status"]


def held(runs):
    """A run whose refund waits for two people, and that refund's run."""
    run = runs.start("front-desk", HELD)
    wait_for(lambda: [each[1] for each in children(runs, run)] == ["succeeded", "waiting"])
    wait_for(lambda: status(runs, run) == "waiting")
    return run, children(runs, run)[1][2]


def test_a_request_is_split_between_two_agents_and_their_answers_are_gathered(runs):
    run = runs.start("front-desk", TWO_PARTS)
    order, refund = runs.answer(run).split("\n\n")
    assert "58213" in order and "Refunded $20.00" in refund
    child = runs.developer.get(f"/api/v1/runs/{children(runs, run)[1][2]}").json()
    assert (child["agent"], child["started_by"]) == ("payments", "dev")
    ((sent,),) = runs.stack.sql("SELECT input::json FROM runs_run WHERE id = %s", child["id"])
    context, clause = sent["messages"]
    assert TWO_PARTS in context["content"] and context["lc_source"]
    assert clause == {
        "role": "user",
        "content": "refund customer C-2207 $20 for the scratched shelf",
    }


def test_a_client_of_the_agent_server_waits_for_the_children_and_answers_the_question(runs):
    url, key = f"{runs.stack.url}/langgraph", runs.stack.token("both", "developer", "reviewer")
    with get_sync_client(url=url, api_key=key) as client:
        thread = client.threads.create()["thread_id"]
        ask = partial(client.runs.wait, thread, "front-desk")
        state = ask(input={"messages": [{"role": "user", "content": TWO_PARTS}]})
        assert "Refunded $20.00" in state["messages"][-1]["content"]
        state = ask(input={"messages": [{"role": "user", "content": UNCLEAR}]})
        assert state["__interrupt__"][0]["value"]["type"] == "nace_routing"
        state = ask(command={"resume": {"1": "order_status"}})
        assert "I only know these requests" in state["messages"][-1]["content"]


def test_what_is_out_of_scope_starts_nothing(runs):
    run = runs.start("front-desk", "Who won the world cup?")
    assert runs.answer(run).startswith("No agent here takes this") and not children(runs, run)


def test_the_tree_follows_its_children_while_the_page_is_open(runs, browser):
    run, refund = held(runs)
    page = runs.stack.page(browser, "omar", "operator")
    page.goto(f"/runs/{run}/")
    expect(page.locator(".run-tree ul")).to_contain_text("Waiting")
    runs.developer.post(f"/api/v1/runs/{refund}/cancel").raise_for_status()
    expect(page.locator(".run-tree ul")).to_contain_text("Cancelled", timeout=30_000)


def test_cancelling_the_parent_cancels_its_children_and_their_cards(runs):
    run, refund = held(runs)
    assert runs.stack.sql("SELECT lease FROM runs_run WHERE id = %s", run) == [(None,)]
    runs.developer.post(f"/api/v1/runs/{run}/cancel").raise_for_status()
    assert (status(runs, refund), runs.statuses(refund)) == ("cancelled", {"refund": "cancelled"})


def test_a_crash_starts_no_child_twice_and_a_child_that_fails_is_reported(runs):
    run, refund = held(runs)
    before = children(runs, run)
    # As if its worker had died between starting the children and pausing.
    lapsed = "status = 'running', lease = gen_random_uuid(), lease_until = now()"
    runs.stack.sql(f"UPDATE runs_run SET {lapsed} WHERE id = %s", run)
    wait_for(lambda: status(runs, run) == "waiting")
    assert children(runs, run) == before
    runs.developer.post(f"/api/v1/runs/{refund}/cancel").raise_for_status()
    assert "did not finish the part about refund. Cancelled by dev." in runs.answer(run)


def test_a_person_settles_an_unclear_clause_with_a_key_and_it_becomes_an_example(runs, browser):
    run = runs.start("front-desk", f"Where is order 58213? Also, {UNCLEAR}")
    (asked,) = runs.developer.get(f"/api/v1/runs/{run}/wait").json()["interrupts"]
    wrong = runs.reviewer.post(
        f"/api/v1/interrupts/{asked['id']}/answer", json={"value": {"2": "x"}}
    )
    assert wrong.status_code == 422 and not children(runs, run)
    page = runs.stack.page(browser, "olga", "reviewer", "operator")
    page.goto(f"/interrupts/{asked['id']}/")
    expect(page.locator(".queue-row [aria-current]")).to_contain_text("Who takes “Customer C-1042")
    expect(page.locator("mark.unsure")).to_have_text(UNCLEAR.rstrip("."))
    expect(page.locator("[data-decides]")).not_to_have_attribute("aria-disabled", "true")
    page.keyboard.press(page.locator(".routes [value=refund]").get_attribute("aria-keyshortcuts"))
    page.keyboard.press("Control+Shift+Enter")
    runs.answer(run)
    assert [each[0] for each in children(runs, run)] == ["order_status", "refund"]
    page.goto(f"/runs/{run}/")
    expect(page.locator(".run-tree a")).to_have_text(
        ["Front desk", "Support agent", "Payments agent"]
    )
    expect(page.get_by_text("refund takes “Customer C-1042")).to_be_visible()
    page.goto("/front-desks/front-desk/")
    expect(page.get_by_text("refund, by olga")).to_be_visible()
    page.goto("/front-desks/front-desk/intent/?name=refund")
