"""A front desk's rows, as `gate.intents` takes them."""

from __future__ import annotations

from functools import lru_cache

from gate.intents import Catalogue, Classification, Clause, Intent, IntentClassifier
from gate.intents.records import LabelledRequest
from gate.judges.encoder import NoEncoder
from nace_review.agents.models import Agent
from nace_review.errors import Conflict
from nace_review.front_desk.models import Example


def live_catalogue(desk: Agent) -> Catalogue:
    rows = desk.intents.values_list("name", "description", "agent__slug")
    intents = tuple(Intent(name, description, route=slug) for name, description, slug in rows)
    if not intents:
        raise Conflict(f"The front desk {desk.slug} has no intents yet. Add some on its page.")
    examples = desk.examples.filter(live=True).values_list("text", "intent__name")
    names = {None, *(each.name for each in intents)}  # one may have been added just now
    return Catalogue(intents).with_examples(each for each in examples if each[1] in names)


def as_record(example: Example) -> LabelledRequest:
    return LabelledRequest(
        text=example.text, intents=(example.intent.name,) if example.intent else ()
    )


_classifier = lru_cache(maxsize=8)(IntentClassifier)


def classify(catalogue: Catalogue, text: str) -> Classification:
    """With neither the encoder nor a model, every request goes to a person."""
    try:
        return _classifier(catalogue).classify(text)
    except NoEncoder:
        return Classification(text, (Clause(text, 0, len(text), sure=False),))
