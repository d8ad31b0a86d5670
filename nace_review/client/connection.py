"""Which server a command talks to, and with whose token."""

from __future__ import annotations

import os

from gate.errors import GateError
from gate.remote.server import DEFAULT_URL, Refused, Server
from nace_review.client.tokens import holds_a_persons_token


def setting(name: str) -> str:
    return os.environ.get(f"NACE_REVIEW_{name}", "").strip()


def named_server(agent: str | None) -> Server:
    """The server, with the token of this agent, or with a person's."""
    if not (token := setting("TOKEN")):
        holder = "--user NAME" if agent is None else f"--agent {agent}"
        raise GateError(f"Set NACE_REVIEW_TOKEN. `nace-review tokens create {holder}` makes one.")
    return Server((setting("URL") or DEFAULT_URL).rstrip("/"), token)


def check_token(server: Server, agent: str) -> None:
    """It must be this agent's. With a person's, the agent could approve its own calls."""
    advice = f"`nace-review tokens create --agent {agent}` makes the one that it needs."
    if holds_a_persons_token(server.token):
        raise GateError(f"NACE_REVIEW_TOKEN is a person's token, which no agent may hold. {advice}")
    try:
        holder = server.ask("outside/agent", seconds=5)["agent"]
    except Refused as refusal:
        raise GateError(f"The server refused NACE_REVIEW_TOKEN: {refusal} {advice}") from None
    if holder != agent:
        raise GateError(f"NACE_REVIEW_TOKEN belongs to the agent {holder}, not {agent}. {advice}")
