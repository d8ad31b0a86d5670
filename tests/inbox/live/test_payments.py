"""Budgets, context and standing approvals, through the pages, the API and the terminal."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.programs import wait_for
from tests.support.stack import Stack

POLICY = {
    "rules": [{"tool": "*", "action": "ask", "when": 'context.tier != "own"'}],
    "budgets": [{"tool": "refund", "sum": "args.amount", "limit": 200, "per": "run"}],
}
CONTEXT = {"tier": "gold", "api_key": "sk-live-1234567890abcdefgh"}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("payments")) as stack:
        stack.till = stack.client(token=stack.agent_token("till"))
        (stack.folder / "nace-policy.yaml").write_text(json.dumps({"agents": {"till": POLICY}}))
        stack.run("policy", "apply")
        yield stack


@pytest.fixture
def make(stack):
    """Makes a call in this test's run."""

    def post(path, **body):
        return stack.till.post(f"/api/v1/outside/{path}", json=body).raise_for_status().json()

    run, keys = f"runs/{post('runs', context=CONTEXT)['id']}", iter(range(99))

    def make(name, **args):
        said = [{"role": "user", "content": f"Please {name}: {json.dumps(args)}"}]
        return post(f"{run}/calls/wait", key=str(next(keys)), name=name, args=args, messages=said)

    make.start = lambda call: post(f"{run}/calls/{call['id']}/start")
    yield make
    post(f"{run}/end")


def press(page, name):
    button = page.get_by_role("button", name=name).first
    expect(button).not_to_have_attribute("aria-disabled", "true")
    button.click()


def test_a_card_that_showed_room_does_not_approve_going_over(stack, make, browser):
    first, second = make("refund", amount=150), make("refund", amount=60)
    page = stack.page(browser, "rita", "reviewer")
    page.goto(f"/calls/{second['id']}/")
    expect(page.locator("#budgets")).to_contain_text("0 spent. This call makes it 60 of 200.")
    expect(page.locator(".card-side")).to_contain_text("gold")
    assert CONTEXT["api_key"] not in page.content()
    api = stack.client("omar", "reviewer")
    api.post(f"/api/v1/calls/{first['id']}/decision", json={"type": "approve"})
    assert make.start(first)["next"] == "run"

    press(page, "Approve")
    expect(page.locator("#outcome")).to_contain_text("Approved by rita")
    assert make.start(second)["next"] == "wait"
    expect(page.locator("#budgets")).to_contain_text("150 spent. This call makes it 210 of 200.")
    explained = api.get(f"/api/v1/calls/{second['id']}/explanation").json()
    assert [(b["spent"], b["after"], b["over"]) for b in explained["budgets"]] == [(150, 210, True)]
    assert explained["context"] == {"tier": "gold", "api_key": "••••••"}
    press(page, "Approve")
    wait_for(lambda: make.start(second)["next"] == "run")


def test_a_standing_approval_is_given_on_a_card_made_a_rule_and_revoked(stack, make, browser):
    def mail(to, body):
        return make("send_email", to=to, subject="Hello", body=body)

    first = mail("ann@example.com", "One")
    page = stack.page(browser, "olga", "reviewer", "operator")
    page.goto(f"/calls/{first['id']}/")
    press(page, "Allow similar")
    page.get_by_role("radio", name="mail to ann@example.com").check()
    press(page, "Approve these")
    expect(page.locator("#outcome")).to_contain_text("olga gave a standing approval")
    covered = mail("ann@example.com", "Two")
    assert (covered["next"], mail("bo@example.com", "Two")["next"]) == ("run", "wait")

    page.goto(f"/history/{covered['id']}/")
    page.get_by_role("link", name="a standing approval").click()
    expect(page.get_by_role("heading", name="It has covered 1 call")).to_be_visible()
    page.get_by_role("link", name="Try as a rule").click()
    expect(page.locator("#what-if")).to_contain_text("rule: allow send_email when")
    expect(page.locator("#what-if")).to_contain_text("1 call would lose a person's review")
    page.get_by_role("link", name="Standing", exact=True).click()
    page.get_by_role("button", name="Revoke").click()
    expect(page.get_by_text("None is in force")).to_be_visible()
    assert mail("ann@example.com", "Three")["next"] == "wait"


def test_one_is_given_listed_and_revoked_from_a_terminal(stack, make):
    env = {"NACE_REVIEW_URL": stack.url, "NACE_REVIEW_TOKEN": stack.token("rita", "reviewer")}
    held = make("refund", amount=5)["id"]

    def say(*words):
        done = stack.run(*words, env=env, check=False)
        return done.stdout + done.stderr

    assert "0 spent, 5 with this call" in say("explain", held)
    assert "takes only: run, thread" in say("approvals", "approve", held, "--for", "day")
    say("approvals", "approve", held, "--for", "run", "--when", "args.amount < 150")
    assert [make("refund", amount=n)["next"] for n in (149, 150, 52)] == ["run", "wait", "wait"]
    assert "it has covered 1 call" in say("approvals", "standing")
    assert "Revoked" in say("approvals", "revoke", held)
    assert make("refund", amount=1)["next"] == "wait"


def test_a_budget_goes_through_the_editor_and_the_file_unchanged(stack, browser):
    page = stack.page(browser, "olga", "operator")
    page.goto("/policy/till/")
    page.get_by_role("button", name="Add a budget").click()
    row = page.locator("#budgets > li").last
    row.get_by_label("Tool").fill("pay")
    expect(page.locator("#what-if")).to_contain_text("budgets #2 limit")
    row.get_by_label("Limit").fill("2.5")
    expect(page.locator("#what-if")).to_contain_text("budget: ask beyond 2.5 pay calls per run")
    expect(page.locator("#what-if")).not_to_contain_text("200 in refund")
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_text("is live.")).to_be_visible()
    stack.run("policy", "init", "--force")
    assert "limit: 2.5" in (stack.folder / "nace-policy.yaml").read_text()
    assert "budget:" not in stack.run("policy", "plan").stdout
