"""For `nace-review run`. Each line of stdin is a graph's input, a tool, and how many calls."""

import json
import random
import sys
from itertools import count

from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph

pages = count()


@tool
def read(page: str) -> str:
    """Reads a page."""
    return f"A line of page {page}. " * 15


@tool
def fetch(page: str) -> str:
    """Fetches 5 KB."""
    return random.randbytes(2200).hex(" ", 3)


read.metadata = fetch.metadata = {"readOnlyHint": True}
TOOLS = {"read": (read, "{}"), "fetch": (fetch, "https://example.com/page{}")}


def make_calls(state):
    """The latest 20 results go with each call, so each brings one new message."""
    chosen, page = TOOLS[name]
    for _ in range(calls):
        chosen.invoke({"page": page.format(next(pages))})


graph = StateGraph(MessagesState).add_node(make_calls).add_edge(START, "make_calls").compile()
for line in sys.stdin:
    given, name, calls = json.loads(line)
    graph.invoke(given)
    print("done", flush=True)
