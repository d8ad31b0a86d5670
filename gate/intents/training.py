"""Adds labelled requests to a catalogue, if that makes it better on those that were held out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from gate.core.values import digest
from gate.intents.catalogue import Catalogue
from gate.intents.classifier import IntentClassifier
from gate.intents.evaluation import evaluate
from gate.intents.records import LabelledRequest, as_json
from gate.training import CannotTrain, Split, Trainer, is_held_out

MIN_EACH = 3  # requests to learn from, and to test on


def taught(catalogue: Catalogue, records: Sequence[LabelledRequest]) -> Catalogue:
    """A request with several intents and no spans teaches those of its clauses that are clear."""
    examples, mixed = catalogue.examples(), []
    for record in records:
        if record.spans:
            examples += [(each.span, each.intent) for each in record.spans]
        elif len(set(record.intents)) > 1:
            mixed.append(record)
        else:
            examples.append((record.text, next(iter(record.intents), None)))
    if mixed:
        classifier = IntentClassifier(catalogue.with_examples(examples), model=None)
        for record in mixed:
            found = classifier.classify(record.text).matches
            examples += [(c.span, c.intent) for c in found if c.sure and c.intent in record.intents]
    return catalogue.with_examples(examples)


def _key(text: str) -> str:
    return " ".join(text.casefold().split())


class IntentTrainer(Trainer[LabelledRequest, Catalogue]):
    """No model is asked, so the same records always give the same figures."""

    def __init__(self, live: Catalogue, *, force: bool = False) -> None:
        self._live = self._unseen = live
        self._force = force

    def split(self, examples: Iterable[LabelledRequest]) -> Split[LabelledRequest]:
        given = [record for record in examples if record.reviewed]
        latest = {_key(record.text): record for record in given}
        tests = {
            key
            for key, record in latest.items()
            if (record.split == "test" if record.split else is_held_out(key))
        }
        if min(len(tests), len(latest) - len(tests)) < MIN_EACH:
            raise CannotTrain(
                f"There are too few examples: {len(latest) - len(tests)} to learn from and "
                f"{len(tests)} to test on. Each part needs {MIN_EACH}."
            )
        # Neither side may have seen what both are tested on.
        unseen = (each for each in self._live.examples() if _key(each[0]) not in tests)
        self._unseen = self._live.with_examples(unseen)
        return Split(
            training=[record for key, record in latest.items() if key not in tests],
            held_out=[record for key, record in latest.items() if key in tests],
            digest=digest(sorted([key, *sorted(r.intents)] for key, r in latest.items())),
            repeats=len(given) - len(latest),
        )

    def learn(self, examples: Sequence[LabelledRequest]) -> Catalogue:
        return taught(self._unseen, examples)

    def baseline(self, held_out: Sequence[LabelledRequest]) -> dict[str, Any]:
        return evaluate(IntentClassifier(self._unseen, model=None), held_out)

    def compare(self, model: Catalogue, held_out: Sequence[LabelledRequest]) -> dict[str, Any]:
        before = self.baseline(held_out)
        after = evaluate(IntentClassifier(model, model=None), held_out)
        old, new = ((each["macro_f1"], each["exact_set"]) for each in (before, after))
        if new <= old and not self._force:
            raise CannotTrain(
                f"The candidate is no better on {len(held_out)} held-out requests: macro-F1 "
                f"{new[0]:.2f} against {old[0]:.2f}, exact set {new[1]:.2f} against {old[1]:.2f}."
            )
        return {"baseline": before, "candidate": after, "wins": new > old}

    def finish(self, tested: Catalogue, examples: Sequence[LabelledRequest]) -> Catalogue:
        return taught(self._live, examples)

    def describe(self, model: Catalogue) -> dict[str, Any]:
        return {"catalogue": as_json(model)}
