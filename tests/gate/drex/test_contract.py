"""Holds the client and the stand-in to Nace's own SDK, and, given a key, to the live service."""

import os

import nace_sdk
import pytest
from langchain_core.decisions import Choice, Noul, Score

from gate import NaceClassifier
from gate.drex.errors import AccessDenied, InvalidRequest
from tests.support.drex import KEY, picture

STATE = {"ticket": "Débité deux fois", "tries": [1, 2.5, None, True]}
FIELDS = {
    "plain": (Noul, {"instructions": "Is Image 1 red?"}),
    "half": (Noul, {"instructions": "Urgent?", "criteria": {"true": "It can't wait."}}),
    "team": (Choice, {"instructions": "Who?", "criteria": {"billing": "Money", "tech": None}}),
    "anger": (Score, {"instructions": "How angry?", "criteria": ["calm", "cross", "furious"]}),
}
QUESTIONS = {name: kind(**fields) for name, (kind, fields) in FIELDS.items()}


@pytest.mark.parametrize("images", [[], [picture(), picture("JPEG"), picture("WEBP")]], ids=len)
def test_the_sdk_sends_the_same_request_and_reads_the_same_answers(drex, classifier, images):
    drex.answers = {"plain": 0.7, "team": "tech", "anger": 0.5}
    ours = classifier.invoke({"state": STATE, "questions": QUESTIONS, "images": images})
    questions = {name: getattr(nace_sdk, k.__name__)(**f) for name, (k, f) in FIELDS.items()}
    with nace_sdk.NaceClient(api_key=KEY, base_url=drex.url) as sdk:
        inputs = [nace_sdk.image_input(image) for image in images] or None
        theirs = sdk.system_one(STATE, questions, images=inputs)
    first, second = drex.requests
    assert (first.path, first) == (second.path, second)
    for header in ("authorization", "content-type", "accept"):
        assert first.headers[header] == second.headers[header]
    assert theirs.answers["plain"].noul == ours.nouls["plain"].noul == 0.7
    assert theirs.answers["team"].choice == ours.choices["team"].choice == "tech"
    assert theirs.answers["anger"].score == ours.scores["anger"].score == 0.5


@pytest.mark.skipif(not os.environ.get("NACE_API_KEY_LIVE"), reason="NACE_API_KEY_LIVE is not set")
def test_the_live_service_keeps_the_contract():
    live = {"base_url": "https://console.nace.ai", "api_key": os.environ["NACE_API_KEY_LIVE"]}
    request = {"state": STATE, "questions": QUESTIONS, "images": [picture(size=(64, 64))]}
    response = NaceClassifier(**live).invoke(request)
    assert response.nouls["plain"].noul > 0.5
    assert response.request_id.startswith("req_")
    assert response.usage["input_tokens"] > response.image_tokens > 0
    with pytest.raises(InvalidRequest):
        NaceClassifier(**live, model="no-such-model").invoke(request)
    with pytest.raises(AccessDenied):
        NaceClassifier(**{**live, "api_key": KEY}).invoke(request)
