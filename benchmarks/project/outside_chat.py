"""For `nace-review run`. Each line that it reads is a graph's input and a number of calls."""

import json
import sys
from itertools import count

from langchain_core.tools import StructuredTool
from langgraph.graph import START, MessagesState, StateGraph

pages = count()
read = StructuredTool.from_function(
    lambda page: f"A line of page {page}. " * 15,
    name="read",
    description="Reads a page.",
    metadata={"readOnlyHint": True},
)


def read_pages(state):
    """The latest 20 results go with each call, so each brings one new message."""
    for _ in range(calls):
        read.invoke({"page": next(pages)})


graph = StateGraph(MessagesState).add_node(read_pages).add_edge(START, "read_pages").compile()
for line in sys.stdin:
    given, calls = json.loads(line)
    graph.invoke(given)
    print("done", flush=True)
