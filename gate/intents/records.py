"""Labelled requests, one JSON object to a line, in the form that oograph uses."""

from __future__ import annotations

import codecs
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, StringConstraints, TypeAdapter, ValidationError, model_validator

from gate.intents.catalogue import Catalogue, Intent
from gate.training import BadRecords

Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class LabelledSpan(BaseModel, frozen=True):
    intent: Words
    span: Words


class LabelledRequest(BaseModel, frozen=True):
    text: Words
    intents: tuple[Words, ...]  # none, if it is out of scope
    spans: tuple[LabelledSpan, ...] | None = None
    split: Literal["train", "test"] | None = None
    reviewed: bool = True

    @model_validator(mode="after")
    def _spans_fit(self) -> Self:
        for each in self.spans or ():
            if each.intent not in self.intents:
                raise ValueError(f"a span has the intent {each.intent!r}, and the record does not")
        return self


class _Candidate(BaseModel):
    catalogue: Catalogue


def read_records(path: Path) -> list[LabelledRequest]:
    """The reviewed ones, or BadRecords for the first line that is not a record."""
    records = []
    for number, line in enumerate(_read(path).splitlines(), 1):
        try:
            records += [LabelledRequest.model_validate_json(line)] if line.strip() else []
        except ValidationError as error:
            raise BadRecords(f"{path}, line {number}: {_cause(error)}.") from None
    if reviewed := [record for record in records if record.reviewed]:
        return reviewed
    raise BadRecords(f"{path} holds no reviewed records.")


def read_candidate(path: Path) -> Catalogue:
    """The catalogue in a file that `intents train` wrote."""
    try:
        return _Candidate.model_validate_json(_read(path)).catalogue
    except ValidationError as error:
        raise BadRecords(f"{path} is not from `intents train`: {_cause(error)}.") from None


def as_json(catalogue: Catalogue) -> object:
    return TypeAdapter(Catalogue).dump_python(catalogue, mode="json")


def naming(records: Iterable[LabelledRequest], known: Catalogue | None = None) -> Catalogue:
    """The catalogue, with a bare intent for each new name in the records."""
    intents = {each.name: each for each in (known.intents if known else ())}
    names = sorted({name for record in records for name in record.intents} - intents.keys())
    if not (intents or names):
        raise BadRecords("No record has an intent.")
    return Catalogue((*intents.values(), *map(Intent, names)), known.out_of_scope if known else ())


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise BadRecords(f"Can't read {path}: {error.strerror}.") from None


def _cause(error: ValidationError) -> str:
    first = error.errors()[0]
    where = ".".join(map(str, first["loc"]))
    said = first["msg"].removeprefix("Value error, ").replace("at line 1 column", "at column")
    return f"`{where}`: {said}" if where else said
