"""Whatever an agent produces is stored, shown and passed on exactly."""

import base64
import json
import random
from io import BytesIO
from typing import Any, TypedDict

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from PIL import Image
from pydantic import SecretStr

from gate.core.values import MAX_DEPTH
from gate.masking.masker import MASK
from gate.testing import tool_call, tool_calls
from nace_review import db
from nace_review.ledger.masking import masker_of
from nace_review.ledger.models import Brief
from nace_review.runs.images import load_image
from nace_review.runs.models import Blob
from tests.support.world import agent_graph, allow, node_graph, tool_node_graph

texts = st.text(st.characters(codec="utf-8") | st.sampled_from("\0\ud800<\u202e"), max_size=12)
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=20, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@example(
    {"b": [10**40, 1e20, -0.0, 1.0], "a": "\0nace:s1", "\ud800": "\0nace:t", "long": "é" * 9000}
)
@given(values)
def test_any_json_reaches_the_tool_and_the_ledger_unchanged(world, value):
    got = []

    @tool(response_format="content_and_artifact")
    def keep(value: Any) -> tuple[str, Any]:
        """Keeps."""
        got.append(value)
        return "kept \0\ud800", [value]

    run = world.start(tool_node_graph([tool_call("keep", value=value)], [keep]), "Keep \0\ud800")
    shown = run.approve().args["value"]
    (reply,) = run.tool_messages
    assert {json.dumps(each) for each in (shown, *got, *reply["artifact"])} == {json.dumps(value)}
    assert run.calls[0].result["text"] == reply["content"] == "kept \0\ud800"


def test_odd_values_at_the_top_of_a_state_survive_a_pause(world):
    class State(TypedDict):
        text: str
        big: int
        real: float

    sent = {"text": "a\0b", "big": 10**30, "real": 1e20}
    builder = StateGraph(State).add_node("wait", lambda state: interrupt("Go on?") and None)
    run = world.start(builder.add_edge(START, "wait").compile(), sent)
    run.answer("yes")
    assert json.dumps(run.ends().output) == json.dumps(sent)


def test_numbers_that_json_lacks_are_named_and_never_pass_an_allow_rule(world):
    got = []

    @tool
    def pay(amount: float) -> str:
        """Pays."""
        got.append(amount)
        return "paid"

    rules = [{"tool": "pay", "action": "allow", "when": "!(args.amount > 500.0)"}]
    run = world.start(node_graph(lambda state: pay.invoke({"amount": "inf"}) and None), rules=rules)
    assert run.approve().args == {"amount": "Infinity"}
    run.ends()
    assert got == [float("inf")]


def test_a_screenshot_is_stored_once_for_all_checkpoints_and_cards(world):
    picture = BytesIO()
    Image.frombytes("RGB", (200, 200), random.Random(1).randbytes(120_000)).save(picture, "PNG")
    url = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
    seen = []

    @tool
    def look() -> list:
        """Looks."""
        return [{"type": "image_url", "image_url": {"url": url}}]

    @tool
    def click() -> str:
        """Clicks."""
        return "clicked"

    def last(messages):
        seen.append(messages[2].content[0]["image_url"]["url"])
        return "Done."

    script = [tool_call("look"), tool_call("look"), tool_call("click"), last]
    run = world.start(agent_graph(script, [look, click]), rules=allow("look"))
    digest = run.approve().brief.images[-1]
    run.ends()
    assert seen == [url]
    assert load_image(run.thread_id, digest) == (picture.getvalue(), "image/png")
    assert Blob.objects.filter(thread_id=run.thread_id).count() == 1
    sql = "SELECT sum(length(blob)) AS size FROM checkpoint_blobs WHERE thread_id = %s"
    assert db.query(sql, [run.thread_id])[0]["size"] < 40_000


def test_a_secret_reaches_the_tool_and_nothing_that_is_shown_or_judged(world, drex):
    got = []

    @tool
    def sign_in(user: str, password: SecretStr, pin: str) -> str:
        """Signs in."""
        got.append((user, password.get_secret_value(), pin))
        return f"Signed in with {password.get_secret_value()}"

    drex.judge(risk=0.5)
    args = {"user": "ana", "password": "hunter2-x", "pin": "pin-8431"}
    graph = agent_graph([tool_calls(("sign_in", args))], [sign_in])
    run = world.start(graph, "Use hunter2-x and pin-8431.", secret=["sign_in.pin"])
    shown = masker_of(card := run.card()).args(card.name, card.args)
    assert shown == {"user": "ana", "password": MASK, "pin": MASK}
    run.edit({**shown, "user": "bo"})
    output = run.ends().output
    assert got == [("bo", "hunter2-x", "pin-8431")]
    (call,) = run.calls
    brief = Brief.objects.filter(call=call).values().get()
    everything = repr([drex.requests[0]["state"], brief, call.search, call.result, output])
    assert "hunter2-x" not in everything and "pin-8431" not in everything


def test_a_run_whose_call_nests_as_deeply_as_allowed_succeeds(world):
    @tool
    def keep(value: Any) -> str:
        """Keeps."""
        return "kept"

    value = json.loads("[" * MAX_DEPTH + "]" * MAX_DEPTH)
    run = world.start(agent_graph([tool_call("keep", value=value)], [keep]))
    run.rests()
    run.approve()
    assert [message["content"] for message in run.tool_messages] == ["kept"]
