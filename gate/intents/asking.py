"""Asks Drex, or another decision model, about the clauses that examples do not settle."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace

from langchain_core.decisions import BaseDecisionModel, Choice

from gate.drex.answers import check_answers
from gate.drex.errors import InvalidAnswer
from gate.intents.catalogue import Clause, Intent
from gate.masking.masker import Masker

log = logging.getLogger(__name__)

NONE = "(none)"
SURE = 0.7
MAX_CLAUSES = 16  # in one request; any more stay unsure


def settled(
    model: BaseDecisionModel, text: str, weak: Sequence[tuple[Clause, Sequence[Intent]]]
) -> list[Clause]:
    """Each clause comes with the intents to offer. With no usable answer, it stays as it was."""
    mask, clauses = Masker(()).text, [clause for clause, _ in weak]
    questions = {
        f"part_{place}": Choice(
            instructions=f"What does `parts.part_{place}` of the request ask for?",
            criteria={**{each.name: each.meaning for each in offered}, NONE: "None of the others."},
        )
        for place, (_, offered) in enumerate(weak[:MAX_CLAUSES])
    }
    parts = {name: clause.span for name, clause in zip(questions, clauses, strict=False)}
    try:
        state = mask({"request": text, "parts": parts})
        response = model.invoke({"state": state, "questions": dict(questions)})
    except Exception as error:  # Each provider has errors of its own.
        log.warning("The model did not classify a request: %s", type(error).__name__)
        return clauses
    for place, (name, question) in enumerate(questions.items()):
        try:
            check_answers({name: question}, response)
        except InvalidAnswer:
            continue  # such as a label of its own invention
        answer = response.choices[name]
        ranked = sorted(answer.probabilities.items(), key=lambda each: -each[1])
        clauses[place] = replace(
            clauses[place],
            intent=None if answer.choice == NONE else answer.choice,
            score=answer.confidence,
            sure=answer.confidence >= SURE,
            likely=clauses[place].likely or {k: v for k, v in ranked[:5] if k != NONE},
        )
    return clauses
