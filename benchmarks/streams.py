"""Streaming and a long chat, on each product through the same `langgraph-sdk` client."""

import asyncio
import random
import sys
import time
from collections import defaultdict
from contextlib import AsyncExitStack, asynccontextmanager
from statistics import median

import psycopg
from langgraph_sdk.client import LangGraphClient

from benchmarks.measure import STORED

STREAMS, TOKENS, TURNS = 100, 200, 200
HIGHER_IS_BETTER = {"streamed_tokens_per_s"}


@asynccontextmanager
async def sdk(product, number=0):
    async with product.client(number) as http:
        yield LangGraphClient(http)


async def talk(client, thread, tokens, length=6):
    """Seconds until the answer's first word, seconds until its stream's end, and its words."""
    asked = f"{tokens} {length} {random.randbytes(100).hex()}"
    sent = {"messages": [{"role": "user", "content": asked}]}
    began, first, words = time.monotonic(), None, 0
    async for part in client.runs.stream(
        thread, "talker", input=sent, stream_mode="messages-tuple"
    ):
        assert part.event != "error", part.data
        if part.event == "messages" and (text := part.data[0]["content"]):
            first, words = first or time.monotonic(), words + len(text.split())
    return first and first - began, time.monotonic() - began, words


async def new_thread(client):
    return (await client.threads.create())["thread_id"]


async def first_token(product):
    async with sdk(product) as client:
        answers = [await talk(client, await new_thread(client), 20) for _ in range(20)]
    return median(first for first, _, _ in answers if first) * 1000


async def streamed_tokens_per_s(product):
    async with AsyncExitStack() as opened:
        clients = [await opened.enter_async_context(sdk(product, n)) for n in range(STREAMS)]
        threads = [await new_thread(client) for client in clients]
        began = time.monotonic()
        answers = await asyncio.gather(*map(talk, clients, threads, [TOKENS] * STREAMS))
        return sum(words for _, _, words in answers) / (time.monotonic() - began)


async def long_chat(product):
    """The median of its last ten turns, and the database's growth. An answer has 2 KB."""

    def stored():
        with psycopg.connect(product.database_url) as connection:
            return int(connection.execute(STORED).fetchone()[0])

    before = stored()
    async with sdk(product) as client:
        thread = await new_thread(client)
        turns = [(await talk(client, thread, 40, 50))[1] for _ in range(TURNS)]
    return {"long_chat_turn": median(turns[-10:]) * 1000, "long_chat_bytes": stored() - before}


async def compare(products, *, rounds):
    samples = {product.name: defaultdict(list) for product in products}
    for product in products:
        await first_token(product)  # to warm it up
    for number in range(rounds):
        print(f"Streams, round {number + 1} of {rounds}", file=sys.stderr)
        for product in products[::-1] if number % 2 else products:
            for measure in (first_token, streamed_tokens_per_s):
                samples[product.name][measure.__name__].append(await measure(product))
    found = {name: {k: median(v) for k, v in rows.items()} for name, rows in samples.items()}
    for product in (each for each in products if each.lists):
        print(f"A long chat on {product.name}", file=sys.stderr)
        found[product.name] |= await long_chat(product)
    return {name: {k: round(v, 1) for k, v in rows.items()} for name, rows in found.items()}


def ratios(ours, peers):
    """Against whichever set-up of the peer did best on each row. Higher is better for us."""

    def ratio(row):
        theirs = [peer[row] for peer in peers if row in peer]
        return ours[row] / max(theirs) if row in HIGHER_IS_BETTER else min(theirs) / ours[row]

    return {row: round(ratio(row), 2) for row in ours}
