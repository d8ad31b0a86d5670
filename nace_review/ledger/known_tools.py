"""What this process knows of each agent's tools, so that a call need not ask the database."""

from __future__ import annotations

from dataclasses import replace

from gate.core.call import Call
from gate.masking.masker import schema_secrets
from nace_review.agents.actions.tools import learn_tool
from nace_review.agents.models import Agent, Tool, fingerprint


class KnownTools:
    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.secrets: tuple[str, ...] = ()  # what any of their schemas marks secret
        self._tools: dict[str, Tool] = {}
        for tool in agent.tools.all():
            self._add(tool)

    def knows(self, call: Call) -> bool:
        known = self._tools.get(call.name)
        if known is None or known.gone or known.from_server != call.from_server:
            return False
        hint = known.read_only_hint or known.suggests_read_only
        return (known.description, known.schema, hint) == (
            call.description,
            call.schema,
            call.read_only,
        )

    def learn(self, call: Call) -> None:
        self._add(learn_tool(self.agent, call))

    def as_trusted(self, call: Call) -> Call:
        """An MCP server's read-only hint is ignored, and its changed tools need confirming."""
        if not call.from_server:
            return call
        accepted = self.agent.confirmed.get(call.name) == fingerprint(call.description, call.schema)
        return replace(call, read_only=False, confirmed=accepted)

    def _add(self, tool: Tool) -> None:
        self._tools[tool.name] = tool
        marked = schema_secrets(tool.name, tool.schema)
        self.secrets = tuple(dict.fromkeys((*self.secrets, *marked)))


_known: dict[int, KnownTools] = {}


def tools_of(agent: Agent) -> KnownTools:
    """Call it on a database thread."""
    known = _known.get(agent.id)
    if known is None or (known.agent.updated_at, known.agent.confirmed) != (
        agent.updated_at,
        agent.confirmed,
    ):
        known = _known[agent.id] = KnownTools(agent)
    return known
