"""Splits a text into clauses, and gives each its intent."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from gate.intents import clauses
from gate.intents.catalogue import Catalogue, Classification, Clause, Intent
from gate.intents.clauses import Span
from gate.judges.encoder import Encoder, NoEncoder, shared_encoder

if TYPE_CHECKING:
    from langchain_core.decisions import BaseDecisionModel

    from gate.intents.scoring import Scorer

MAX_PIECES = 4  # in one clause
STANDS_ALONE = 0.4  # two pieces that both score this are not tried as one clause
SPLIT_COST = 0.28  # what one more clause must add to the sum of the scores
DOUBT = 0.08  # a score as near as this to the threshold, or to the next best, is unsure
RUN_ON, CLEAR = 0.2, 0.55  # a runner-up that hints at two requests, and what each must then score
MAX_RUN_ON = 4  # places to try
LIKELY = 5


class IntentClassifier:
    """It fits and calibrates itself when made. Threads may share one.

    `model` gets the unsure clauses. By default that is the judge's model, if there is one.
    """

    def __init__(
        self,
        catalogue: Catalogue | Sequence[Intent],
        *,
        encoder: Encoder | None = None,
        model: BaseDecisionModel | Literal["configured"] | None = "configured",
    ) -> None:
        if not isinstance(catalogue, Catalogue):
            catalogue = Catalogue(tuple(catalogue))
        self.catalogue, self._names = catalogue, catalogue.names
        self._intents = {each.name: each for each in catalogue.intents}
        self._untaught = [each.name for each in catalogue.intents if not each.examples]
        self._model = _configured_model() if isinstance(model, str) else model
        self._scorer = None
        if self._model is None or self._untaught != self._names:
            if encoder := encoder or shared_encoder().wait():
                from gate.intents import scoring  # NumPy would slow the start of every command

                self._scorer = scoring.Scorer(catalogue, encoder)
            elif self._model is None:
                raise NoEncoder(f"{shared_encoder().why_not} Intents need it, or a judge's model.")

    @property
    def threshold(self) -> float | None:
        """The score under which a clause is out of scope. None if only the model scores."""
        return self._scorer.threshold if self._scorer else None

    def classify(self, text: str) -> Classification:
        pieces = clauses.pieces(text)
        if self._scorer:
            found = list(self._segment(self._scorer, text, pieces))
        else:
            found = [Clause(piece.of(text), *piece, sure=False) for piece in pieces]
        found = self._gather(text, self._ask(text, found))
        routes = [each.intent and self._intents[each.intent].route for each in found]
        routed = (replace(each, route=route) for each, route in zip(found, routes, strict=True))
        return Classification(text, tuple(routed))

    def _segment(self, scorer: Scorer, text: str, pieces: list[Span]) -> Iterator[Clause]:
        """The grouping of the pieces whose clauses score most, so "salt and pepper" stays whole."""
        rows = _candidates(scorer, text, pieces)
        totals, firsts = [0.0], [0]
        for end in range(1, len(pieces) + 1):
            best = totals[-1], end - 1  # the last piece alone, and out of scope
            for first in range(max(0, end - MAX_PIECES), end):
                if (first, end) in rows and (top := rows[first, end].max()) > scorer.threshold:
                    cost = max(SPLIT_COST, scorer.threshold) if totals[first] else scorer.threshold
                    best = max(best, (totals[first] + top - cost, first))
            totals.append(best[0])
            firsts.append(best[1])
        chosen, end = [], len(pieces)
        while end:
            chosen.append((firsts[end], end))
            end = firsts[end]
        for first, end in reversed(chosen):
            span, row = Span(pieces[first].start, pieces[end - 1].end), rows[first, end]
            yield from self._run_on(scorer, text, span, row) or [
                self._clause(scorer, text, span, row, counts=totals[end] > totals[first])
            ]

    def _run_on(self, scorer: Scorer, text: str, span: Span, row: Any) -> list[Clause]:
        """Its two clauses, if it is two requests with no mark or joining word between them."""
        if (row > RUN_ON).sum() < 2 or not (ways := clauses.halves(text, span)[:MAX_RUN_ON]):
            return []
        left, right = (scorer.scores([way[side].of(text) for way in ways]) for side in (0, 1))
        least = max(CLEAR, row.max())
        differ = left.argmax(axis=1) != right.argmax(axis=1)
        clear = differ & (left.max(axis=1) > least) & (right.max(axis=1) > least)
        best = (clear * (left.max(axis=1) + right.max(axis=1))).argmax()
        found = zip(ways[best], (left[best], right[best]), strict=True)
        return [self._clause(scorer, text, *each) for each in found] if clear[best] else []

    def _clause(
        self, scorer: Scorer, text: str, span: Span, row: Any, counts: bool = True
    ) -> Clause:
        likely = {self._names[n]: round(float(row[n]), 3) for n in (-row).argsort()[:LIKELY]}
        top, second = [*likely.values(), 0.0][:2]
        if counts:
            sure = top - max(second, scorer.threshold) > DOUBT
        else:  # An intent without examples may be the one, however low it scores.
            sure = top < scorer.threshold - DOUBT and not (self._untaught and self._model)
        intent = next(iter(likely)) if counts else None
        return Clause(span.of(text), *span, intent, top, sure=sure, likely=likely)

    def _ask(self, text: str, found: list[Clause]) -> list[Clause]:
        weak = [
            (each, [self._intents[name] for name in self._offered(each)])
            for each in found
            if not each.sure
        ]
        if not weak or self._model is None:
            return found
        from gate.intents.asking import settled  # LangChain is slow to import

        answers = iter(settled(self._model, text, weak))
        return [each if each.sure else next(answers) for each in found]

    def _offered(self, clause: Clause) -> list[str]:
        return (
            list(dict.fromkeys([*clause.likely, *self._untaught])) if clause.likely else self._names
        )

    def _gather(self, text: str, found: list[Clause]) -> list[Clause]:
        """Words that ask for nothing by themselves go with the request next to them."""
        kept: list[Clause] = []
        for clause in found:
            idle = clause.intent is None and clause.sure and len(found) > 1
            if idle and self._scorer and self._scorer.is_courtesy(clause.span):
                continue
            if kept and (lead := _lead(kept[-1], clause, text[kept[-1].end : clause.start])):
                span = Span(kept[-1].start, clause.end)
                kept[-1] = replace(lead, span=span.of(text), start=span.start, end=span.end)
            else:
                kept.append(clause)
        return kept


def _candidates(scorer: Scorer, text: str, pieces: list[Span]) -> dict[tuple[int, int], Any]:
    """The scores of each piece, and of each run of pieces that may be one clause."""
    alone = scorer.scores([piece.of(text) for piece in pieces])
    rows = {(place, place + 1): row for place, row in enumerate(alone)}
    clear = alone.max(axis=1) > STANDS_ALONE
    for first, piece in enumerate(pieces):
        for last in range(first + 1, min(first + MAX_PIECES, len(pieces))):
            between = text[pieces[last - 1].end : pieces[last].start]
            if clear[first : last + 1].sum() > 1 or clauses.changes_subject(between):
                break
            rows[first, last + 1] = scorer.scores([text[piece.start : pieces[last].end]])[0]
    return rows


def _lead(before: Clause, after: Clause, between: str) -> Clause | None:
    """If the two are one clause, the one that speaks for both."""
    if clauses.changes_subject(between):
        return None
    if before.intent == after.intent:
        if before.intent is None:
            return after if before.sure else before
        return max(before, after, key=lambda each: (each.sure, each.score))
    for one, other in ((before, after), (after, before)):
        if other.intent is None and (other.sure or [*other.likely][:1] == [one.intent]):
            return one
    return None


def _configured_model() -> Any:
    from gate.judges.settings import judge_name

    if not judge_name():
        return None
    from gate.judges.other_models import judge_from

    judge = judge_from()
    return judge and judge.model
