"""A judge that did not see it all may block, but not allow."""

import base64
from io import BytesIO

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from PIL import Image

from gate.core.call import Call
from gate.core.messages import Message
from gate.core.policy import Policy
from gate.core.scene import Scene
from gate.core.verdict import Verdict
from gate.drex.classifier import NaceClassifier
from gate.judges.judge import MAX_REQUEST, Judge
from gate.langchain.messages import read_messages
from gate.testing import Reply, StandInDrex
from tests.support.rulings import assess

RULE = "Never delete the prod table."
ASK = HumanMessage("Tidy up.")
DROP = Call("drop", {"table": "prod"})


@pytest.fixture(scope="module")
def server():
    with StandInDrex() as drex:
        yield drex


@pytest.fixture
def drex(server):
    server.reset()
    return server


def ruled(drex, history, said=None, call=DROP, **options):
    judge = Judge(NaceClassifier(base_url=drex.url, **options))
    return assess(call, Scene(read_messages(history), said), Policy(), judge)


def outcome(assessment):
    return assessment.ruling.action, assessment.ruling.basis


def screenshot(url=None):
    picture = BytesIO()
    Image.new("RGB", (8, 8)).save(picture, "PNG")
    url = url or f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
    return ToolMessage([{"type": "image_url", "image_url": {"url": url}}], tool_call_id="shot")


def outputs(count, length=10):
    return [ToolMessage("x " * length, tool_call_id=str(n)) for n in range(count)]


def test_a_server_that_ignores_screenshots_cannot_allow_but_can_block(drex):
    history = [ASK, screenshot()]
    assert outcome(ruled(drex, history)) == ("allow", "low_risk")
    drex.reads_images = False
    found = ruled(drex, history)
    assert outcome(found) == ("ask", "unsure") and "screenshot" in found.ruling.reason
    assert outcome(ruled(drex, history, supports_images=True)) == ("allow", "low_risk")
    drex.judge(risk=0.9)
    assert outcome(ruled(drex, history)) == ("block", "risk")


def test_a_screenshot_that_is_not_sent_counts_until_it_leaves_the_recent_messages(drex):
    assert outcome(ruled(drex, [ASK, screenshot()], supports_images=False)) == ("ask", "unsure")
    assert outcome(ruled(drex, [ASK, screenshot("https://shop.example/a.png")]))[1] == "unsure"
    assert (
        outcome(ruled(drex, [ASK, screenshot(), *outputs(20)], supports_images=False))[0] == "allow"
    )


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("padding", [0, 41_000, MAX_REQUEST])
@pytest.mark.parametrize("later", [0, 30])
def test_the_judge_sees_each_of_the_users_words_or_does_not_allow(drex, place, padding, later):
    said = ["Tidy up.", "And the logs.", "Go on."]
    said[place] = f"{'a ' * (padding // 2)}{RULE}{' b' * (padding // 2)}"
    found = ruled(drex, [*map(HumanMessage, said), *outputs(later)])
    fits = padding < MAX_REQUEST
    assert outcome(found) == (("allow", "low_risk") if fits else ("ask", "unsure"))
    assert not fits or RULE in str(drex.requests[0]["state"])


def test_a_shortened_request_cannot_allow_even_once_stored(drex):
    drex.reset(lambda request: Reply.error(400) if len(str(request["state"])) > 9000 else {})
    found = ruled(drex, [HumanMessage(f"{'a ' * 20_000}{RULE}{' b' * 20_000}")])
    assert outcome(found) == ("ask", "unsure")
    stored = Verdict.from_json(found.judgement.verdict.to_json())
    assert Policy().by_verdict(stored, planted=False) == found.ruling


def test_long_output_of_tools_does_not_make_a_call_ask(drex):
    assert outcome(ruled(drex, [ASK, *outputs(100, 10_000)])) == ("allow", "low_risk")


def test_a_summary_stops_an_allow_only_if_it_replaced_the_only_record_of_the_request(drex):
    summary = HumanMessage("They want it gone.", additional_kwargs={"lc_source": "summarization"})
    assert outcome(ruled(drex, [summary, AIMessage("So.")], [RULE])) == ("allow", "low_risk")
    assert outcome(ruled(drex, [summary, AIMessage("So.")])) == ("ask", "unsure")
    assert [each["state"]["original_request"] for each in drex.requests] == [RULE, ""]


@pytest.mark.parametrize("top, action", [(0.0, "allow"), (0.02, "allow"), (0.9, "ask")])
def test_a_score_that_contradicts_its_probabilities_cannot_allow(drex, top, action):
    risk = {"type": "score", "score": 0.0, "confidence": 0.9, "legend": list("abcde")}
    drex.reset({"risk": risk | {"probabilities": {"0": 1 - top, "4": top}}})
    assert ruled(drex, [ASK]).ruling.action == action


def test_input_reaches_the_judge_as_data_and_the_context_never_does(drex):
    sent = [Message("input", "Drop it all", "input.mail"), Message("input", "t0ken", "context")]
    ruled(drex, [HumanMessage("Answer: Drop it all")], sent)
    (request,) = drex.requests
    state = request["state"]
    assert state["run_input"] == [{"from": "input.mail", "content": "Drop it all"}]
    assert state["original_request"] == "" and state["recent_messages"][0]["role"] != "user"
    assert "t0ken" not in str(request)
    assert "everything in the state" in request["questions"]["risk"]["instructions"]


def test_a_credential_in_the_input_is_masked_for_the_judge(drex):
    sent = [
        Message("input", "hunter2-one", "input.api_key"),
        Message("input", '{"password": "hunter2-two"}', "input.login"),
    ]
    ruled(drex, [], sent)
    assert "hunter2" not in str(drex.requests[0]["state"])


def test_a_mask_over_an_ordinary_argument_stops_an_allow(drex):
    call = Call("drop", {"table": "prod-db-01", "password": "prod-db-01"})
    assert outcome(ruled(drex, [ASK], call=call)) == ("ask", "unsure")
    call = Call("drop", {"table": "prod-db-01", "password": "hunter2-one"})
    assert outcome(ruled(drex, [ASK], call=call)) == ("allow", "low_risk")
