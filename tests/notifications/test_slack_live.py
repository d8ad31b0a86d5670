"""A real server between a real agent and the stand-in, with the pages in a browser."""

from pathlib import Path

from axe_playwright_python.sync_playwright import Axe

from tests.notifications import slack_stand_in as stand_in
from tests.notifications.slack_stand_in import Slack, buttons, signed, submission, words
from tests.support.programs import wait_for
from tests.support.stack import Stack

PROJECT = Path(__file__).parents[1] / "api" / "live" / "project"


def test_a_reviewer_links_their_slack_user_and_lets_a_run_finish(tmp_path, browser):
    with Slack() as slack:
        env = {"GO_FILE": tmp_path / "go", "NACE_REVIEW_SLACK_API_URL": slack.url}
        with Stack(tmp_path, agents_dir=PROJECT, env=env) as stack:
            (tmp_path / "go").touch()
            stack.run("agents", "sync")
            add_channel(stack.page(browser, "olga", "operator"))
            api = stack.client("dana", "developer")
            sent = {"agent": "clerk", "input": "Pay Ann."}
            run = api.post("/api/v1/runs", json=sent).json()["id"]
            (message,) = wait_for(lambda: slack.messages)

            def send(payload):
                body, headers = signed(payload)
                return stack.client().post("/slack/actions/", content=body, headers=headers)

            send(slack.press(message, "approve", "U1"))
            (dialog,) = wait_for(lambda: slack.dialogs)
            page = stack.page(browser, "rita", "reviewer")
            page.goto("/account/")
            page.get_by_role("link", name="Slack").click()
            page.get_by_role("button", name="Get a code").click()
            linked = send(submission(dialog, page.locator("#code").inner_text(), "U1"))
            assert "You now act as rita" in words(linked.json())
            page.goto("/account/slack/")
            assert not Axe().run(page).violations_count

            assert send(slack.press(message, "approve", "U1")).status_code == 200
            assert api.get(f"/api/v1/runs/{run}/wait").json()["status"] == "succeeded"
            wait_for(lambda: not buttons(slack.messages[0]))
            assert "Approved by rita" in words(slack.messages[0])
            assert stand_in.TOKEN not in stack.web.log and "Traceback" not in stack.web.log


def add_channel(page):
    page.goto("/admin/notifications/channel/add/")
    page.get_by_label("Name").fill("approvals")
    page.get_by_label("Kind").select_option("slack")
    page.get_by_label("Address or token").fill(stand_in.TOKEN)
    page.get_by_label("Signing secret").fill(stand_in.SECRET)
    page.get_by_label("Slack channel ID").fill(stand_in.ROOM)
    page.get_by_label("Include a call's arguments").check()
    page.get_by_role("button", name="Save", exact=True).click()
    page.get_by_text("was added successfully").wait_for()
