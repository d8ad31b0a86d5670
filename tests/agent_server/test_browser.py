"""The manual's React chat, with the JavaScript SDK, in a browser."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

PAGE = """
import { createElement } from "react";
import { createRoot } from "react-dom/client";
const props = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const place = document.body.appendChild(document.createElement("div"));
createRoot(place).render(createElement(Chat, props));
"""


@pytest.fixture(scope="module")
def script():
    manual = (Path(__file__).parents[2] / "docs/agent-server.md").read_text()
    source = re.search(r"```jsx\n(.*?)```", manual, re.S)[1] + PAGE
    folder = Path(__file__).parent / "chat"
    if not (folder / "node_modules").is_dir():
        reason = "Run `npm install --no-package-lock --prefix tests/agent_server/chat`."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    bundle = [folder / "node_modules/.bin/esbuild", "--bundle", "--loader=jsx", "--jsx=automatic"]
    return subprocess.run(
        bundle, input=source, cwd=folder, text=True, capture_output=True, check=True
    ).stdout


def test_the_chat_shows_the_wait_across_a_reload_and_then_the_result(
    page, stack, script, thread, rita
):
    token = stack.token("dev", "developer")
    address = f"{stack.url}/langgraph"
    page.goto(f"{address}/ok#apiUrl={address}&apiKey={token}&assistantId=clerk&threadId={thread}")
    page.evaluate(script)
    page.get_by_label("Message").fill('pay {"amount": 5}')
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Waiting for approval: pay", timeout=30_000)

    page.reload()
    page.evaluate(script)
    expect(page.get_by_role("status")).to_have_text("Waiting for approval: pay", timeout=30_000)
    rita.decide(thread)
    said = ['pay {"amount": 5}', "", "paid 5", "I heard: paid 5"]
    expect(page.locator("form p")).to_have_text(said, timeout=30_000)
