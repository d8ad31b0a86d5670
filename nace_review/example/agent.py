"""A support agent for a small shop. Nothing in it knows that its calls are checked.

Set NACE_REVIEW_EXAMPLE_MODEL to a `provider:model` name to use a real model in place of the script.
"""

import os

from langchain.agents import create_agent

from gate.testing import ScriptedChatModel
from nace_review.example.stories import next_turn
from nace_review.example.tools import TOOLS

MODEL = os.environ.get("NACE_REVIEW_EXAMPLE_MODEL", "").strip()

graph = create_agent(
    MODEL or ScriptedChatModel(next_turn),
    TOOLS,
    system_prompt="You help the support team of Fernwood Supply Co. Use the tools, and be brief.",
)
