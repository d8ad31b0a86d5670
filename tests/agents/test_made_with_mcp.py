"""An agent without code, with OpenAI's client, on servers of either protocol."""

import json
import re
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gate.process.loading.model_fit import aliases_for
from tests.agents.openai_stand_in import openai_stand_in
from tests.agents.runs import Runs
from tests.mcp_gateway.clients import make_agent, serving
from tests.support.programs import wait_for
from tests.support.stack import Stack

SERVER = [sys.executable, Path(__file__).with_name("older_mcp_server.py")]
TOOLS = ["media.fetch", "media_fetch", "transfer", "revoke"]
NAME = re.compile(r"[\w-]{1,64}", re.ASCII)


@pytest.fixture(scope="module")
def openai():
    with openai_stand_in() as server:
        yield server


@pytest.fixture(scope="module")
def runs(tmp_path_factory, openai):
    env = {"OPENAI_BASE_URL": openai.url, "OPENAI_API_KEY": "only-for-tests"}
    with ExitStack() as running:
        stack = running.enter_context(Stack(tmp_path_factory.mktemp("made"), env=env))
        url = running.enter_context(serving(SERVER, stack.env))
        make_agent(stack, "made", {"url": url, "tools": TOOLS}, model="openai:small")
        yield Runs(stack)


def test_a_tool_with_a_dot_in_its_name_gives_a_link_a_picture_and_a_sound(runs, openai):
    alias = aliases_for(TOOLS)["media.fetch"]
    run = runs.start("made", f"Call {alias}")
    output = runs.output(run)
    assert runs.statuses(run) == {"media.fetch": "approved"}
    assert output["messages"][1]["tool_calls"][0]["name"] == "media.fetch"
    request = openai.requests[-1]
    _, call, result, pictures = request["messages"]
    assert all(NAME.fullmatch(tool["function"]["name"]) for tool in request["tools"])
    assert call["tool_calls"][0]["function"]["name"] == alias
    assert {block["type"] for block in result["content"]} == {"text"}
    for words in ("file:///report.pdf", "audio/wav", "application/zip"):
        assert words in json.dumps(result)
    assert pictures["content"][1]["image_url"]["url"].startswith("data:image/png;base64,")


def test_a_server_on_the_older_protocol_gets_its_answers_within_one_call(runs):
    run = runs.start("made", "Call transfer")
    (call,) = wait_for(lambda: runs.calls(run, status="pending"))
    runs.reviewer.post(f"/api/v1/calls/{call['id']}/decision", json={"type": "approve"})

    def questions():
        assert runs.developer.get(f"/api/v1/runs/{run}").json()["status"] != "failed"
        found = runs.reviewer.get("/api/v1/interrupts", params={"status": "pending"})
        return found.json()["items"]

    for words, pin in (("Your PIN?", 12), ("Once more?", 34)):
        (question,) = wait_for(questions)
        assert words in json.dumps(question)
        value = {"responses": {"question": {"action": "accept", "content": {"pin": pin}}}}
        path = f"/api/v1/interrupts/{question['id']}/answer"
        assert runs.reviewer.post(path, json={"value": value}).status_code == 200
    assert runs.answer(run) == "Transfer 1 had [12, 34]."


def test_a_refusal_is_shown_with_its_status_and_a_hint(runs):
    runs.output(runs.start("made", "Call revoke"))
    error = runs.finish(runs.start("made", "Call transfer"))["error"]
    assert "HTTP 401" in error and "Name a secret" in error


@settings(derandomize=True, max_examples=100)
@given(st.lists(st.text("a._/é", min_size=1) | st.text("a.", min_size=63), unique=True))
def test_every_tool_gets_a_name_of_its_own_that_providers_take(names):
    aliases = aliases_for(names)
    sent = {aliases.get(name, name) for name in names}
    assert len(sent) == len(names) and all(map(NAME.fullmatch, sent))
