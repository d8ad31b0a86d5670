"""The same cycle (start, pause, approve, tool, finish) on each product, in interleaved rounds.

One `langgraph-sdk` client starts the run on both, and reads the same stream of updates.
"""

import asyncio
import sys
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from statistics import median
from uuid import uuid4

from langgraph_sdk.client import LangGraphClient

from benchmarks.measure import spread

CLIENTS = 16
REST = 0.02  # seconds before a timed decision, so that it finds the run put away
ORDER = {"messages": [{"role": "user", "content": "pay 1 1 0"}]}


async def pause(product, sdk):
    """The thread, its stream, and the event that tells of the pause. One request makes them all."""
    thread = str(uuid4())
    stream = sdk.runs.stream(
        thread, product.agent, input=ORDER, stream_mode="updates", if_not_exists="create"
    )
    async for part in stream:
        if part.event == "custom" or "__interrupt__" in (part.data or {}):
            return thread, stream, part.data
    return thread, stream, None  # Under load the peer's stream can lack it. Its end then stands in.


async def cycle(product, client, rest=0):
    """Seconds from the start to the pause, and from the decision to the tool's first line."""
    sdk, began = LangGraphClient(client), time.monotonic()
    paused = await pause(product, sdk)
    to_pause = time.monotonic() - began
    await asyncio.sleep(rest)
    decided, stream = await product.approve(sdk, *paused)
    parts = [part async for part in stream]
    assert all(part.event != "error" for part in parts), parts
    updates = [part.data for part in parts if part.event == "updates"]
    state = next((each["tools"] for each in updates if "tools" in each), None)
    state = state or (await sdk.threads.get_state(paused[0]))["values"]
    ran = next(each for each in state["messages"] if each["type"] == "tool")["content"]
    return to_pause, float(ran) - decided


async def crowd(product, work, count):
    """Seconds for 16 clients to do `work` that many times between them."""
    jobs = iter(range(count))

    async def one(client):
        for _ in jobs:
            await work(product, client)

    async with AsyncExitStack() as opened:
        clients = [await opened.enter_async_context(product.client(n)) for n in range(CLIENTS)]
        began = time.monotonic()
        await asyncio.gather(*map(one, clients))
        return time.monotonic() - began


async def compare(products, *, rounds, alone, together, pending):
    samples = defaultdict(lambda: defaultdict(list))
    for product in products:
        await crowd(product, cycle, 3 * CLIENTS)  # to warm it up
    for number in range(rounds):
        print(f"Round {number + 1} of {rounds}", file=sys.stderr)
        for product in products[::-1] if number % 2 else products:
            taken = samples[product.name]
            async with product.client() as client:
                for _ in range(alone):
                    to_pause, to_tool = await cycle(product, client, REST)
                    taken["start_to_pause"].append(to_pause)
                    taken["resume_to_tool"].append(to_tool)
            cpu = product.cpu()
            taken["cycles_per_s"].append(together / await crowd(product, cycle, together))
            taken["cpu_ms_a_cycle"].append((product.cpu() - cpu) / together * 1000)
    listers = [product for product in products if pending and product.lists]
    for product in listers:
        print(f"Pausing {pending:,} runs on {product.name}", file=sys.stderr)
        await crowd(product, lambda product, client: product.pause(client), pending)
    for _ in range(rounds):
        for product in listers:
            async with product.client() as client:
                for attempt in range(11):
                    began = time.monotonic()
                    assert len(await product.list_pending(client)) == 25
                    if attempt:  # the first opens the connections
                        samples[product.name]["list_pending"].append(time.monotonic() - began)
    rates = ("cycles_per_s", "cpu_ms_a_cycle")
    return {
        name: {row: round(median(v), 1) if row in rates else spread(v) for row, v in rows.items()}
        for name, rows in samples.items()
    }


def ratios(ours, peers):
    """Against whichever set-up of the peer did best on each row. Higher is better for us."""
    found = {
        row: min(peer[row]["p50"] for peer in peers if row in peer) / ours[row]["p50"]
        for row in ("start_to_pause", "resume_to_tool", "list_pending")
        if row in ours
    }
    found["cycles_per_s"] = ours["cycles_per_s"] / max(peer["cycles_per_s"] for peer in peers)
    return {row: round(ratio, 2) for row, ratio in found.items()}
