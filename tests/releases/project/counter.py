"""The chat of the stored databases since 0.2.0. Don't change it."""

from langchain.agents import create_agent

from gate.testing import ScriptedChatModel

graph = create_agent(ScriptedChatModel(lambda messages: f"I see {len(messages)}."))
