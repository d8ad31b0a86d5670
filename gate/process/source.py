"""What an agent's process is told to load. It travels as plain JSON."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class DrexSource(_Frozen):
    base_url: str
    model: str


class _Source(_Frozen):
    drex: DrexSource | None = None  # the deployment's, without its key


class IndexSource(BaseModel, frozen=True):
    embed: str  # `provider:model` or `./file.py:name`
    dims: int | None = None
    fields: tuple[str, ...] | None = None


class TtlSource(BaseModel, frozen=True):
    default_ttl: float | None = None  # minutes
    refresh_on_read: bool = True


class StoreSource(BaseModel, frozen=True):
    """`store` in langgraph.json."""

    index: IndexSource | None = None
    ttl: TtlSource | None = None


class ProjectSource(_Source):
    kind: Literal["project"] = "project"
    folder: Path
    roots: tuple[Path, ...]  # the folders that its modules are imported from
    target: str  # `./pkg/file.py:name` or `pkg.module:name`
    store: StoreSource = StoreSource()


class ModelSource(_Frozen):
    name: str  # for `init_chat_model`
    suits: str = ""


class ServerCommand(_Frozen):
    program: str
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str | None = None


class ServerSource(_Frozen):
    name: str  # for messages
    tools: tuple[str, ...] = ()  # the allowlist
    url: str = ""
    headers: dict[str, str] = {}
    secret: str = ""  # the name of the variable that the headers hold
    command: ServerCommand | None = None  # in place of a `url`


class MadeSource(_Source):
    kind: Literal["made"] = "made"
    version: str
    models: tuple[ModelSource, ...]  # cheapest first
    system_prompt: str = ""
    servers: tuple[ServerSource, ...] = ()


class FrontDeskSource(_Source):
    kind: Literal["front_desk"] = "front_desk"


Source = ProjectSource | MadeSource | FrontDeskSource


def read_source(fields: dict[str, Any]) -> Source:
    adapter: TypeAdapter[Source] = TypeAdapter(Annotated[Source, Field(discriminator="kind")])
    return adapter.validate_python(fields)
