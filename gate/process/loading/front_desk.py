"""A front desk's graph. The worker classifies and starts runs, so this only pauses and replies."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import Any

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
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
        while (reply := await ask("gather_children", state)) is None:
            interrupt({"type": CHILDREN})
        return {"messages": [AIMessage(reply)]}

    graph = StateGraph(MessagesState).add_sequence([classify, gather])
    return graph.add_edge(START, "classify").compile()
