import json
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from nace_review.example import stories
from tests.inbox.live.site import button, rows


@pytest.mark.parametrize("site", ["embedded", "scaled"], indirect=True)
def test_a_run_is_started_held_shown_decided_and_resumed(site, browser):
    def shop(sql):
        file = f"{site.stack.data_dir}-agents/support/example-shop.sqlite3"
        with closing(sqlite3.connect(file)) as database:
            return [row[0] for row in database.execute(sql)]

    def received(tool):
        return [*map(json.loads, shop(f"SELECT received FROM activity WHERE tool = '{tool}'"))]

    def arrives(story):
        starter.goto("/runs/")
        starter.get_by_role("link", name="Start a run").click()
        starter.get_by_role("link", name="Support agent").click()
        starter.get_by_label("Message").fill(story.request)
        button(starter, "Start run").click()
        expect(starter.get_by_text("Waiting for a reviewer")).to_be_visible()
        run = starter.url.split("/")[-2]
        for tab in (page, other_tab):
            expect(rows(tab)).to_have_count(1)
            expect(tab).to_have_title("(1) Inbox · Nace Review")
        rows(page).get_by_role("link").click()
        expect(page.locator(f".card[data-id='{site.held(run)}']")).to_contain_text(story.request)
        return run

    def ends(run):
        expect(starter.locator(".page-header")).to_contain_text("Succeeded")
        for tab in (page, other_tab):
            expect(rows(tab)).to_have_count(0)
        return json.dumps(site.api.get(f"/api/v1/runs/{run}").json()["output"])

    page, other_tab = site.desk(browser), site.desk(browser)
    starter = site.page(browser, "dev", "developer")
    outcome = page.locator("#outcome")

    run = arrives(stories.WIRE_TRANSFER)
    expect(page.get_by_alt_text("Screenshot 2 of 2")).to_have_js_property("naturalWidth", 1024)
    expect(page.locator(".ring")).to_be_visible()
    expect(page.locator(".meter strong")).to_have_text(["0.62", "0.31", "0.88"])
    button(page, "Reject").click()
    page.locator("#reject-message").fill("That is a wire transfer.")
    button(page, "Reject call").click()
    expect(outcome).to_contain_text("It did not run")
    assert "That is a wire transfer." in ends(run)
    assert received("click") == []

    run = arrives(stories.WIRE_TRANSFER)
    button(page, "Edit").click()
    page.get_by_label("x", exact=True).fill("537")
    button(page, "Review changes").click()
    expect(page.locator(".draft ins")).to_have_text("537")
    button(page, "Run with these changes").click()
    expect(outcome).to_contain_text("No money was sent")
    ends(run)
    assert received("click") == [{"x": 537, "y": 542}]
    assert shop("SELECT amount FROM transfers") == []

    run = arrives(stories.REQUESTED_DELETE)
    assert received("delete_customer") == []
    button(page, "Approve").click()
    expect(outcome).to_contain_text("Deleted Tomas Berg")
    ends(run)
    asked = {"customer_id": "C-1188", "reason": "asked to close his account", "orders": "keep"}
    assert received("delete_customer") == [asked]
