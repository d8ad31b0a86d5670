"""A front desk's graph. The worker classifies and starts runs, so this only pauses and replies."""

from __future__ import annotations

from contextlib import AsyncExitStack
from typing import Any

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from gate.core.interrupts import CHILDREN
from gate.core.modes import Mode
from gate.process.loading.factories import GraphRequest


async def build(request: GraphRequest, stack: AsyncExitStack) -> Any:
    store: Any = request.store  # a run's has its worker

    async def classify(state: MessagesState) -> None:
        if question := await store.worker.ask(Mode.ASYNC, "classify_request"):
            interrupt(**question)

    async def gather(state: MessagesState) -> dict[str, Any]:
        while (reply := await store.worker.ask(Mode.ASYNC, "gather_children")) is None:
            interrupt({"type": CHILDREN})
        return {"messages": [AIMessage(reply)]}

    graph = StateGraph(MessagesState).add_sequence([classify, gather])
    return graph.add_edge(START, "classify").compile()
