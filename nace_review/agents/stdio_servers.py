"""The MCP servers that the deployment lets an agent without code start, as commands."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from django.conf import settings
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from gate.errors import LoadError
from gate.process.source import ServerCommand
from nace_review.agents.project import read_json
from nace_review.agents.variables import expand

SETTING = "NACE_REVIEW_MCP_SERVERS"
_REQUIRED_VARIABLE = re.compile(r"\$\{([^}:]*)\}")


class _Listed(BaseModel):
    """Other clients' keys, such as `autoApprove`, mean nothing here."""

    model_config = ConfigDict(coerce_numbers_to_str=True, hide_input_in_errors=True)

    command: str = Field(min_length=1)
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str = ""


def listed_servers() -> dict[str, Any]:
    """By name. An entry with a `url` is left out, since the form takes any address."""
    if not settings.MCP_SERVERS:
        return {}
    servers = read_json(settings.MCP_SERVERS).get("mcpservers")
    if not isinstance(servers, dict) or not all(isinstance(s, dict) for s in servers.values()):
        raise LoadError(
            f'{settings.MCP_SERVERS} needs "mcpServers", like '
            '{"git": {"command": "uvx", "args": ["mcp-server-git"]}}.'
        )
    return {name: s for name, s in servers.items() if "url" not in s and not s.get("disabled")}


def command_of(name: str, variables: Mapping[str, str]) -> ServerCommand:
    """`variables` are those that the agent's process has. Raises LoadError."""
    if (fields := listed_servers().get(name)) is None:
        raise LoadError(f"The MCP server {name} is not in the file that {SETTING} names.")
    try:
        listed = _Listed.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, (name, *first["loc"])))
        raise LoadError(f"In {settings.MCP_SERVERS}, {where}: {first['msg']}.") from None

    def filled(text: str) -> str:
        if unset := [each for each in _REQUIRED_VARIABLE.findall(text) if each not in variables]:
            raise LoadError(f"The MCP server {name} needs the variable {unset[0]}. It is not set.")
        return expand(text, variables)

    def placed(path: str) -> str:
        return str(Path(str(settings.MCP_SERVERS)).parent / os.path.expanduser(path))

    program = filled(listed.command)
    return ServerCommand(
        program=placed(program) if "/" in program else program,
        args=tuple(map(filled, listed.args)),
        env={key: filled(value) for key, value in listed.env.items()},
        cwd=placed(filled(listed.cwd)) if listed.cwd else None,
    )
