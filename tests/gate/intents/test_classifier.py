import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.decisions import ChoiceAnswer, ClassifierResponse

from gate.drex.classifier import NaceClassifier
from gate.intents import Catalogue, Intent, IntentClassifier
from gate.intents.clauses import pieces
from gate.judges.encoder import NoEncoder
from gate.testing import StandInDrex
from nace_review.example.front_desk import INTENTS, OUT_OF_SCOPE
from nace_review.example.prompts import UNCLEAR

SHOP = Catalogue(
    [Intent(name, about, texts, route) for (name, route, about), texts in INTENTS.items()],
    OUT_OF_SCOPE,
)


@pytest.fixture
def shop(encoder):
    return IntentClassifier(SHOP, model=None)


@pytest.mark.parametrize(
    "join",
    ["? Also, ", " and ", "; ", "\n- ", " & ", ". Unrelated: ", " oh and ", " — ", ", then ", " "],
)
def test_two_requests_are_found_however_they_are_joined(shop, join):
    found = shop.classify(f"Hello! Where is my order 5512{join}please close my old account. Thanks")
    assert found.intents == ["order_status", "close_account"]
    first, second = found.matches
    assert "5512" in first.span and "account" not in first.span
    assert (second.span, second.route) == ("please close my old account", "support")


@pytest.mark.parametrize(
    "text",
    [
        "I want my $1,200.50 back for the salt and pepper mills",
        "the lamps arrived broken, so refund customer C-2207 $7740",
    ],
)
def test_one_request_with_joining_words_stays_whole(shop, text):
    assert [(each.span, each.intent) for each in shop.classify(text).clauses] == [(text, "refund")]


@pytest.mark.parametrize("text", ["Who won the world cup?", "", "  ", "???", "Thanks!"])
def test_what_is_out_of_scope_matches_nothing(shop, text):
    assert shop.classify(text).matches == []


def test_a_model_is_asked_only_about_weak_clauses(encoder):
    with StandInDrex({"part_0": "close_account"}) as drex:
        classifier = IntentClassifier(SHOP, model=NaceClassifier(base_url=drex.url))
        assert classifier.classify("Where is my order?").sure and not drex.requests
        found = classifier.classify(UNCLEAR)
    assert (found.intents, found.sure) == (["close_account"], True)


def test_a_label_that_the_model_invents_is_dropped(shop):
    class Inventive:
        def invoke(self, request):
            answer = ChoiceAnswer(type="choice", choice="x", confidence=1, probabilities={"x": 1})
            return ClassifierResponse(model="m", answers={"part_0": answer})

    found = IntentClassifier(SHOP, model=Inventive()).classify(UNCLEAR)
    assert found == shop.classify(UNCLEAR) and not found.sure


def test_without_examples_the_configured_model_scores(monkeypatch):
    intents = [Intent("track", "Find a parcel", route="a"), Intent("close", route="b")]
    with pytest.raises(NoEncoder, match="is off"):
        IntentClassifier(intents)
    with StandInDrex({"part_0": "track", "part_1": "(none)", "part_2": "close"}) as drex:
        monkeypatch.setenv("NACE_BASE_URL", drex.url)
        found = IntentClassifier(intents).classify("Where is it? It is blue. Also, shut it down")
    assert [(each.span, each.route) for each in found.matches] == [
        ("Where is it? It is blue", "a"),
        ("shut it down", "b"),
    ]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([" and ", ". ", "\n", ",", "é1", " "]) | st.text()).map("".join))
def test_pieces_are_in_order_and_never_blank(text):
    found = pieces(text)
    places = [place for span in found for place in span]
    assert places == sorted(places) and bool(found) == bool(text.strip())
    assert all(span.of(text) == span.of(text).strip() != "" for span in found)
