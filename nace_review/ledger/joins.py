"""Reads a call with its decision, judgement and result, in one statement of plain SQL."""

from collections.abc import Mapping
from typing import Any

from django.db import models

from nace_review import db
from nace_review.ledger.models import Call, Decision, Judgement, Result

_RELATED: dict[str, tuple[type[models.Model], str]] = {
    "decision": (Decision, "id"),
    "judgement": (Judgement, "call_id"),
    "stored_result": (Result, "call_id"),
}
# For a statement that has a call as `c`. Postgres skips the join of a table that it does not read.
JOINS = """LEFT JOIN ledger_decision decision ON decision.id = c.decision_id
LEFT JOIN ledger_judgement judgement ON judgement.call_id = c.id
LEFT JOIN ledger_result stored_result ON stored_result.call_id = c.id"""
DETAILED = ", ".join(
    [
        db.columns(Call, "c", without=["search"]),
        *(
            db.columns(model, name, f"{name}.", without=["outcome", "terms", "note"])
            for name, (model, _) in _RELATED.items()
        ),
    ]
)


def call_from_row(row: Mapping[str, Any]) -> Call:
    """Of a statement that selects `DETAILED`, or some of it."""
    call = db.instance(Call, row)
    for name, (model, key) in _RELATED.items():
        if f"{name}.{key}" in row:
            found = row[f"{name}.{key}"] and db.instance(model, row, f"{name}.")
            call._state.fields_cache[name] = found
    return call
