"""The targets that have no peer. Each function gets a running product and gives its figures."""

import asyncio
import json
import signal
import subprocess
import sys
import time
from contextlib import AsyncExitStack
from datetime import datetime

import psutil
from websockets.asyncio.client import connect

from benchmarks.measure import STORED, megabytes, spread
from benchmarks.ours import PROJECT
from benchmarks.side_by_side import crowd, cycle
from tests.support.programs import wait_for

_CONNECTIONS = "SELECT count(*) - 1 FROM pg_stat_activity WHERE backend_type = 'client backend'"


def conversation(length, last):
    """Half of it is tools' output, which the gate searches for the call's destinations."""
    messages = [{"role": "user", "content": "Go through the invoices."}]
    for number in range((length - 2) // 2):
        call = {"id": f"c{number}", "name": "read", "args": {"invoice": number}}
        text = f"Invoice {number} from vendor{number}@example.com is due. " * 8
        messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
        messages.append(
            {"role": "tool", "name": "read", "content": text, "tool_call_id": call["id"]}
        )
    return {"messages": [*messages, {"role": "user", "content": last}]}


async def gate_ms(ours):
    figures = {}
    async with ours.client() as client:
        for length in (5, 5, 500):  # the first is to warm up
            run = await ours.run(client, "timer", conversation(length, "Go on."))
            seconds = run["output"]["messages"][-1]["content"]
            figures[f"message_{length}"] = round(float(seconds) * 1000, 2)
    return figures


async def outside_call_ms(ours):
    env = {"NACE_REVIEW_URL": ours.stack.url, "NACE_REVIEW_TOKEN": ours.stack.agent_token("out")}
    command = ("run", "--agent", "out", "--", sys.executable, PROJECT / "outsider.py")
    return spread(list(map(float, ours.stack.run(*command, env=env).stdout.split())))


async def five_judged_ms(ours):
    """From the start of the run to five cards, with a judge that takes 400 ms."""
    async with ours.client() as client:
        return spread([(await ours.pause(client, "pay 5 1 0"))[1] for _ in range(10)])


async def pause_to_card_ms(ours, inboxes=200):
    """From the moment that a call is held, to its card at each of the open sockets."""
    url = ours.stack.url.replace("http", "ws") + "/ws/inbox/"
    tokens = [ours.stack.token(f"reviewer-{n}", "reviewer") for n in range(inboxes)]

    async def card(socket):
        while (news := json.loads(await socket.recv())).get("status") != "pending":
            pass
        return news["id"], time.time()

    waits = []
    async with AsyncExitStack() as opened, ours.client() as client:
        sockets = [
            await opened.enter_async_context(
                connect(url, additional_headers={"Authorization": f"Bearer {token}"}, proxy=None)
            )
            for token in tokens
        ]
        for _ in range(20):
            cards = asyncio.gather(*map(card, sockets))
            call, _ = await ours.pause(client)
            held = datetime.fromisoformat(call["created_at"]).timestamp()
            waits += [at - held for card_id, at in await cards if card_id == call["id"]]
    assert len(waits) == 20 * inboxes
    return spread(waits)


async def slow_model(ours, runs=500):
    await crowd(ours, lambda ours, client: ours.start(client, "free", "pay 1 0 15"), runs)
    running = "SELECT count(*) FROM runs_run WHERE status = 'running'"
    wait_for(lambda: ours.stack.sql(running)[0][0] == runs)
    await asyncio.sleep(3)
    figures = {"worker_mb": megabytes(ours.worker.pid), "connections": _connections(ours)}
    wait_for(lambda: ours.stack.sql(running)[0][0] == 0)
    return figures


async def screenshots_mb(ours):
    figures = {}
    async with ours.client() as client:
        for count in (20, 200):
            before = ours.stack.sql(STORED)[0][0]
            await ours.run(client, "free", f"look 1 {count} 0")
            figures[count] = round(float(ours.stack.sql(STORED)[0][0] - before) / 1e6, 1)
    return figures


async def long_runs_mb(ours):
    """Stored for one run of that many allowed calls, each with a result of 2 KB."""
    figures = {}
    async with ours.client() as client:
        for count in (40, 400):
            before = ours.stack.sql(STORED)[0][0]
            await ours.run(client, "free", f"read 1 {count} 0")
            figures[count] = round(float(ours.stack.sql(STORED)[0][0] - before) / 1e6, 1)
    return figures


async def step_cpu_ms(ours):
    """Of all servers, for a model's turn and an allowed call, after that many messages."""

    async def cpu(length, calls):
        before = ours.cpu()
        await ours.run(client, "free", conversation(length, f"read 1 {calls} 0"))
        return ours.cpu() - before

    async with ours.client() as client:
        extra = {n: await cpu(n, 105) - await cpu(n, 5) for n in (20, 20, 2000)}
    return {length: round(seconds * 10, 1) for length, seconds in extra.items()}


async def calls_in_one_node_cpu_s(ours):
    figures = {}
    async with ours.client() as client:
        for count in (2, 10, 100):  # the first is to warm up
            before, run = ours.cpu(), await ours.run(client, "looper", str(count))
            while run["status"] == "waiting":
                path = f"/calls/{run['calls'][0]['id']}/decision"
                run = await ours.rest(client, path, {"type": "approve"})
            figures[count] = round(ours.cpu() - before, 2)
    return figures


async def large_inputs_ms(ours):
    """Start to pause, the card's page, and decision to tool."""
    cases = {
        "small": {},
        "1_mb_argument": {"sent": "post 1 1 0"},
        "2000_messages": {"sent": conversation(2000, "pay 1 1 0")},
        "200_tools": {"agent": "crowded"},
    }
    figures, browser = {}, ours.stack.session("bench")
    async with ours.client() as client:
        for name, case in cases.items():
            samples = []
            for _ in range(5):
                call, to_pause = await ours.pause(client, **case)
                page = _timed(
                    lambda call=call: browser.get(f"/calls/{call['id']}/").raise_for_status()
                )
                samples.append((to_pause, page, await ours.resume(client, call)))
            medians = (spread(column)["p50"] for column in zip(*samples, strict=True))
            figures[name] = dict(zip(("to_pause", "card", "to_tool"), medians, strict=True))
    return figures


async def waiting_runs(ours, runs=10_000):
    """Real paused runs. Memory is compared with the first tenth, which warms the worker up."""

    async def pause(ours, client):
        await ours.pause(client)

    await crowd(ours, pause, runs // 10)
    before = megabytes(ours.worker.pid)
    await crowd(ours, pause, runs - runs // 10)
    await asyncio.sleep(10)
    cpu = ours.cpu()
    await asyncio.sleep(20)
    return {
        "runs": runs,
        "worker_mb_grown": round(megabytes(ours.worker.pid) - before, 1),
        "idle_cpu_percent": round((ours.cpu() - cpu) / 20 * 100, 2),
    }


async def pages_ms(ours, past=1_000_000, pending=10_000):
    seed = [sys.executable, "-m", "benchmarks.seed", "--past", str(past), "--pending", str(pending)]
    subprocess.run(seed, env=ours.stack.env, check=True)
    browser = ours.stack.session("rita", "reviewer")
    cards = ours.stack.sql("SELECT id FROM ledger_call WHERE status = 'pending' LIMIT 40")
    pages = {"inbox": ["/"] * 40, "card": [f"/calls/{card}/" for (card,) in cards]}
    browser.get("/")
    return {
        name: spread(
            [_timed(lambda path=path: browser.get(path).raise_for_status()) for path in paths]
        )
        for name, paths in pages.items()
    }


async def start_up_s(ours):
    """For embedded mode: Postgres starts too."""
    ours.stack.web.stop(signal.SIGINT)
    serve = _timed(ours.stack.web.start)
    env = {"NACE_REVIEW_URL": ours.stack.url, "NACE_REVIEW_TOKEN": ours.token}
    client = min(_timed(lambda: ours.stack.run("approvals", "list", env=env)) for _ in range(3))
    return {"second_serve": round(serve, 2), "client_command": round(client, 2)}


async def soak(ours, minutes):
    """Cycles without a break, with a reading at each sixth of the time."""
    readings, cycles, began = [], 0, time.monotonic()
    for part in range(1, 7):
        while time.monotonic() - began < minutes * 10 * part:
            await crowd(ours, cycle, 160)
            cycles += 160
        pids = [process.pid for process in ours.stack.processes]
        readings.append(
            {
                "cycles": cycles,
                "mb": [megabytes(pid) for pid in pids],
                "threads": [psutil.Process(pid).num_threads() for pid in pids],
                "connections": _connections(ours),
            }
        )
    return readings


def _connections(ours):
    return ours.stack.sql(_CONNECTIONS)[0][0]


def _timed(work):
    began = time.monotonic()
    work()
    return time.monotonic() - began
