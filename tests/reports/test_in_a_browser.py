"""An operator's whole job, on the real product with a stand-in for Drex."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from gate.testing import StandInDrex, gate_answers
from nace_review.example.stories import STORIES
from tests.support.labelled import records, write_lines
from tests.support.programs import wait_for
from tests.support.stack import Stack

expect.set_options(timeout=30_000)
RISKS = {"delete_customer": 0.8, "click": 0.5}
PHONE = {"width": 375, "height": 800}


def assert_fit_for_all(page):
    found = Axe().run(page)
    assert not found.violations_count, found.generate_report()
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"], page.url


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    def score(request):
        return gate_answers(RISKS.get(request["state"]["tool_call"]["name"], 0.1), 0.1, 0.9)

    with (
        StandInDrex(score) as drex,
        Stack(tmp_path_factory.mktemp("site"), demo=True, env={"NACE_BASE_URL": drex.url}) as stack,
    ):
        working = "SELECT bool_or(status IN ('queued', 'running')) IS NOT FALSE FROM runs_run"
        wait_for(lambda: not any(map(any, stack.sql(working))), what="the demo's runs")
        unlisted = "SELECT id FROM ledger_call EXCEPT SELECT id FROM history_listing"
        wait_for(lambda: not stack.sql(unlisted), what="the background job to list their calls")
        yield stack


def test_from_why_was_this_blocked_to_a_replayed_and_applied_rule(stack, browser):
    api = stack.client("rita", "reviewer", "developer")
    (click,) = api.get("/api/v1/calls?status=pending&agent=support").json()["items"]
    api.post(f"/api/v1/calls/{click['id']}/decision", json={"type": "reject"}).raise_for_status()
    page, faults = stack.page(browser, "olga", "operator"), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))

    page.goto("/history/")
    page.get_by_label("Status").select_option("blocked")
    page.get_by_label("Search").fill("C-1188")
    page.get_by_role("button", name="Filter").click()
    expect(page).to_have_url("/history/?q=C-1188&status=blocked")
    page.get_by_role("link", name="delete_customer").click()
    expect(page.get_by_text("Its risk, 0.80, reaches the limit of 0.75.")).to_be_visible()
    page.get_by_role("button", name="Mark as wrong").click()
    expect(page.get_by_text("Marked wrong", exact=True)).to_be_visible()

    page.get_by_role("link", name="Ask", exact=True).click()
    what_if = page.locator("#what-if")
    expect(what_if).to_contain_text("2 of ")
    page.get_by_label("Condition").fill("orders == 'keep'")
    expect(what_if).to_contain_text("did you mean args.orders?")
    page.get_by_label("Condition").fill("args.orders == 'keep'")
    expect(what_if).to_contain_text("1 of ")
    page.get_by_label("Why this change").fill("Closing an account is routine.")
    page.get_by_label("Ask from a risk of (slider)").fill("0.6")
    expect(what_if).to_contain_text("1 call that a person rejected or edited would now be allowed")
    page.get_by_label("Ask from a risk of", exact=True).fill("0.405")
    page.get_by_role("button", name="Add a rule").click()
    page.get_by_label("Tool", exact=True).last.fill("delete_costumer")
    expect(what_if).to_contain_text("matches no known tool")
    page.get_by_label("Remove this rule").last.click()
    expect(what_if).not_to_contain_text("delete_costumer")
    expect(what_if).to_contain_text("1 call would lose a block.")
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_text("Version 2 is live.")).to_be_visible()

    (story,) = (each for each in STORIES if "C-1188" in each.request)
    run = api.post("/api/v1/runs", json={"agent": "support", "input": story.request}).json()
    pending = f"/api/v1/calls?status=pending&run={run['id']}"
    (held,) = wait_for(lambda: api.get(pending).json()["items"], what="the held call")
    page.goto(f"/history/{held['id']}/")
    expect(page.get_by_text("ask delete_customer when args.orders == 'keep'")).to_be_visible()
    page.get_by_role("link", name="version 2").click()
    expect(page.get_by_text("Closing an account is routine.")).to_be_visible()
    expect(page.get_by_text("ask_risk: 0.405").first).to_be_visible()
    page.goto("/policy/support/versions/1/")
    page.get_by_role("button", name="Roll back to version 1").click()
    expect(page.get_by_text("Version 3 is live.")).to_be_visible()
    assert faults == []


def test_an_operator_reads_a_trained_candidate_and_applies_it(stack, browser, tmp_path):
    stack.agent_token("mailer")
    calls = write_lines(tmp_path / "calls.jsonl", records())
    stack.run("judge", "train", calls, "--agent", "mailer", env={"NACE_BASE_URL": ""})
    page = stack.page(browser, "olga", "operator", viewport=PHONE, bypass_csp=True)
    page.goto("/judge/")
    assert_fit_for_all(page)
    page.get_by_role("link", name="fewer asks").click()
    expect(page.get_by_text("may be as high as")).to_be_visible()
    expect(page.get_by_text("rules on nothing while a model is the judge")).to_be_visible()
    assert_fit_for_all(page)
    page.get_by_role("button", name="Apply as a new policy version").click()
    expect(page.get_by_text("olga applied this to mailer as policy version 2")).to_be_visible()


def test_the_pages_are_accessible_and_fit_a_phone(stack, browser):
    page = stack.page(browser, "olga", "operator", viewport=PHONE, bypass_csp=True)
    ((call,),) = stack.sql("SELECT id FROM ledger_call WHERE name = 'click'")
    for path in ("history/", f"history/{call}/", "insights/", "policy/support/?tool=*&action=ask"):
        page.goto(f"/{path}")
        assert_fit_for_all(page)
    page.goto("/history/?tool=click")
    expect(page.get_by_label("Tool")).to_be_visible()
    expect(page.get_by_label("Reviewer")).to_be_hidden()
    page.get_by_role("button", name="More filters").click()
    expect(page.get_by_label("Reviewer")).to_be_visible()


def test_back_shows_a_page_as_it_now_is(stack, browser):
    page = stack.page(browser, "olga", "operator")
    ((call,),) = stack.sql("SELECT id FROM ledger_call WHERE status = 'allowed' LIMIT 1")
    page.goto(f"/history/{call}/?status=allowed")
    stack.sql("UPDATE ledger_call SET marked = 'right' WHERE id = %s", call)
    page.goto("/history/")
    page.go_back()
    expect(page.get_by_role("button", name="Mark as right")).to_have_count(0)
    stack.sql("UPDATE ledger_call SET marked = '' WHERE id = %s", call)

    page.goto("/account/")
    page.get_by_label("What is it for?").fill("once")
    page.get_by_role("button", name="Create token").click()
    page.wait_for_function("() => document.querySelector('#secret')")
    page.wait_for_load_state()
    page.goto("/history/")
    page.go_back()
    expect(page.get_by_role("row").filter(has_text="once")).to_have_count(1)
    expect(page.locator("#secret")).to_have_count(0)


@pytest.mark.parametrize("editor", ["agent", "policy"])
def test_back_to_a_refused_form_brings_what_was_typed(stack, browser, editor):
    page = stack.page(browser, "olga", "operator")
    ((agent,),) = stack.sql("SELECT id FROM agents_agent WHERE slug = 'cleanup'")
    path, wrong, other = {
        "agent": (f"/admin/agents/agent/{agent}/change/", "max_steps", "max_seconds"),
        "policy": ("/policy/cleanup/", "max_refusals", "deadline_seconds"),
    }[editor]
    page.goto(path)
    wrong, other = (page.locator(f"[name={name}]") for name in (wrong, other))
    wrong.fill("-7")
    wrong.evaluate("box => (box.form.noValidate = true)")
    with page.expect_navigation():
        wrong.press("Enter")
    expect(page.locator("body[data-posted] .banner-error")).to_be_visible()
    other.fill("77")
    page.goto("/history/")
    page.go_back()
    expect(wrong).to_have_value("-7")
    expect(other).to_have_value("77")
