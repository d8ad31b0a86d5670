"""What a person typed or ticked outlasts reloads, Back and new calls, and a click counts once."""

from playwright.sync_api import expect

from tests.inbox.live.site import button, rows, showing
from tests.inbox.live.test_desk import assert_accessible

FAMILY = "Merci\u00a0! \U0001f468\u200d\U0001f469\u200d\U0001f467"


def test_an_edit_keeps_its_paragraphs_and_its_reason(site, browser):
    call = site.hold(note=FAMILY)
    page = site.desk(browser)
    expect(page.locator(".card")).not_to_contain_text("invisible characters")
    button(page, "Edit").click()
    note, reason = page.get_by_label("note", exact=True), page.locator("#edit-message")
    expect(note).to_have_value(FAMILY)
    note.fill("One.\n\nTwo.")
    note.press("Enter")
    reason.fill("Too curt.")
    page.locator("#edit-note").fill("Asked Bo.")
    button(page, "Keep editing").click()
    note.press("Escape")
    with page.expect_response("**/edit/"):
        page.reload()
    expect(note).to_be_attached()
    expect(note).to_be_hidden()
    button(page, "Edit").click()
    button(page, "Review changes").click()
    expect(reason).to_have_value("Too curt.")
    expect(page.locator("#edit-note")).to_have_value("Asked Bo.")
    button(page, "Run with these changes").click()
    expect(page.locator("#outcome")).to_be_visible()
    assert site.call(call)["edited_args"]["note"] == "One.\n\nTwo."


def test_a_ticked_row_stays_when_others_push_it_off_the_page(site, browser):
    call = site.hold()
    page = site.desk(browser)
    page.keyboard.press("x")
    site.clone(call, 60)
    site.stack.sql("UPDATE ledger_call SET concern = 1 WHERE key LIKE 'copy%%' AND id != %s", call)
    page.evaluate("dispatchEvent(new Event('online'))")
    expect(rows(page)).to_have_count(51)
    page.keyboard.press("r")
    dialog = page.get_by_role("dialog", name="Reject 1 call")
    expect(dialog.get_by_role("listitem")).to_contain_text(['to: "ann"'])
    assert_accessible(page)
    page.keyboard.type("No.\n")
    expect(page.locator("#toast")).to_have_text("Rejected 1 call.")
    assert site.call(call)["status"] == "rejected"


def test_back_and_the_filters_keep_in_step_with_the_address(site, browser):
    first, second = site.hold(), site.hold("bo")
    page = site.desk(browser)
    rows(page).nth(1).get_by_role("link").click()
    showing(page, second)
    for key in ("/", "Tab", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page).to_have_url(f"/calls/{second}/?tool=pay")
    expect(page.locator("#headline")).to_be_focused()
    page.keyboard.press("?")
    page.go_back()
    showing(page, first)
    expect(page.get_by_label("Tool", exact=True)).to_have_value("")
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_a_slow_double_click_claims_a_card_and_does_not_release_it(site, browser):
    site.hold()
    page, sent = site.desk(browser), []
    button(page, "Claim").click()
    button(page, "Release").hover()
    page.on("request", lambda request: "assign" in request.url and sent.append(request))
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.reload()
    expect(page.get_by_text("You have this.")).to_be_visible()
    assert sent == []


def test_a_policy_draft_outlasts_back_and_the_session_and_is_applied_once(site, browser):
    page = site.page(browser, "olga", "operator", timezone_id="Asia/Kathmandu")
    page.goto("/policy/puppet/")
    page.get_by_role("button", name="Add a rule").click()
    tool = page.locator("#rules").get_by_label("Tool", exact=True).last
    tool.fill("wire")
    page.get_by_label("Why this change").fill("New tool.")
    page.goto("/insights/")
    expect(page.get_by_text("those of Asia/Kat")).to_be_visible()
    page.go_back()
    expect(tool).to_have_value("wire")

    session = page.context.cookies()
    page.context.clear_cookies(name="nace_session")
    tool.fill("wire_out")
    page.wait_for_url("**/login/**")
    page.context.add_cookies(session)
    page.goto("/policy/puppet/")
    expect(tool).to_have_value("wire_out")
    expect(page.get_by_label("Why this change")).to_have_value("New tool.")
    button(page, "Apply").dblclick()
    expect(page.locator(".messages")).to_contain_text("is live.")
    expect(page.locator("#resumed")).to_be_hidden()


def test_a_doubt_goes_once_the_outcome_is_known(site, browser):
    call = site.hold()
    page = site.desk(browser)
    showing(page, call)

    def lose_the_answer(route):
        route.fetch()
        route.abort()

    page.route("**/decide/", lose_the_answer)
    button(page, "Reject").click()
    button(page, "Reject call").click()
    expect(page.locator("#outcome")).to_contain_text("Rejected")
    expect(page.locator("#problem")).to_be_hidden()


def test_an_export_takes_filters_that_are_typed_and_not_sent(site, browser):
    page = site.desk(browser)
    page.goto("/history/")
    page.get_by_label("Tool").fill("refund")
    link = page.get_by_role("link", name="Export CSV")
    assert link.get_attribute("href").endswith("/history/calls.csv?tool=refund")


def test_a_form_outlasts_a_reload_and_the_session_and_is_forgotten_once_saved(site, browser):
    page, address = site.page(browser, "olga", "operator"), "/front-desks/front-desk/intent/"
    page.goto(address)
    page.get_by_label("Name").fill("greeting")
    page.get_by_label("Goes to").select_option(label="Support agent")
    page.get_by_label("Examples").fill("Hello\nGood morning")
    page.reload()
    session = page.context.cookies()
    page.context.clear_cookies(name="nace_session")
    button(page, "Save").click()
    page.wait_for_url("**/login/**")
    page.context.add_cookies(session)
    page.goto(address)
    expect(page.get_by_text("you typed and did not send")).to_be_visible()
    expect(page.get_by_label("Examples")).to_have_value("Hello\nGood morning")
    button(page, "Save").dblclick()
    page.wait_for_url("**/front-desk/")
    expect(page.get_by_role("row", name="greeting")).to_contain_text("Support agent")
    page.goto(address)
    expect(page.get_by_label("Name")).to_have_value("")


def test_an_agents_page_keeps_what_was_typed_until_it_is_discarded_or_saved_once(site, browser):
    page = site.page(browser, "olga", "operator")
    page.goto("/agents/")
    page.get_by_role("link", name="Cleanup agent").click()
    description = page.get_by_label("Description")
    page.wait_for_load_state()
    description.fill("Tidies up.")
    page.reload()
    expect(description).to_have_value("Tidies up.")
    button(page, "Discard it").click()
    page.reload()
    expect(description).to_have_value("")
    description.fill("Sweeps.")
    button(page, "Save").dblclick()
    expect(page.locator(".messages")).to_have_text("Cleanup agent is saved.")
    expect(button(page, "Discard it")).to_have_count(0)
