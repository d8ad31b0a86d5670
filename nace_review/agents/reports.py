"""Checks a report, which the agent's own code could have written."""

from __future__ import annotations

from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from gate.core.text import storable
from gate.core.values import clip
from gate.errors import LoadError
from gate.process.report import Report

MAX_TOOLS = 5000
MAX_NAME = 500
MAX_NOTES = 100
MAX_DEPTH = 100


def _short_name(name: str) -> str:
    if not 0 < len(storable(name)) <= MAX_NAME:
        raise ValueError(f"a name has 1 to {MAX_NAME} characters")
    return name


def _pickable(names: list[str]) -> list[str]:
    return [name for name in names[:MAX_TOOLS] if name.isprintable() and len(name) <= MAX_NAME]


def _not_too_deep(schema: dict[str, Any]) -> dict[str, Any]:
    level: list[Any] = [schema]
    for _ in range(MAX_DEPTH):
        holders = (each for each in level if isinstance(each, dict | list))
        level = [v for each in holders for v in (each.values() if isinstance(each, dict) else each)]
    if level:
        raise ValueError(f"a schema has at most {MAX_DEPTH} levels")
    return schema


def _describes_fields(schema: dict[str, Any]) -> dict[str, Any]:
    _Fields.model_validate(schema)
    return schema


_Note = Annotated[str, AfterValidator(lambda text: clip(storable(text), 8000))]
_Schema = Annotated[dict[str, Any], AfterValidator(_not_too_deep)]


class _Fields(BaseModel):
    properties: dict[str, dict[str, Any] | bool] = {}
    required: list[str] = []


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Tool(_Strict):
    name: Annotated[str, AfterValidator(_short_name)]
    description: str
    schema_: _Schema = Field(alias="schema")
    read_only_hint: bool
    from_server: bool
    suggests_read_only: bool


class _Outline(_Strict):
    nodes: list[str]
    edges: list[tuple[str, str, bool]]

    @model_validator(mode="after")
    def _joins_its_nodes(self) -> Self:
        if {end for edge in self.edges for end in edge[:2]} - set(self.nodes):
            raise ValueError("an edge leads to no node")
        return self


class _Report(_Strict):
    error: _Note
    version: str = Field(pattern=r"^[0-9a-f]{0,32}$")
    tools: list[_Tool] = Field(max_length=MAX_TOOLS)
    input_schema: Annotated[_Schema, AfterValidator(_describes_fields)] | None
    context_schema: Annotated[_Schema, AfterValidator(_describes_fields)] | None
    needs_context: bool
    outline: _Outline | None
    warnings: Annotated[list[_Note], AfterValidator(lambda notes: notes[:MAX_NOTES])]
    offered: dict[str, Annotated[list[str], AfterValidator(_pickable)]] = Field(
        max_length=MAX_NOTES
    )
    checks: list[tuple[bool, _Note]] = Field(max_length=MAX_NOTES)


def read_report(sent: Any) -> Report:
    try:
        return Report(**_Report.model_validate(sent).model_dump(by_alias=True))
    except ValidationError as error:
        first = error.errors()[0]
        where = clip(".".join(map(str, first["loc"])) or "the whole", 200)
        fault = first["msg"].removeprefix("Value error, ")
        raise LoadError(f"What its process reported can't be used. In {where}: {fault}.") from None
