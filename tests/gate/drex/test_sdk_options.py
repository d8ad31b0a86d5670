"""What Nace's SDK and TypeSafe's middleware offer too."""

import httpx
import pytest
from langchain.agents import create_agent
from langchain_core.decisions import Noul
from langchain_core.tools import tool
from langchain_core.tracers.context import collect_runs

from gate import NaceAutoModeMiddleware, NaceClassifier
from gate.drex.errors import ImageError, RateLimited
from gate.drex.hosts import drex_is_on
from gate.drex.request import RequestBody
from gate.testing import ScriptedChatModel, StandInDrex, tool_call

ASKED = {"q": Noul(instructions="Is it?")}
ANSWER = {"model": "m", "answers": {"q": {"type": "noul", "noul": 0.5}}, "new_field": 1}
FILE = {"type": "workspace_file", "workspace_id": "w", "file_id": "f"}


@pytest.mark.parametrize("kind", [httpx.Client, httpx.AsyncClient])
def test_a_client_of_ones_own_sends_the_request(kind):
    sent, replies = [], [httpx.Response(429, headers={"retry-after": "7"})]
    replies.append(httpx.Response(200, json=ANSWER))
    transport = httpx.MockTransport(lambda request: sent.append(request) or replies.pop())
    client = kind(transport=transport, headers={"x-team": "a"})
    drex = NaceClassifier(
        base_url="http://127.0.0.1:1", questions=ASKED, http_client=client, max_retries=0
    )
    assert drex.invoke({"state": "x", "images": [FILE]}).raw == ANSWER
    assert sent[0].headers["x-nace-client"].startswith("nace-review/")
    assert sent[0].headers["x-team"] == "a" and b'"file_id":"f"' in sent[0].content
    with pytest.raises(RateLimited) as refused:
        drex.invoke("x")
    assert refused.value.retry_after == 7


def test_an_uploaded_file_does_not_go_to_openrouter():
    with pytest.raises(ImageError, match="OpenRouter"):
        RequestBody("m", "openrouter", "x", ASKED, [FILE])


def test_the_sdks_variables_stand_in_for_ours(monkeypatch):
    monkeypatch.setenv("DREX_API_KEY", "theirs")
    monkeypatch.setenv("DREX_BASE_URL", "http://127.0.0.1:1")
    assert drex_is_on() and NaceClassifier().base_url == "http://127.0.0.1:1"
    assert NaceClassifier().api_key.get_secret_value() == "theirs"
    assert NaceClassifier(base_url="http://127.0.0.1:2").api_key is None
    monkeypatch.setenv("NACE_API_KEY", "ours")
    assert NaceClassifier().api_key.get_secret_value() == "ours"


def test_the_middleware_takes_typesafes_options_and_traces_its_thresholds():
    @tool
    def wipe() -> str:
        """Wipes."""
        raise AssertionError

    def every(runs):
        return [each for run in runs for each in (run, *every(run.child_runs))]

    with StandInDrex({"risk": 0.9}) as drex, collect_runs() as traces:
        gate = NaceAutoModeMiddleware(
            classifier=NaceClassifier(base_url=drex.url),
            tools=[wipe],
            instructions="Does it touch production?",
            criteria={"true": "It does.", "false": "It does not."},
            blocked_message="No {tool_name}: {risk_probability:.1f}",
        )
        model = ScriptedChatModel(lambda said: "Done" if len(said) > 1 else tool_call("wipe"))
        messages = create_agent(model, [wipe], middleware=[gate]).invoke({"messages": "Go"})
    assert messages["messages"][2].content == "No wipe: 0.9"
    risk = drex.requests[0]["questions"]["risk"]
    assert risk["instructions"] == "Does it touch production?"
    assert risk["criteria"] == ["It does not.", "It does."]
    found = [run.metadata.get("nace_thresholds") for run in every(traces.traced_runs)]
    assert [each["block_risk"] for each in found if each] == [0.75]
    with pytest.raises(ValueError, match="may use"):
        NaceAutoModeMiddleware(blocked_message="{tool}")
