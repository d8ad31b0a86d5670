"""Agents that make the calls which their input lists, as JSON."""

import ctypes
import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path

from langchain.agents import create_agent
from langchain.agents.middleware import ShellToolMiddleware
from langchain_core.tools import tool

from gate.testing import ScriptedChatModel, tool_call

WORK = Path(os.environ["WORK"])


def obey(messages):
    steps, done = json.loads(messages[0].text), sum(each.type == "ai" for each in messages)
    return tool_call(steps[done][0], **steps[done][1]) if done < len(steps) else "Done."


def note(line):
    with (WORK / "effects").open("a") as effects:
        print(line, file=effects)
    return line


@tool
def pay(amount: int) -> str:
    """Pays."""
    return note(f"paid {amount}")


clerk = create_agent(ScriptedChatModel(obey), [pay], name="clerk")


@tool
def settle(amounts: list[int]) -> str:
    """Opens a ticket, and has the clerk pay."""
    note("ticket")
    steps = json.dumps([("pay", {"amount": amount}) for amount in amounts])
    return clerk.invoke({"messages": [("user", steps)]})["messages"][-1].text


@tool
def sh(line: str) -> str:
    """Runs a line in a new shell."""
    done = subprocess.run(line, shell=True, capture_output=True, text=True)
    return f"{done.returncode} {done.stdout}{done.stderr}"


@tool
def where() -> str:
    """Gives the process and its folder."""
    return f"{os.getpid()} {os.getcwd()}"


def pay_elsewhere():
    return pay.invoke({"amount": 1})


@tool
def misbehave(how: str) -> str:
    """Does what a tool should not."""
    note(how)
    if how == "exit":
        os._exit(3)
    if how == "segfault":
        ctypes.string_at(0)
    if how == "regex":
        re.match(r"(a+)+$", "a" * 80 + "b")
    if how == "chdir":
        os.chdir(WORK)
    if how == "memory":
        hoard = b"x" * 400_000_000
        time.sleep(len(hoard))
    if how == "pool":
        with ProcessPoolExecutor(1) as pool:
            return str(pool.submit(pay_elsewhere).exception())
    return "x" * 40_000_000 if how == "flood" else "done"


@asynccontextmanager
async def browser():
    from langchain.mcp import MCPAdapter

    command = {
        "command": sys.executable,
        "args": [str(Path(__file__).with_name("browser_server.py"))],
    }
    async with MCPAdapter({"mcpServers": {"browser": command}}) as adapter:
        yield create_agent(ScriptedChatModel(obey), await adapter.list_tools())


shell = create_agent(ScriptedChatModel(obey), middleware=[ShellToolMiddleware(WORK)])
desk = create_agent(ScriptedChatModel(obey), [settle])
unruly = create_agent(ScriptedChatModel(obey), [misbehave, sh, where])
