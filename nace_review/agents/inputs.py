"""What a person sends to start a run."""

from __future__ import annotations

from typing import Any

from gate.messages import read_messages
from gate.values import as_text
from nace_review.agents.models import Agent
from nace_review.errors import Invalid
from nace_review.schemas import require_json


def graph_input(agent: Agent, sent: Any) -> Any:
    """The graph's input. A string stands for one user message. Raises Invalid."""
    require_json(sent, "input")
    if isinstance(sent, str):
        return {"messages": [{"role": "user", "content": sent}]}
    if not isinstance(sent, dict):
        raise Invalid({"input": "Send a string, or the graph's input as an object."})
    return sent


def words_of(given: Any) -> list[str]:
    """What the person said in a graph's input: their messages, and any other fields."""
    fields = dict(given)
    messages = fields.pop("messages", [])
    try:
        read = read_messages(messages if isinstance(messages, list) else [messages])
    except ValueError as error:
        raise Invalid({"input.messages": str(error).splitlines()[0]}) from error
    others = [as_text(fields)] if fields else []
    return [*others, *(message.text for message in read if message.role == "user")]
