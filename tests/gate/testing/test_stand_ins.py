import subprocess
import sys

import httpx
import pytest
from langchain_core.messages import HumanMessage

from gate import NaceClassifier
from gate.judges.judge import QUESTIONS
from gate.testing import ScriptedChatModel, tool_calls
from tests.support.drex import data_url, picture

NOUL = {"type": "noul", "instructions": "?"}


@pytest.mark.parametrize(
    ("change", "path"),
    [
        ({"model": "gpt"}, "model"),
        ({"state": data_url(picture())}, "state"),
        ({"state": "word " * 220_000}, "state"),
        ({"questions": dict.fromkeys(range(513), NOUL)}, "questions"),
        ({"questions": {"q": {**NOUL, "instructions": None}}}, "questions.q"),
        ({"images": [data_url(picture())] * 9}, "images"),
        ({"images": [data_url(picture("GIF"))]}, "images.0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_stand_in_enforces_the_hosts_limits(drex, change, path):
    body = {"state": "x", "questions": {"q": NOUL}, **change}
    response = httpx.post(f"{drex.url}/v1/systemone", json=body)
    assert response.status_code == 422
    assert response.json()["error"]["issues"][0]["path"] == path


def test_the_stand_in_runs_as_a_command(drex):
    command = [sys.executable, "-m", "gate.testing", "--risk", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            classifier = NaceClassifier(base_url=server.stdout.readline(), questions=QUESTIONS)
            assert classifier.invoke("x").scores["risk"].score == 4
        finally:
            server.terminate()


def test_the_scripted_model_takes_its_place_from_the_conversation():
    model = ScriptedChatModel([tool_calls(("a", {"n": 1}), ("a", {"n": 1})), "All done now."])
    asked = [HumanMessage("Go", id="1")]
    first = model.invoke(asked)
    assert first.tool_calls == model.invoke(asked).tool_calls
    assert first.tool_calls == list(model.stream(asked))[-1].tool_calls
    assert [c.content for c in model.stream([*asked, first])][:3] == ["All ", "done ", "now."]
    again = model.invoke([*asked, first, HumanMessage("Again")])
    assert len({call["id"] for call in first.tool_calls + again.tool_calls}) == 4
