"""What the gate takes from LangGraph, which a program under `nace-review run` may not have.

Without it there is no graph, so nothing can pause or raise any of these.
"""

from importlib.util import find_spec
from typing import TYPE_CHECKING

HAS_LANGGRAPH = find_spec("langgraph") is not None

if TYPE_CHECKING or HAS_LANGGRAPH:
    from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand, is_invalid_resume
    from langgraph.pregel import Pregel
    from langgraph.pregel._read import PregelNode
    from langgraph.types import Command, Interrupt
else:

    class _Never(Exception):
        pass

    Command = GraphBubbleUp = GraphInterrupt = Interrupt = ParentCommand = _Never
    Pregel = PregelNode = _Never

    def is_invalid_resume(error):
        return False


__all__ = [
    "HAS_LANGGRAPH",
    "Command",
    "GraphBubbleUp",
    "GraphInterrupt",
    "Interrupt",
    "ParentCommand",
    "Pregel",
    "PregelNode",
    "is_invalid_resume",
]
