"""An agent whose thread gathers secrets. The user says `store CALLS`, `pay 1` or `say WORDS`."""

import asyncio
import secrets

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import agenerate_from_stream
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.tools import tool

SECRETS_A_CALL = 30


class Model(BaseChatModel):
    _llm_type: str = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, *args, **options):
        raise NotImplementedError

    async def _agenerate(self, messages, *args, **options):
        return await agenerate_from_stream(self._astream(messages))

    async def _astream(self, messages, *args, **options):
        name, count = messages[-1].text.split() if messages[-1].type == "human" else ("say", 1)
        if name == "say":
            for number in range(int(count)):
                yield ChatGenerationChunk(message=AIMessageChunk(f"word{number} "))
                await asyncio.sleep(0)
            return
        calls = [
            {"id": secrets.token_hex(8), "name": name, "args": arguments(name)}
            for _ in range(int(count))
        ]
        yield ChatGenerationChunk(message=AIMessageChunk("", tool_calls=calls))


def arguments(name):
    if name == "pay":
        return {"to": "Acme Ltd"}
    return {"accounts": [{"password": secrets.token_hex(10)} for _ in range(SECRETS_A_CALL)]}


@tool
async def store(accounts: list[dict]) -> str:
    """Keeps the passwords of some accounts."""
    return "Stored."


@tool
async def pay(to: str) -> str:
    """Pays an invoice."""
    return "Paid."


vault = create_agent(Model(), [store, pay])
