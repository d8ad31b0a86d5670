import asyncio
import logging
import pickle
import traceback

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AutoModeMiddleware, ModelChoice, ModelRouterMiddleware
from langchain_core.decisions import Box, Choice, Noul, Score
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler

from gate import NaceClassifier
from gate.drex import errors
from gate.testing import Reply, ScriptedChatModel, StandInDrex, tool_call
from tests.support.drex import KEY, data_url, picture
from tests.support.programs import wait_for

QUESTIONS = {
    "urgent": Noul(instructions="Is it urgent?"),
    "team": Choice(instructions="Who?", criteria={"billing": "Money", "tech": None}),
    "anger": Score(instructions="How angry?", criteria=["calm", "cross", "furious"]),
}
REQUEST = {"state": "Charged twice!", "questions": QUESTIONS}


def test_it_answers_three_kinds_of_question_in_one_request(drex, classifier, invoke):
    drex.answers = {"urgent": 0.9, "team": {"billing": 0.2, "tech": 0.8}, "anger": 1.5}
    response = invoke(classifier, REQUEST)
    assert response.nouls["urgent"].noul == 0.9
    assert response.choices["team"].probabilities == {"billing": 0.2, "tech": 0.8}
    assert response.scores["anger"].legend == {0: "calm", 1: "cross", 2: "furious"}
    assert response.scores["anger"].probabilities == {0: 0, 1: 0.5, 2: 0.5}
    assert (response.model, response.evaluation_time_ms) == ("stand-in", 1)
    assert response.request_id.startswith("req_")
    assert response.usage["input_tokens"] > 0
    (sent,) = drex.requests
    assert (sent["model"], sent.headers["authorization"]) == ("drex-latest", f"Bearer {KEY}")


def test_questions_given_at_construction_need_only_a_state(drex):
    classifier = NaceClassifier(base_url=drex.url, questions=QUESTIONS)
    classifier.invoke({"state": "CA", "city": "Fresno"})
    classifier.invoke({"state": "x", "questions": {"__proto__": QUESTIONS["urgent"]}})
    assert drex.requests[0]["state"] == {"state": "CA", "city": "Fresno"}
    assert list(drex.requests[1]["questions"]) == ["__proto__"]


def test_messages_become_json_without_their_artifacts(drex, classifier):
    call = {"id": "1", "name": "look", "args": {"q": "\ud800\0"}}
    output = ToolMessage("ok", tool_call_id="1", artifact=object())
    state = [HumanMessage("Hi"), AIMessage("", tool_calls=[call]), output]
    classifier.invoke({**REQUEST, "state": state})
    assert drex.requests[0]["state"] == [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "", "tool_calls": [{**call, "args": {"q": "?\0"}}]},
        {"role": "tool", "content": "ok", "tool_call_id": "1"},
    ]


@pytest.mark.parametrize(
    "change",
    [
        {"questions": {}},
        {"questions": {"b": Box(instructions="Where?")}},
        {"questions": {"n": {"type": "noul", "instructions": "?", "criteria": {"maybe": "x"}}}},
        {"questions": {str(n): QUESTIONS["urgent"] for n in range(513)}},
        {"questions": {"s": Score(instructions="?", criteria=list(map(str, range(256))))}},
        {"state": "x " * 2_100_000},
        {"state": {"n": float("nan")}},
        {"state": {"o": object()}},
        {"state": [{"type": "audio", "base64": "AAAA", "mime_type": "audio/wav"}]},
    ],
)
def test_what_the_host_would_refuse_is_not_sent(drex, classifier, change):
    with pytest.raises(errors.InvalidRequest):
        classifier.invoke({**REQUEST, **change})
    assert not drex.requests


def score(**fields):
    good = {"score": 1, "legend": list("abc"), "probabilities": {"1": 1}, "confidence": 1}
    return {"anger": {"type": "score", **good, **fields}}


@pytest.mark.parametrize(
    "answers",
    [
        *({"urgent": value} for value in (float("nan"), 7, -0.1, "0.5", True)),
        {"urgent": {"type": "choice", "choice": "a", "probabilities": {"a": 1}, "confidence": 1}},
        {"team": "__end__"},
        {"team": {"billing": 0.2, "tech": 0.2}},
        score(score=float("nan")),
        score(score=-5),
        score(score=2.5),
        score(legend=["x"] * 100),
        score(probabilities={"1": float("nan")}),
        score(probabilities={"7": 1}),
        *(Reply(200, body) for body in ("<html>", "[]", "[" * 99_999, {"answers": None})),
        Reply(200, {"model": "m", "answers": {}}),
    ],
)
def test_an_answer_that_does_not_fit_its_question_is_an_error(drex, classifier, answers):
    drex.answers = answers
    with pytest.raises(errors.InvalidAnswer):
        classifier.invoke(REQUEST)


@pytest.mark.parametrize(
    ("status", "kind", "attempts"),
    [
        (401, errors.AccessDenied, 1),
        (402, errors.OutOfCredit, 1),
        (413, errors.InvalidRequest, 1),
        (422, errors.InvalidRequest, 1),
        (429, errors.RateLimited, 3),
        (500, errors.Unavailable, 3),
        (529, errors.Unavailable, 3),
    ],
)
def test_each_status_has_its_error_and_its_retries(drex, classifier, status, kind, attempts):
    drex.fail(status, times=5)
    with pytest.raises(kind) as raised:
        classifier.invoke(REQUEST)
    assert len(drex.requests) == attempts
    assert pickle.loads(pickle.dumps(raised.value)).status == status


def test_a_dropped_connection_and_an_overload_are_retried(drex, classifier):
    past = {"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}
    drex.queue(Reply(0), Reply.error(529, headers=past))
    assert classifier.invoke(REQUEST).answers
    assert len(drex.requests) == 3


@pytest.mark.parametrize(
    "reply",
    [
        Reply.error(500, retryable=False),
        Reply.error(429, headers={"retry-after": "3600"}),
        Reply(307, headers={"location": "/elsewhere/v1/systemone"}),
    ],
)
def test_no_second_request_goes_where_it_cannot_help(drex, classifier, reply):
    drex.queue(reply)
    with pytest.raises(errors.DrexError, match=str(reply.status)):
        classifier.invoke(REQUEST)
    assert len(drex.requests) == 1


def test_the_deadline_covers_a_response_that_trickles(drex, invoke):
    drex.queue(Reply(200, " " * 100_000, drip=0.02))
    with pytest.raises(errors.DeadlineExceeded, match=r"0\.2 s"):
        invoke(NaceClassifier(base_url=drex.url, timeout=0.2), REQUEST)


def test_cancelling_aborts_the_request(drex, classifier):
    async def give_up():
        task = asyncio.create_task(classifier.ainvoke(REQUEST))
        await asyncio.to_thread(wait_for, lambda: drex.in_flight)
        task.cancel()
        await asyncio.to_thread(wait_for, lambda: drex.abandoned)
        await asyncio.wait([task])
        return task.cancelled()

    drex.delay = 120
    assert asyncio.run(give_up())


def test_calls_share_a_connection_on_each_loop():
    async def twice():
        await classifier.ainvoke(REQUEST)
        await classifier.ainvoke(REQUEST)

    with StandInDrex() as drex:
        classifier = NaceClassifier(base_url=drex.url)
        classifier.invoke(REQUEST)
        classifier.invoke(REQUEST)
        asyncio.run(twice())
        asyncio.run(twice())
    ports = [request.port for request in drex.requests]
    assert ports[::2] == ports[1::2]


@pytest.mark.parametrize("way", ["batch", "abatch"])
def test_a_batch_sends_eight_at_once_and_stops_at_a_refused_key(drex, classifier, way):
    def run(**options):
        done = getattr(classifier, way)([{**REQUEST, "state": n} for n in range(24)], **options)
        return asyncio.run(done) if way == "abatch" else done

    drex.delay = lambda request: wait_for(lambda: drex.peak_in_flight >= 8) and 0.01
    drex.answers = lambda request: {"urgent": request["state"] / 100}
    assert [r.nouls["urgent"].noul for r in run()] == [n / 100 for n in range(24)]
    assert drex.peak_in_flight == 8
    drex.reset(Reply.error(401))
    assert all(isinstance(r, errors.AccessDenied) for r in run(return_exceptions=True))
    assert len(drex.requests) <= 8


def test_the_key_reaches_no_error_log_or_dump(drex, caplog):
    caplog.set_level(logging.DEBUG)
    token = "private-value"
    classifier = NaceClassifier(base_url=drex.url, api_key=KEY, headers={"X-Token": token})
    drex.queue(Reply(401, f"<p>\x1b{KEY}\n{token} {data_url(picture())}</p>" + "x " * 50_000))
    with pytest.raises(errors.AccessDenied) as raised:
        classifier.invoke(REQUEST)
    assert str(raised.value).isprintable()
    assert len(str(raised.value)) < 600
    shown = [classifier, classifier.model_dump(), classifier.to_json(), caplog.text]
    text = repr([*shown, traceback.format_exception(raised.value)])
    assert not any(secret in text for secret in (KEY, token, "iVBOR"))


def test_it_is_traced_as_an_llm_run(classifier):
    collector = RunCollectorCallbackHandler()
    classifier.invoke(REQUEST, {"callbacks": [collector]})
    (run,) = collector.traced_runs
    assert (run.run_type, run.extra["metadata"]["ls_provider"]) == ("llm", "nace")


@pytest.mark.filterwarnings("ignore:.*beta")
def test_it_serves_langchains_own_middleware(drex, classifier):
    def wipe():
        """Delete everything."""
        raise AssertionError

    drex.answers = {"is_risky": 0.9, "model_route": "big"}
    choices = {
        "small": ModelChoice(ScriptedChatModel(), "Easy"),
        "big": ModelChoice(ScriptedChatModel([tool_call("wipe")]), "Hard"),
    }
    middleware = [
        ModelRouterMiddleware(choices=choices, instructions="Which?", classifier=classifier),
        AutoModeMiddleware(tools=["wipe"], classifier=classifier),
    ]
    agent = create_agent(ScriptedChatModel(), [wipe], middleware=middleware)
    assert "blocked" in agent.invoke({"messages": "Hi"})["messages"][2].content
