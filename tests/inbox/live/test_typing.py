"""Whatever is typed, wherever the desk stands, no run goes on. Only the chord or a click does."""

import json
import random

import pytest
from playwright.sync_api import expect

from tests.inbox.live.site import CHORD, button, showing
from tests.inbox.live.test_desk import PHONE, assert_accessible
from tests.support.programs import wait_for

WORDS = "just not this account a duplicate keep every ask Jake REALLY xa za? zażółć €5 нет 重複"
BREAKS = ["Space"] * 4 + ["Tab", "Tab", "Shift+Tab", "Enter", "Shift+Enter", "Control+Enter"]
BREAKS += ["Meta+Enter"]
# Notes each request that would let a run go on. No decision is sent, so the state holds. Links do
# not load a page, since that would end the test, nor open a window, as Shift+Enter on one does.
SPY = """
window.sent = [];
const real = fetch;
window.fetch = (url, options) => {
    const body = options.body ?? new URLSearchParams();
    if (!/decide|reject|answer/.test(url) || body.has("step")) return real(url, options);
    if (!url.includes("reject") && body.get("type") !== "reject") sent.push(url);
    return Promise.resolve(new Response("Kept back.", {status: 409}));
};
const leaves = "a, .topbar button";
addEventListener("click", (event) => event.target.closest(leaves) && event.preventDefault());
"""


def type_prose(keyboard, browser, rng):
    for _ in range(rng.randint(0, 2)):
        keyboard.press(rng.choice(BREAKS))
    for word in rng.choices(WORDS.split(), k=rng.randint(1, 4)):
        if word == "重複":
            browser.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Process"})
            composing = {"text": "ちょうふく", "selectionStart": 5, "selectionEnd": 5}
            browser.send("Input.imeSetComposition", composing)
            keyboard.press("Enter")
            keyboard.insert_text(word)
            continue
        for letter in word:
            alt_gr = 3 if letter in "żółć€" else 0  # Windows reports it as Ctrl and Alt
            key = {"key": letter, "text": letter, "modifiers": alt_gr or 8 * letter.isupper()}
            browser.send("Input.dispatchKeyEvent", {"type": "keyDown", **key})
        keyboard.press(rng.choice(BREAKS))


def hold_up_cards(page):
    """Returns a function that lets them through."""
    waiting = []
    page.route("**/*part=card", lambda route: waiting.append(route))

    def release():
        wait_for(lambda: page.wait_for_timeout(10) or waiting, what="a request for a card")
        for route in waiting:
            route.continue_()
        page.unroute("**/*part=card")

    return release


def a_call(site, page):
    showing(page, site.hold())


def a_repeat(site, page):
    call = site.hold()
    site.stack.sql("UPDATE ledger_call SET basis = 'unknown_outcome' WHERE id = %s", call)
    page.reload()
    showing(page, call)


def a_response(site, page):
    call = site.hold()
    site.stack.sql("UPDATE ledger_call SET choices = %s WHERE id = %s", '["respond"]', call)
    page.reload()
    expect(button(page, "Send response")).to_be_enabled()


def a_card_that_a_colleague_decided(site, page):
    showing(page, call := site.hold())
    site.hold("bo")
    site.decide(call)
    expect(page.locator("#outcome")).to_be_visible()


def a_card_that_is_loading(site, page):
    a_call(site, page)
    site.hold("bo")
    expect(page.locator(".queue-row")).to_have_count(2)
    hold_up_cards(page)
    page.keyboard.press("j")


def a_question(site, page):
    form = {"type": "object", "properties": {"why": {"type": "string"}}}
    site.play(["consult", {"question": "Why?", "form": form}])
    expect(button(page, "Send answer")).to_be_enabled()


def a_breakpoint(site, page):
    site.start("stepper", "Announce it.")
    expect(button(page, "Continue the run")).to_be_enabled()


def the_diff_of_an_edit(site, page):
    a_call(site, page)
    button(page, "Edit").click()
    page.get_by_label("amount", exact=True).fill("9")
    button(page, "Review changes").click()
    expect(button(page, "Run with these changes")).to_be_enabled()


def a_dialog(site, page):
    a_call(site, page)
    page.keyboard.press("?")


def keys_turned_off(site, page):
    a_dialog(site, page)
    page.locator("#keys-on").uncheck()
    button(page, "Close").click()


def no_card(site, page):
    pass


STATES = [a_call, a_repeat, a_card_that_a_colleague_decided, a_card_that_is_loading, a_question]
STATES += [a_breakpoint, the_diff_of_an_edit, a_response, a_dialog, keys_turned_off, no_card]
FOCUS = "(found, n) => found[n % found.length]?.focus()"
PLACES = ["[data-decides]", "#drafts :is(input, textarea)", ".eyebrow a", "#headline", ".btn"]


@pytest.mark.parametrize("state", STATES, ids=lambda state: state.__name__)
def test_no_sentence_lets_a_run_go_on(site, browser, state):
    page, rng = site.desk(browser, script=SPY), random.Random(state.__name__)
    state(site, page)
    typist = page.keyboard, page.context.new_cdp_session(page), rng
    type_prose(*typist)
    for place in PLACES * 2:
        if page.locator("#tray").is_visible():
            page.keyboard.press("Escape")
        page.locator(place).filter(visible=True).evaluate_all(FOCUS, rng.randrange(100))
        type_prose(*typist)
    assert page.evaluate("sent") == []


@pytest.mark.parametrize("state", [a_call, a_question, a_breakpoint, the_diff_of_an_edit])
def test_enter_and_space_point_to_the_chord_which_sends(site, browser, state):
    page = site.desk(browser, script=SPY)
    state(site, page)
    page.locator("[data-decides]").filter(visible=True).focus()
    for key in ("Space", "Enter", "Control+Enter"):
        page.keyboard.press(key)
    expect(page.locator("#problem")).to_contain_text("or press Ctrl+Shift+Enter")
    assert page.evaluate("sent") == []
    page.keyboard.press(CHORD)
    assert len(page.evaluate("sent")) == 1


def test_the_chord_does_not_approve_after_a_reason(site, browser):
    page = site.desk(browser, script=SPY)
    a_call(site, page)
    for words, told in (("not this one", "#tray"), ("rNO!", "#toast")):
        page.keyboard.type(words)
        page.keyboard.press(CHORD)
        expect(page.locator(told).filter(visible=True)).to_contain_text("Nothing")
        page.keyboard.press("Escape")
    assert page.evaluate("sent") == []


@pytest.mark.parametrize(
    ("state", "why"),
    [
        (a_card_that_a_colleague_decided, "This card no longer waits. Rejected by admin."),
        (a_question, "This card can’t be rejected."),
        (no_card, "No card is open."),
    ],
)
def test_an_r_that_cannot_act_says_why_and_keeps_the_words(site, browser, state, why):
    page = site.desk(browser)
    state(site, page)
    url = page.url
    page.keyboard.type("rjust not this account\n")
    expect(page.locator("#tray-why")).to_have_text(why)
    expect(page.get_by_label("What you typed")).to_have_value("just not this account")
    assert page.url == url
    assert_accessible(page)


@pytest.mark.parametrize(("key", "field"), [("r", "#reject-message"), ("e", "#drafts :focus")])
def test_a_key_waits_for_its_card_with_the_words_that_follow(site, browser, key, field):
    first, second = site.hold(), site.hold("")
    page = site.desk(browser, path=f"/calls/{first}/?order=age")
    release = hold_up_cards(page)
    page.keyboard.type(f"j{key}this is a duplicate\n")
    release()
    expect(page.locator(f".card[data-id='{second}'] {field}")).to_have_value("this is a duplicate")
    expect(page.locator("#problem")).to_contain_text("Nothing was sent")
    expect(page.locator("#tray")).to_be_hidden()
    assert [site.call(each)["status"] for each in (first, second)] == ["pending"] * 2


def test_a_rejection_that_comes_too_late_says_so(site, browser):
    page = site.desk(browser)
    showing(page, call := site.hold())
    page.keyboard.type("rnot this")
    site.decide(call, "approve")
    expect(page.locator("#outcome")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.locator("#problem")).to_contain_text("no longer waits. Approved by admin.")


def test_an_edit_that_comes_back_reopens_on_the_card_and_in_the_list(site, browser):
    page = site.desk(browser)
    showing(page, call := site.hold())
    edit = """INSERT INTO ledger_decision (id, call_id, type, reviewer, created_at, message, args)
    VALUES (%s, %s, 'edit', 'sam', now(), '', '{"to": "bo", "amount": 7}')"""
    site.stack.sql(edit, call, call)
    change = "UPDATE ledger_call SET status = %s, decision_id = id WHERE id = %s"
    site.stack.sql(change, "edited", call)
    expect(page.locator("#outcome")).to_be_visible()
    site.stack.sql(
        "UPDATE ledger_decision SET faults = %s WHERE id = %s",
        json.dumps({"args.amount": "No."}),
        call,
    )
    site.stack.sql(change, "pending", call)
    expect(page.get_by_label("amount", exact=True)).to_be_focused()
    expect(page.get_by_label("to", exact=True)).to_have_value("bo")
    expect(page.locator(".queue-row")).to_have_count(1)


def test_approve_is_highlighted_only_while_every_argument_is_in_sight(site, browser):
    call = site.hold(note="\n".join(["a line"] * 12))
    page = site.desk(browser, path=f"/calls/{call}/")
    highlighted = page.locator("#approve.btn-primary")
    expect(highlighted).to_have_count(1)
    page.set_viewport_size(PHONE["viewport"])
    expect(highlighted).to_have_count(0)
    page.set_viewport_size({"width": 1360, "height": 900})
    expect(highlighted).to_have_count(1)
    page.locator(".card-scroll").evaluate("box => box.style.maxHeight = '300px'")
    expect(highlighted).to_have_count(0)
