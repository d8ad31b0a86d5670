"""For `nace-review run`. Each line that it reads is a graph's input and a number of calls."""

import json
import sys

from langchain_core.tools import StructuredTool
from langgraph.graph import START, MessagesState, StateGraph

read = StructuredTool.from_function(
    lambda page: "A line of a report. " * 15,
    name="read",
    description="Reads a page.",
    metadata={"readOnlyHint": True},
)


def read_pages(state):
    for page in range(calls):
        call = {"type": "tool_call", "id": f"page-{page}", "name": "read", "args": {"page": page}}
        assert read.invoke(call).status == "success"


graph = StateGraph(MessagesState).add_node(read_pages).add_edge(START, "read_pages").compile()
for line in sys.stdin:
    given, calls = json.loads(line)
    graph.invoke(given)
    print("done", flush=True)
