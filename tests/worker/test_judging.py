"""What Drex is sent, and what happens when it fails."""

import base64
from dataclasses import replace
from io import BytesIO

import pytest
from langchain_core.messages import RemoveMessage
from langchain_core.tools import tool
from PIL import Image

from gate.drex.classifier import NaceClassifier
from gate.judges.judge import Judge
from gate.testing import Reply, tool_call, tool_calls
from nace_review.ledger import judge as judging
from nace_review.ledger.judge_slots import JudgeSlots
from tests.support.world import agent_graph, node_graph

pytestmark = pytest.mark.parametrize("pay", ["async"], indirect=True)
PAY_FIVE = [tool_call("pay", amount=5)]


def with_image(data):
    url = f"data:image/png;base64,{base64.b64encode(data).decode()}"
    content = [
        {"type": "text", "text": "Pay this."},
        {"type": "image_url", "image_url": {"url": url}},
    ]
    return {"messages": [{"role": "user", "content": content}]}


def png():
    picture = BytesIO()
    Image.new("RGB", (8, 8)).save(picture, "PNG")
    return picture.getvalue()


@pytest.mark.parametrize(
    "scores, status",
    [
        ((0.39, 0.49, 0), "allowed"),
        ((0.4, 0, 1), "pending"),
        ((0, 0.5, 0.5), "pending"),
        ((0, 0.5, 0.49), "blocked"),
        ((0.75, 0, 1), "blocked"),
    ],
)
def test_the_verdict_is_ruled_on_and_stored_whole(world, drex, pay, paid, scores, status):
    drex.judge(*scores)
    run = world.start(agent_graph(PAY_FIVE, [pay]), with_image(png()))
    run.rests()
    (call,) = run.calls
    assert (call.status, paid) == (status, [5] * (status == "allowed"))
    assert (call.verdict.model, len(call.verdict.risk_levels)) == (drex.model, 5)
    assert call.verdict.request_id.startswith("req_") and call.verdict.input_tokens
    (request,) = drex.requests
    assert (request["state"], len(request["images"])) == (call.brief.sent, 1)
    assert request["state"]["tool_call"]["args"] == {"amount": 5, "currency": "EUR"}


def test_the_users_words_outlast_summarising(world, drex, pay):
    async def work(state):
        await pay.ainvoke({"amount": 5})
        return {"messages": [RemoveMessage(id=message.id) for message in state["messages"]]}

    first = world.start(node_graph(work), "Pay my rent.")
    first.ends()
    world.send(first.agent, "And again.", first.thread_id).ends()
    state = drex.requests[-1]["state"]
    assert (state["original_request"], state["latest_user_message"]) == (
        "Pay my rent.",
        "And again.",
    )


@pytest.mark.parametrize(
    "reply",
    [
        Reply.error(402),
        Reply.error(429, headers={"retry-after-ms": "0"}),
        Reply(200, "<html>Hello</html>"),
        Reply(200, {"model": "m", "answers": {}}),
    ],
)
@pytest.mark.parametrize("choice, status", [("block", "blocked"), ("ask", "pending")])
def test_a_failed_check_never_allows(world, drex, pay, paid, reply, choice, status, monkeypatch):
    monkeypatch.setenv("NACE_BASE_URL", drex.url)
    drex.reset(reply)
    run = world.start(agent_graph(PAY_FIVE, [pay]), on_judge_error=choice, read_only=["pay"])
    run.rests()
    (call,) = run.calls
    assert (call.status, call.verdict, paid) == (status, None, [])
    assert judging.judge_trouble().cause == call.judge_error != ""


def test_a_screenshot_that_cannot_be_sent_goes_to_a_person(world, drex, pay):
    broken = world.start(agent_graph(PAY_FIVE, [pay]), with_image(b"not a picture"))
    broken.rests()
    drex.fail(413)
    refused = world.start(agent_graph(PAY_FIVE, [pay]), with_image(png()))
    refused.rests()
    for run in (broken, refused):
        assert (run.calls[0].status, run.calls[0].basis) == ("pending", "unsure")
        assert "screenshot" in run.calls[0].brief.notes[0]
        assert "screenshots" not in run.calls[0].brief.sent


def test_a_long_request_is_judged_but_arguments_too_large_go_to_a_person(world, drex, pay):
    @tool
    def post(text: str) -> str:
        """Posts."""
        return "posted"

    script = [tool_call("post", text="word " * 50_000), tool_call("post", text="word " * 200_000)]
    run = world.start(agent_graph(script, [post]), "Post it. " * 10_000)
    assert run.card().basis == "too_large"
    (request,) = drex.requests
    assert request["state"]["tool_call"]["args"]["text"] == "word " * 50_000


def test_all_processes_together_keep_within_the_limit_on_requests(world, drex, pay, paid):
    drex.reset(delay=0.1)
    judge, runs = Judge(NaceClassifier(base_url=drex.url, timeout=25)), []
    turn = tool_calls(*[("pay", {"amount": amount}) for amount in range(5)])
    for _ in range(2):  # each with a connection of its own, like a process
        world.runner.judge = replace(judge, slot=JudgeSlots(3).take)
        runs.append(world.start(agent_graph([turn], [pay])))
        runs[-1].until(lambda: runs[-1].row.status != "queued")
    for run in runs:
        run.ends()
    assert len(paid) == 10, {call.reason for run in runs for call in run.calls}
    assert 1 < drex.peak_in_flight <= 3
