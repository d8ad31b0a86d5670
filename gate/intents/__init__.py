"""Finds each of the things that a request asks for. docs/front-desk.md has an example."""

from gate.intents.catalogue import Catalogue, Classification, Clause, Intent
from gate.intents.classifier import IntentClassifier

__all__ = ["Catalogue", "Classification", "Clause", "Intent", "IntentClassifier"]
