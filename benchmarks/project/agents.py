"""The scripted agents of the benchmark. Both products run `payer` and `talker` from this file."""

import asyncio
import base64
import os
import random
import time
from io import BytesIO
from itertools import takewhile

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

# The peer has no gate, so there the tool pauses by itself: the cheapest pause that LangGraph has.
PAUSES_ITSELF = bool(os.environ.get("BENCH_PEER"))

ARGUMENTS = {
    "pay": {"to": "Acme Ltd", "amount": 120},
    "look": {},
    "read": {},
    "post": {"text": "A line of a long report, see https://example.com/report. " * 17_500},
}


class Model(BaseChatModel):
    """The user's last message is a tool, how many calls a turn, how many turns, and a delay."""

    _llm_type: str = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, *args, **options):
        raise NotImplementedError

    async def _agenerate(self, messages, *args, **options):
        asked = next(m for m in reversed(messages) if m.type == "human")
        name, width, turns, delay = asked.text.split()[:4]
        if float(delay):
            await asyncio.sleep(float(delay))
        done = sum(m.type == "ai" for m in takewhile(lambda m: m is not asked, reversed(messages)))
        args = ARGUMENTS[name]
        calls = [
            {"id": f"call-{len(messages)}-{n}", "name": name, "args": args}
            for n in range(int(width))
        ]
        turn = AIMessage("", tool_calls=calls) if done < int(turns) else AIMessage("Done.")
        return ChatResult(generations=[ChatGeneration(message=turn)])


class Talker(Model):
    """The user's last message begins with the number of words to answer in, and their length."""

    async def _astream(self, messages, *args, **options):
        words, length = map(int, messages[-1].text.split()[:2])
        for _ in range(words):
            word = random.randbytes(length // 2).hex()
            yield ChatGenerationChunk(message=AIMessageChunk(f"{word} "))
            await asyncio.sleep(0)


@tool
async def pay(to: str, amount: int) -> str:
    """Pays an invoice."""
    if PAUSES_ITSELF:
        interrupt({"name": "pay", "args": {"to": to, "amount": amount}})
    return repr(time.monotonic())  # one clock for every process on a machine


@tool
def look() -> list:
    """Takes a screenshot of 1 MB."""
    from PIL import Image  # the peer has no Pillow, and never calls this

    picture = BytesIO()
    Image.frombytes("RGB", (577, 577), random.randbytes(577 * 577 * 3)).save(picture, "PNG")
    url = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
    return [{"type": "image_url", "image_url": {"url": url}}]


@tool
async def post(text: str) -> str:
    """Posts a text."""
    return repr(time.monotonic())


@tool
async def read() -> str:
    """Reads 2 KB."""
    return random.randbytes(1024).hex()


def spare(number):
    return pay.model_copy(update={"name": f"spare_{number}"})


payer = create_agent(Model(), [pay, look, post, read])
talker = create_agent(Talker())
crowded = create_agent(Model(), [pay, *map(spare, range(199))])


async def time_the_gate(state):
    """How much longer a call takes through the gate than the same work takes without it."""
    gated, bare = [], []
    for number in range(40):
        args = {"to": "billing@acme.example", "amount": number}
        began = time.perf_counter()
        await pay.ainvoke({"type": "tool_call", "id": str(number), "name": "pay", "args": args})
        gated.append(time.perf_counter() - began)
        began = time.perf_counter()
        await pay.coroutine(**args)
        bare.append(time.perf_counter() - began)
    return {"messages": [AIMessage(repr(sorted(gated)[20] - sorted(bare)[20]))]}


timer = StateGraph(MessagesState).add_node(time_the_gate).add_edge(START, "time_the_gate").compile()


async def pay_each(state):
    for number in range(int(state["messages"][-1].text)):
        await pay.ainvoke({"to": "Acme Ltd", "amount": number})


looper = StateGraph(MessagesState).add_node(pay_each).add_edge(START, "pay_each").compile()
