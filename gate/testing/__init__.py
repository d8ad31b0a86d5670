"""Stand-ins for testing agents without a network: a System One server and a chat model."""

from gate.testing.answers import gate_answers
from gate.testing.chat import ScriptedChatModel, tool_call, tool_calls
from gate.testing.drex import Received, Reply, StandInDrex

__all__ = [
    "Received",
    "Reply",
    "ScriptedChatModel",
    "StandInDrex",
    "gate_answers",
    "tool_call",
    "tool_calls",
]
