"""A front desk's graph. The worker classifies and starts runs, so this only pauses and replies."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import push_message
from langgraph.types import interrupt

from gate.core.interrupts import CHILDREN
from gate.core.modes import Mode
from gate.process.loading.factories import GraphRequest

RECALLED = 7  # messages, of which the request is the last


def _said(state: MessagesState) -> Sequence[tuple[str, str]]:
    said = [(each.type, each.text) for each in state["messages"] if each.type in ("human", "ai")]
    request = max((place for place, (kind, _) in enumerate(said) if kind == "human"), default=0)
    return said[: request + 1][-RECALLED:]


async def build(request: GraphRequest, stack: AsyncExitStack) -> Any:
    store: Any = request.store  # a run's has its worker

    async def ask(name: str, state: MessagesState) -> Any:
        return await store.worker.ask(Mode.ASYNC, name, said=_said(state))

    async def classify(state: MessagesState) -> None:
        if question := await ask("classify_request", state):
            interrupt(**question)

    async def gather(state: MessagesState) -> dict[str, Any]:
        await classify(state)  # a fork may begin here
        while True:
            reply = await ask("gather_children", state)
            key, words = await store.worker.ask(Mode.ASYNC, "hear_children")
            idle = words is None
            while words:
                for text in words:
                    push_message(AIMessageChunk(content=text, id=key), state_key=None)
                key, words = await store.worker.ask(Mode.ASYNC, "hear_children")
            if reply:
                break
            if idle:
                interrupt({"type": CHILDREN})
        answers, rest = reply
        push_message(AIMessageChunk(content=rest, id=key, chunk_position="last"), state_key=None)
        return {"messages": [AIMessage(answers + rest, id=key)]}

    graph = StateGraph(MessagesState).add_node(classify).add_node(gather)
    return graph.add_edge(START, "classify").add_edge("classify", "gather").compile()
