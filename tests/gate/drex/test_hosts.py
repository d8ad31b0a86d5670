"""Hosted addresses are only configured here, never called."""

import pytest
from langchain_core.decisions import Noul, Score

from gate import NaceClassifier
from gate.drex.errors import ConfigurationError, ImageError, InvalidRequest
from gate.testing import StandInDrex
from tests.support.drex import KEY, data_url, picture

QUESTIONS = {"how": Score(instructions="How?", criteria=["low", "high"])}


@pytest.fixture(autouse=True)
def nace_key(drex, monkeypatch):
    monkeypatch.setenv("NACE_API_KEY", KEY + "\n")


def test_the_default_is_nace():
    classifier = NaceClassifier()
    assert (classifier.base_url, classifier.model) == ("https://console.nace.ai", "drex-latest")
    assert classifier.api_key.get_secret_value() == KEY


def test_the_environment_names_a_host_its_key_and_its_model(drex, monkeypatch):
    monkeypatch.setenv("NACE_BASE_URL", drex.url + "/v1/")
    monkeypatch.setenv("NACE_DEFAULT_DECISION_MODEL", "drex-max-finance")
    NaceClassifier(questions=QUESTIONS).invoke("x")
    (sent,) = drex.requests
    assert (sent.path, sent["model"]) == ("/v1/systemone", "drex-max-finance")
    assert sent.headers["authorization"] == f"Bearer {KEY}"
    with pytest.raises(ConfigurationError, match="needs a key"):
        NaceClassifier(base_url="https://console.nace.ai")


def test_another_host_never_inherits_a_key(drex, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "sk-or-test")
    NaceClassifier(base_url=drex.url, questions=QUESTIONS).invoke("x")
    assert "authorization" not in drex.requests[0].headers
    assert NaceClassifier(base_url="https://console.nace.ai.example").api_key is None


def test_openrouter_takes_only_its_own_key(monkeypatch):
    monkeypatch.setenv("NACE_BASE_URL", "https://openrouter.ai/api/v1")
    with pytest.raises(ConfigurationError, match="OPENROUTER_API_KEY"):
        NaceClassifier()
    monkeypatch.setenv("OPENROUTER_API_KEY", "sk-or-test")
    for classifier in (NaceClassifier(), NaceClassifier(backend="openrouter")):
        assert classifier.api_key.get_secret_value() == "sk-or-test"
        assert classifier.base_url == "https://openrouter.ai/api"
        assert classifier.model == "nace-ai/drex-max"


@pytest.mark.parametrize(
    "options",
    [
        {"base_url": "https://me:hunter2@drex.example"},
        {"base_url": "drex.example"},
        {"base_url": "https://drex.example:port"},
        {"base_url": "http://console.nace.ai"},
        {"api_key": " "},
        {"api_key": "hunter2\nmore"},
    ],
)
def test_an_unusable_address_or_key_is_refused_without_quoting_it(options):
    with pytest.raises(ConfigurationError) as raised:
        NaceClassifier(**options)
    assert "hunter2" not in str(raised.value)


def test_openrouter_gets_its_own_form():
    with StandInDrex(openrouter=True) as drex:
        options = {"backend": "openrouter", "app_title": "Shop", "questions": QUESTIONS}
        classifier = NaceClassifier(base_url=drex.url, **options)
        response = classifier.invoke({"state": {"a": 1}, "images": [picture()]})
        with pytest.raises(ImageError, match="at most 4"):
            classifier.invoke({"state": "x", "images": [picture()] * 5})
        with pytest.raises(InvalidRequest, match="16 questions"):
            many = {str(n): Noul(instructions="?") for n in range(17)}
            classifier.invoke({"state": "x", "questions": many})
    (sent,) = drex.requests
    assert sent["state"] == [
        {"type": "text", "text": '{"a": 1}'},
        {"type": "image_url", "image_url": {"url": data_url(picture())}},
    ]
    assert sent.headers["x-openrouter-title"] == "Shop"
    assert response.request_id.startswith("gen-")
    assert response.scores["how"].legend == {0: "low", 1: "high"}
