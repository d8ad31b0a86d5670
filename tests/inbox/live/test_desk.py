import json

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.inbox.live.agents.puppet import MARKUP
from tests.inbox.live.site import CHORD, button, rows, showing
from tests.support.programs import wait_for

PHONE = {"viewport": {"width": 375, "height": 740}, "has_touch": True}
# Approves twice the moment that a card appears, as a finger still on the key would.
HASTY = """new MutationObserver(() => {
    const press = () => new KeyboardEvent("keydown",
        {key: "Enter", ctrlKey: true, shiftKey: true, bubbles: true});
    for (const event of [press(), press()]) document.body.dispatchEvent(event);
}).observe(document.getElementById("pane"), {childList: true})"""
NOTIFICATIONS = """
window.shown = [];
window.Notification = class {
    static permission = "granted";
    static requestPermission() {}
    constructor(title, {body}) { shown.push(`${title}: ${body}`); }
};
document.hasFocus = () => false;
"""


def assert_accessible(page):
    tags = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa", "best-practice"]
    page.wait_for_function("() => !document.getAnimations().length")
    results = Axe().run(page, options={"runOnly": tags, "resultTypes": ["violations"]})
    assert not results.violations_count, results.generate_report()
    overflowing = """[...document.querySelectorAll("html, .card-scroll, .queue-scroll, #drafts")]
        .filter(box => box.scrollWidth > box.clientWidth).length"""
    assert page.evaluate(overflowing) == 0


def test_two_reviewers_at_once_and_a_draft_that_survives(site, browser):
    call, other = site.hold(), site.hold("bo")
    rita, sam = site.desk(browser), site.desk(browser, "sam")
    button(rita, "Edit").click()
    rita.get_by_label("amount", exact=True).fill("9")
    site.hold("cy")
    expect(rows(rita)).to_have_count(3)
    for link, card in ((1, other), (0, call)):
        rows(rita).nth(link).get_by_role("link").click()
        expect(rita.locator(".card")).to_have_attribute("data-id", card)
    expect(rita.get_by_label("amount", exact=True)).to_have_value("9")

    # Rita's decision is on its way when Sam's lands.
    button(rita, "Review changes").click()
    on_its_way = []
    rita.route("**/decide/", lambda route: on_its_way.append(route))
    button(rita, "Run with these changes").click()
    button(sam, "Approve").click()
    expect(rita.locator("#outcome")).to_contain_text("Approved by sam.")
    on_its_way[0].continue_()
    expect(rita.locator("#problem")).to_have_text("sam has already approved this call.")
    expect(sam.locator("#outcome")).to_contain_text('"amount": 5.0')


def test_drafts_survive_a_reload_but_not_signing_out(site, browser):
    call, other = site.hold(), site.hold("bo")
    page = site.desk(browser, path=f"/calls/{other}/")
    button(page, "Reject").click()
    page.locator("#reject-message").fill("Not Bo.")
    page.goto(f"/calls/{call}/")
    button(page, "Edit").click()
    page.get_by_label("amount", exact=True).fill("nine")
    page.reload()
    expect(page.get_by_label("amount", exact=True)).to_have_value("nine")
    page.locator(f".queue-row[data-id='{other}'] a").click()
    expect(page.locator("#reject-message")).to_have_value("Not Bo.")
    assert [site.call(each)["status"] for each in (call, other)] == ["pending"] * 2
    button(page, "Sign out").click()
    page.wait_for_url("**/login/**")
    page.wait_for_function("() => !JSON.stringify(sessionStorage).includes('Not Bo.')")


@pytest.mark.parametrize(("next_person", "typed"), [("rita", "Not Ann."), ("rob", "")])
def test_a_draft_outlasts_the_session_only_for_whoever_typed_it(site, browser, next_person, typed):
    path = f"/calls/{site.hold()}/"
    page, later = site.desk(browser, path=path), site.page(browser, next_person, "reviewer")
    button(page, "Reject").click()
    page.locator("#reject-message").fill("Not Ann.")
    page.context.clear_cookies()
    page.reload()
    page.wait_for_url("**/login/**")
    page.context.add_cookies(later.context.cookies())
    page.goto(path)
    expect(page.locator("#link-state")).to_have_text("Live")
    expect(page.locator("#reject-message")).to_have_value(typed)


def test_a_half_typed_answer_survives_a_reload_unsent(site, browser):
    run = site.play(["consult", {"question": "Which colour?"}])
    page = site.desk(browser)
    box = page.locator("[data-draft=answer] textarea")
    box.fill("Dark gr")
    page.reload()
    expect(box).to_have_value("Dark gr")
    assert site.stack.sql("SELECT status FROM runs_interrupt WHERE run_id = %s", run) == [
        ("pending",)
    ]


def test_a_breakpoint_shows_what_the_run_did_and_goes_on(site, browser):
    run = site.start("stepper", "Announce it.")
    page = site.desk(browser)
    expect(page.locator(".card")).to_contain_text("We launch on Monday.")
    expect(page.locator(".card")).to_contain_text("Next step: publish")
    button(page, "Continue the run").click()
    expect(page.locator("#outcome")).to_contain_text("Answered by rita.")
    done = wait_for(lambda: site.api.get(f"/api/v1/runs/{run}").json()["output"], what="its end")
    assert done["messages"][-1]["content"] == "Published."


def test_the_keyboard_does_everything_but_decide_a_card_unseen(site, browser):
    calls = [site.hold(name) for name in "abcde"]
    page = site.desk(browser)
    press, outcome = page.keyboard.press, page.locator("#outcome")
    press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Next and previous card")
    press("Escape")
    page.evaluate(HASTY)

    showing(page, calls[0])
    for key in CHORD.split("+"):
        page.keyboard.down(key)
    expect(outcome).to_contain_text("It ran")
    page.locator("[data-next]").dispatch_event("click")
    showing(page, calls[1])
    page.keyboard.down("Enter")  # still held, so this is a repeat
    for key in CHORD.split("+"):
        page.keyboard.up(key)

    page.keyboard.down("r")
    page.keyboard.down("r")
    page.keyboard.up("r")
    page.keyboard.type("ask Jake")
    press("Enter")
    expect(outcome).to_contain_text("Rejected by rita.")
    expect(outcome.locator("blockquote")).to_have_text("ask Jake")

    for key, index in (("j", 2), ("j", 3), ("k", 2)):
        press(key)
        expect(page.locator(".card")).to_have_attribute("data-id", calls[index])
    press("e")
    expect(page.get_by_label("to", exact=True)).to_be_focused()
    press("End")
    page.keyboard.type("y")
    press("Enter")
    expect(button(page, "Run with these changes")).to_be_enabled()
    press(CHORD)
    expect(outcome).to_contain_text('"to": "cy"')

    for call in calls[3:]:
        press("j")
        expect(page.locator(".card")).to_have_attribute("data-id", call)
        press("x")
    press("r")
    press("Tab")
    page.keyboard.type("Both are tests.")
    press("Tab")
    press("Enter")
    expect(page.locator("#toast")).to_have_text("Rejected 2 calls.")
    statuses = [site.call(call)["status"] for call in calls]
    assert statuses == ["approved", "rejected", "edited", "rejected", "rejected"]


def test_nothing_moves_under_the_pointer(site, browser):
    first, second = site.hold(), site.hold()
    page = site.desk(browser)
    row = page.locator(f".queue-row[data-id='{second}']")
    row.hover()
    place = row.bounding_box()
    site.decide(first)
    site.hold()
    expect(rows(page)).to_have_count(3)
    expect(page.locator(".gone")).to_have_count(1)
    assert row.bounding_box() == place
    page.mouse.move(900, 400)
    expect(rows(page)).to_have_count(2)


def test_filters_hold_for_cards_that_arrive_later(site, browser):
    site.hold()
    page = site.desk(browser)
    site.start("support", "delete him")
    expect(rows(page)).to_have_count(2)
    page.get_by_label("Tool", exact=True).select_option("delete_customer")
    site.hold()
    expect(page).to_have_title("(3) Inbox · Nace Review")
    expect(rows(page).locator(".row-name")).to_have_text(["delete_customer"])
    assert page.url.endswith("?tool=delete_customer")


def test_a_phone_shows_the_list_then_the_card(site, browser):
    call = site.held(site.start("support", "Get my invoice"))
    page = site.desk(browser, color_scheme="dark", timezone_id="Asia/Tokyo", **PHONE)
    expect(page.locator(".card")).to_be_hidden()
    assert "GMT+9" in rows(page).locator("time").get_attribute("title")
    assert_accessible(page)
    rows(page).get_by_role("link").tap()
    showing(page, call)
    assert_accessible(page)
    button(page, "Earlier screenshot").tap()
    page.get_by_alt_text("Screenshot 1 of 2").tap()
    expect(page.get_by_role("dialog").get_by_alt_text("Screenshot 1 of 2")).to_be_visible()
    button(page, "Close").tap()
    expect(page.locator("dialog.zoomed")).to_have_count(0)
    page.get_by_alt_text("Screenshot 1 of 2").tap()
    page.go_back()
    expect(page.get_by_role("dialog")).to_have_count(0)
    rows(page).get_by_role("link").tap()
    showing(page, call)
    expect(page.locator("#headline")).to_be_focused()
    button(page, "Reject").tap()
    button(page, "Reject call").tap()
    button(page, "Next").tap()
    expect(page.get_by_text("Nothing is waiting.")).to_be_visible()


def test_markup_stays_text_in_every_field_that_an_agent_writes(site, browser):
    page = site.desk(browser)
    text = f"{MARKUP} https://evil.example/x \u202e\x00"
    site.play(
        ["read", {"text": text}], [MARKUP, {MARKUP: text, "sql": MARKUP, "in": [{MARKUP: 1}]}]
    )
    expect(page.locator("#headline")).to_contain_text(MARKUP)
    expect(rows(page)).to_contain_text(MARKUP)
    expect(page.locator(".arguments .esc").first).to_have_text("\\u202e\\u0000")
    expect(page.locator(".cautions")).to_contain_text("invisible characters")
    button(page, "Edit").click()
    page.get_by_label("sql").fill(f"{MARKUP}!")
    assert_accessible(page)
    button(page, "Review changes").click()
    page.locator("#edit-message").fill(MARKUP)
    button(page, "Run with these changes").click()
    expect(page.locator("#outcome .code")).to_contain_text(MARKUP)
    expect(page.locator("main img, main script")).to_have_count(0)


def test_a_graphs_own_question_gets_a_form(site, browser):
    page = site.desk(browser)
    form = {"type": "object", "properties": {"seats": {"type": "integer", "minimum": 1}}}
    run = site.play(
        ["consult", {"question": MARKUP, "form": form}], ["pay", {"to": "a", "amount": 1}]
    )
    expect(page.locator(".prompt")).to_have_text(MARKUP)
    page.get_by_label("seats").fill("0")
    button(page, "Send answer").click()
    expect(page.locator(".errorlist")).to_contain_text("at least 1")
    page.get_by_label("seats").fill("2")
    button(page, "Send answer").click()
    expect(page.locator("#outcome")).to_contain_text("Answered by rita.")
    site.held(run)
    sql = """SELECT shown FROM ledger_result JOIN ledger_call ON id = call_id
    WHERE run_id = %s AND name = 'consult'"""
    assert json.loads(site.stack.sql(sql, run)[0][0])["text"] == '{"seats": 2}'


def test_a_tab_in_the_background_notifies_without_the_arguments(site, browser):
    page = site.desk(browser, script=NOTIFICATIONS)
    button(page, "Notify me in this browser").click()
    call = site.hold("a-private-name")
    page.wait_for_function("() => shown.length")
    assert page.evaluate("shown") == ["A new card needs a decision: puppet: pay"]
    site.stack.sql("UPDATE ledger_call SET deadline = now() + '4 minutes' WHERE id = %s", call)
    site.clone(call, 1)
    page.wait_for_function("() => shown.includes('A call is about to expire: puppet: pay')")
