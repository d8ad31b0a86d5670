"""One tool call, as the rules, the judge and the reviewer see it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Call:
    name: str
    args: dict[str, Any]  # plain JSON, after the schema's coercion and defaults
    description: str = ""
    schema: dict[str, Any] = field(default_factory=dict)
    tool_call_id: str | None = None
    read_only: bool = False  # by the tool's own metadata; a policy can declare it too
    confirmed: bool = True  # False while a changed tool waits for an operator to look at it

    # Where it was made. The same call has the same key on every replay.
    key: str = ""
    step: str = ""  # the checkpointed graph task that a replay would start again
    in_place: bool = False  # made where a pause can't work
    via: str = ""  # the subagent or subgraph that made it
    parent: str = ""  # the key of the call whose tool made it
