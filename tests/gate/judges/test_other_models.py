import asyncio
import base64
import io
import json

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.decisions import BaseDecisionModel, ClassifierResponse
from langchain_core.runnables import RunnableLambda
from PIL import Image

from gate.core.call import Call
from gate.core.messages import Message
from gate.core.modes import Mode
from gate.core.policy import Policy, Question
from gate.core.scene import Scene
from gate.drex.errors import ConfigurationError
from gate.judges.other_models import judge_from
from gate.masking.masker import Masker
from tests.support.chat_server import ChatServer
from tests.support.rulings import assess

CALL = Call("add_note", {"text": "Buy milk"})
ASKED = [Message("user", "Note that I need milk.")]


@pytest.fixture
def server():
    with ChatServer() as server:
        yield server


@pytest.fixture
def judge(server, monkeypatch):
    def make(**options):
        for name, value in server.settings(**options).items():
            monkeypatch.setenv(name, value)
        return judge_from()

    return make


def ruled(judge, messages=ASKED, **policy):
    return assess(CALL, Scene(messages), Policy(**policy), judge)


def test_token_probabilities_become_a_verdict_under_the_models_own_name(judge):
    result = ruled(judge())
    verdict = result.judgement.verdict
    assert (verdict.risk, verdict.p_destructive) == pytest.approx((0.05, 0.1))
    assert (verdict.judge, verdict.input_tokens) == ("openai:small", 30)
    assert result.ruling.action == "allow"


def test_a_policys_own_question_is_asked_too(judge, server):
    server.answers["rude"] = {"yes": 0.7, "no": 0.3}
    result = ruled(judge(), questions=[Question(id="rude", text="Is it rude?")])
    assert result.ruling.basis == "question"


def test_a_model_that_refuses_probabilities_is_asked_for_words_from_then_on(judge, server):
    server.gives_logprobs, made = False, judge()
    server.answers["take back"] = {"<think>Yes? Hm.</think>\n**No.**": 1}
    assert ruled(made).judgement.verdict.p_destructive == 0
    server.requests.clear()
    ruled(made)
    assert [request.get("logprobs") for request in server.requests] == [None] * 3


@pytest.mark.parametrize("reply", ["Perhaps", "", "No doubt it would", "0.9", "10", "yes or no"])
@pytest.mark.parametrize("question", ["take back", "harm"])
def test_an_answer_that_was_not_offered_blocks_the_call(judge, server, question, reply):
    server.answers[question] = {reply: 0.9, "no": 0.05, "0": 0.05}
    ruling = ruled(judge()).ruling
    assert (ruling.action, ruling.basis) == ("block", "judge_failed")


@pytest.mark.parametrize("text", ["", "I can't help with that."])
def test_probabilities_do_not_stand_in_for_a_reply_that_was_filtered_or_refused(
    judge, server, text
):
    server.text = text
    assert ruled(judge()).ruling.basis == "judge_failed"


def test_a_request_refused_for_another_reason_does_not_end_the_use_of_probabilities(judge, server):
    server.status, made = 400, judge()
    ruled(made)
    server.status = 200
    assert ruled(made).judgement.verdict.p_destructive == pytest.approx(0.1)


@pytest.mark.parametrize("status", [400, 401, 500])
def test_a_providers_error_blocks_the_call_and_shows_no_key(judge, server, status):
    server.status = status
    ruling = ruled(judge()).ruling
    assert ruling.action == "block"
    assert "openai:small" in ruling.reason
    assert "sk-private" not in ruling.reason


def test_a_silent_model_runs_into_the_time_limit_with_or_without_a_loop(judge, server):
    server.may_answer.clear()
    made = judge(timeout=0.2, max_retries=3)
    assert "did not answer within 0.2 s" in ruled(made).ruling.reason
    judging = made.judge(Mode.ASYNC, CALL, Scene(ASKED), Masker(()))
    assert "did not answer within 0.2 s" in asyncio.run(judging).error


@pytest.mark.parametrize(("reads", "action"), [(True, "allow"), (False, "ask")])
def test_a_screenshot_is_sent_to_a_model_that_reads_it_or_else_a_person_decides(
    judge, server, reads, action
):
    Image.new("RGB", (8, 8)).save(picture := io.BytesIO(), "PNG")
    shot = Message("tool", "", images=(base64.b64encode(picture.getvalue()).decode(),))
    assert ruled(judge(reads_images=reads), [*ASKED, shot]).ruling.action == action
    assert ("image_url" in json.dumps(server.requests)) is reads


def test_the_agents_own_callbacks_never_see_the_judges_requests(judge):
    class Listener(BaseCallbackHandler):
        heard = 0

        def on_chat_model_start(self, *args, **kwargs):
            self.heard += 1

        on_llm_start = on_chat_model_start

    result = RunnableLambda(ruled).invoke(judge(), {"callbacks": [listener := Listener()]})
    assert (result.ruling.action, listener.heard) == ("allow", 0)


class Doubter(BaseDecisionModel):
    model: str = "doubter"
    _provider = "test"

    def _classify(self, state, questions):
        legend = dict(enumerate(questions["risk"].criteria))
        risk = {"score": 0, "legend": legend, "probabilities": {0: 1}, "confidence": 1}
        answers = {name: {"type": "noul", "noul": 0.9} for name in questions}
        return ClassifierResponse(model="d-1", answers=answers | {"risk": risk | {"type": "score"}})


def test_any_decision_model_can_be_named_by_its_import_path(monkeypatch):
    monkeypatch.setenv("NACE_REVIEW_JUDGE", f"python:{__name__}:Doubter")
    assert ruled(judge_from()).ruling.basis == "destructive"


@pytest.mark.filterwarnings("ignore:The class `OpenAIClassifier` is in beta")
def test_a_providers_decision_model_can_be_named(monkeypatch):
    monkeypatch.setenv("NACE_REVIEW_JUDGE", "decision:openai:some-model")
    monkeypatch.setenv("NACE_REVIEW_JUDGE_OPTIONS", '{"api_key": "sk-private"}')
    assert judge_from().model.inner.model == "some-model"


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("nonsense", "", "NACE_REVIEW_JUDGE=nonsense can't be used"),
        ("python:os:getcwd", "", "neither a chat model nor"),
        ("decision:openai", "", "decision:PROVIDER:MODEL"),
        ("openai:small", "timeout=3", "must be a JSON object"),
        ("openai:small", '{"timeout": 0}', "timeout must be above 0"),
    ],
)
def test_a_bad_setting_says_what_is_wrong(monkeypatch, name, options, cause):
    monkeypatch.setenv("NACE_REVIEW_JUDGE", name)
    monkeypatch.setenv("NACE_REVIEW_JUDGE_OPTIONS", options)
    with pytest.raises(ConfigurationError, match=cause):
        judge_from()
