"""What this process knows of each agent's tools, so that a call need not ask the database."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from gate.call import Call
from gate.secrets import schema_secrets
from nace_review.agents.actions import learn_tools
from nace_review.agents.models import Agent


@dataclass
class Toolbox:
    agent_id: int
    as_of: datetime
    known: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    secrets: tuple[str, ...] = ()  # what any of their schemas marks secret

    def knows(self, call: Call) -> bool:
        return self.known.get(call.name) == (call.description, call.schema, call.read_only)

    def learn(self, call: Call) -> None:
        learn_tools(self.agent_id, [call])
        self._add(call.name, call.description, call.schema, call.read_only)

    def _add(self, name: str, description: str, schema: dict[str, Any], read_only: bool) -> None:
        self.known[name] = (description, schema, read_only)
        self.secrets = tuple(dict.fromkeys((*self.secrets, *schema_secrets(name, schema))))


_boxes: dict[int, Toolbox] = {}


def toolbox_of(agent: Agent) -> Toolbox:
    """Call it on a database thread."""
    box = _boxes.get(agent.id)
    if box is None or box.as_of != agent.updated_at:
        box = Toolbox(agent.id, agent.updated_at)
        for tool in agent.tools.all():
            box._add(tool.name, tool.description, tool.schema, tool.read_only_hint)
        _boxes[agent.id] = box
    return box
