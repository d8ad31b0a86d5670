"""Realtime sessions of the OpenAI Agents SDK, which run their tools and handoffs themselves."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import replace
from functools import partial, wraps
from typing import Any
from weakref import WeakKeyDictionary

from agents.realtime.session import RealtimeSession, _PendingToolOutput

from gate.core.messages import Message
from gate.core.threads import setting
from gate.errors import ToolDenied
from gate.remote.frameworks import openai_agents
from gate.remote.runs import CallSite, Runs

_call_id: ContextVar[str] = ContextVar("call_id", default="")


def install(runs: Runs) -> None:
    kind: Any = RealtimeSession
    handle, enabled = kind._handle_tool_call, kind._filter_enabled_dispatch_snapshot
    threads: WeakKeyDictionary[Any, str] = WeakKeyDictionary()

    @wraps(handle)
    async def handling(session: Any, event: Any, **options: Any) -> None:
        origin = CallSite(threads.setdefault(session, uuid.uuid4().hex), event.call_id)
        with (
            setting(openai_agents.origin, origin),
            setting(openai_agents.conversation, partial(_conversation, session)),
            setting(_call_id, event.call_id),
        ):
            try:
                await handle(session, event, **options)
            except ToolDenied as denied:  # of a handoff, whose errors would end the session
                refusal = _PendingToolOutput(event, str(denied), start_response=True)
                await session._send_tool_output_completion(refusal)

    @wraps(enabled)
    async def gating(session: Any, snapshot: Any) -> Any:
        found = await enabled(session, snapshot)
        gated = (openai_agents.gated_handoff(runs, each, _call_id.get()) for each in found.handoffs)
        return replace(found, handoffs=tuple(gated))

    kind._handle_tool_call, kind._filter_enabled_dispatch_snapshot = handling, gating


def _conversation(session: Any) -> Iterator[Message]:
    if isinstance(instructions := session._current_agent.instructions, str):
        yield Message("system", instructions)
    for item in session._history:
        if item.type == "message":
            fields = (vars(part) for part in item.content)
            said = (each.get("text") or each.get("transcript") for each in fields)
            yield Message(item.role, "\n".join(filter(None, said)))
        else:
            yield from openai_agents.read_item(item.model_dump(exclude_none=True))
