"""What the live tests do to a running stack."""

import json

from playwright.sync_api import expect
from websockets.sync.client import connect

from tests.support.programs import wait_for

expect.set_options(timeout=30_000)

CHORD = "Control+Shift+Enter"
# Copies a pending call, as if its events had all been lost.
CLONE = """
INSERT INTO ledger_call
SELECT (json_populate_record(c, json_build_object('id', gen_random_uuid(), 'key', 'copy' || n))).*
FROM ledger_call c, generate_series(1, %s) n WHERE c.id = %s
"""


class Site:
    def __init__(self, stack, drex):
        self.stack, self.drex = stack, drex
        self.api = stack.client("admin", "developer", "operator", "reviewer")
        self.pages, self.faults = [], []

    def clear(self):
        self.stack.sql("DELETE FROM agents_agent_reviewer_groups")
        for (run,) in self.stack.sql("SELECT id FROM runs_run WHERE finished_at IS NULL"):
            self.api.post(f"/api/v1/runs/{run}/cancel").raise_for_status()

    def start(self, agent, words):
        response = self.api.post("/api/v1/runs", json={"agent": agent, "input": words})
        return response.raise_for_status().json()["id"]

    def play(self, *plan):
        return self.start("puppet", json.dumps(plan))

    def held(self, run):
        sql = "SELECT id::text FROM ledger_call WHERE run_id = %s AND status = 'pending'"
        return wait_for(lambda: self.stack.sql(sql, run), what="a held call")[0][0]

    def hold(self, to="ann", **args):
        return self.held(self.play(["pay", {"to": to, "amount": 5, **args}]))

    def clone(self, call, times):
        self.stack.sql(CLONE, times, call)

    def call(self, call):
        return self.api.get(f"/api/v1/calls/{call}").json()

    def decide(self, call, kind="reject"):
        self.api.post(f"/api/v1/calls/{call}/decision", json={"type": kind}).raise_for_status()

    def socket(self, name, *groups):
        return self.socket_with(Authorization=f"Bearer {self.stack.token(name, *groups)}")

    def socket_with(self, **headers):
        url = f"ws://127.0.0.1:{self.stack.port}/ws/inbox/"
        return connect(url, additional_headers=headers, proxy=None, open_timeout=30)

    def page(self, browser, name, *groups, **options):
        """A script error, an alert or a breach of the CSP fails the test."""
        page = self.stack.page(browser, name, *groups, **options)
        self.pages.append(page)
        page.on("pageerror", lambda error: self.faults.append(error))
        # A dialog that is left open would freeze the page, and hang the next key press.
        page.on("dialog", lambda dialog: (self.faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda m: "Content Security" in m.text and self.faults.append(m.text))
        return page

    def desk(self, browser, name="rita", *groups, path="/", script=None, **options):
        """An inbox that is live."""
        page = self.page(browser, name, *groups or ["reviewer"], **options)
        if script:
            page.add_init_script(script)
        page.goto(path)
        expect(page.locator("#link-state")).to_have_text("Live")
        return page

    def close_pages(self):
        while self.pages:
            self.pages.pop().context.close()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def rows(page):
    return page.locator(".queue-row")


def showing(page, call):
    """Waits until that card is open and takes a decision."""
    expect(page.locator(f".card[data-id='{call}'] #approve")).to_be_enabled()
