"""A chat model that follows a script."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

Turn = str | AIMessage
Script = Callable[[list[BaseMessage]], Turn]


def tool_call(name: str, /, **args: Any) -> AIMessage:
    """A turn that calls one tool."""
    return tool_calls((name, args))


def tool_calls(*calls: tuple[str, dict[str, Any]], text: str = "") -> AIMessage:
    """A turn that calls several tools at once. The model fills in the ids."""
    return AIMessage(text, tool_calls=[{"name": n, "args": a, "id": None} for n, a in calls])


class ScriptedChatModel(BaseChatModel):
    """Plays a list of turns, or asks a function of the messages for each.

    It keeps no state: its place in the list is the number of its own messages since the latest
    human one. So it serves many threads at once, and carries on rightly after a restart.
    A turn in the list may be a function too. After the last turn it says "Done."
    """

    script: Any

    def __init__(self, script: Sequence[Turn | Script] | Script = (), **fields: Any) -> None:
        super().__init__(**{"script": script, **fields})

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **_: Any) -> ScriptedChatModel:
        return self

    def _turn(self, messages: list[BaseMessage]) -> AIMessage:
        turn = self.script
        if not callable(turn):
            place = 0
            for message in reversed(messages):
                if message.type == "human":
                    break
                place += isinstance(message, AIMessage)
            turn = turn[place] if place < len(turn) else "Done."
        if callable(turn):
            turn = turn(messages)
        if isinstance(turn, str):
            return AIMessage(turn)
        # The same on a replay, and different at each point of a conversation.
        point = f"{len(messages)} {messages[-1].id if messages else ''}"
        stem = hashlib.sha256(point.encode()).hexdigest()[:12]
        calls = [
            {**call, "id": call["id"] or f"call_{stem}_{index}"}
            for index, call in enumerate(turn.tool_calls)
        ]
        return turn.model_copy(update={"tool_calls": calls}, deep=True)

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self._turn(messages))])

    async def _agenerate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return self._generate(messages)

    def _stream(
        self, messages: list[BaseMessage], *_: Any, **__: Any
    ) -> Iterator[ChatGenerationChunk]:
        turn = self._turn(messages)
        content = turn.content
        pieces = re.findall(r"\S+\s*|\s+", content) if isinstance(content, str) else [content]
        for piece in pieces:
            yield ChatGenerationChunk(message=AIMessageChunk(content=piece))
        calls: list[Any] = [
            {"name": call["name"], "args": json.dumps(call["args"]), "id": call["id"], "index": i}
            for i, call in enumerate(turn.tool_calls)
        ]
        last = AIMessageChunk(
            content="",
            tool_call_chunks=calls,
            usage_metadata=turn.usage_metadata,
            chunk_position="last",
        )
        yield ChatGenerationChunk(message=last)

    async def _astream(
        self, messages: list[BaseMessage], *_: Any, **__: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        for chunk in self._stream(messages):
            yield chunk
