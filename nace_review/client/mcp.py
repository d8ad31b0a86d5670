"""`nace-review mcp`: stands in for a stdio MCP server, and gates the calls of its tools."""

from __future__ import annotations

import asyncio
import os
import signal
import sys
from argparse import Namespace
from contextlib import AsyncExitStack
from functools import partial

from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.server.stdio import stdio_server

from gate.core.text import printable
from gate.langchain.recognition import server_traits
from gate.mcp.calls import Calls
from gate.mcp.connection import McpConnection
from gate.mcp.proxy import Proxy
from gate.remote.ledger import RemoteLedger
from gate.remote.run import RemoteRun
from gate.remote.server import Server
from nace_review.client.run import agent_token
from nace_review.client.tokens import holds_a_token
from nace_review.sandbox import kernel

LAST_REPLIES_SECONDS = 2
_ENDING = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)


def wrap(server: Server, options: Namespace) -> int:
    command = options.program
    environment = _without_tokens(server.token)
    if sys.platform == "linux":  # or a child could read ours in /proc
        kernel.prctl(kernel.PR_SET_DUMPABLE, 0)
    about = {"program": os.path.basename(command[0]), "gateway": True}
    run = RemoteRun(Server(server.url, agent_token(server, options.agent)), lambda: about)
    child = StdioServerParameters(command=command[0], args=command[1:], env=environment)
    return asyncio.run(_serve(child, run, options.timeout))


def _without_tokens(token: str) -> dict[str, str]:
    """With the agent's token, a server could make up calls and results."""
    return {
        name: value
        for name, value in os.environ.items()
        if not (name.startswith("NACE_REVIEW_") or token in value or holds_a_token(value))
    }


async def _serve(child: StdioServerParameters, run: RemoteRun, timeout: float) -> int:
    traits_of = partial(server_traits, [child.command, *child.args])
    calls, stopping = Calls(RemoteLedger(run.ask, timeout), traits_of), asyncio.Event()
    for number in _ENDING:
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    server_process = AsyncExitStack()
    try:
        upstream = McpConnection(*await server_process.enter_async_context(stdio_client(child)))
    except OSError as error:
        print(printable(f"nace-review: {child.command}: {error.strerror}"), file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126

    # In a task of its own, since it can't be left while its thread waits for a line of stdin.
    opened: asyncio.Future[Proxy] = asyncio.Future()

    async def listen_to_client() -> None:
        async with stdio_server() as (read, write):
            opened.set_result(Proxy(calls, upstream, write))
            await opened.result().listen_to_client(read)
            stopping.set()

    client = asyncio.create_task(listen_to_client())
    client.add_done_callback(lambda _: stopping.set())
    proxy = await opened
    server = asyncio.create_task(proxy.listen_to_server())
    server.add_done_callback(lambda _: stopping.set())
    await stopping.wait()

    if crashed := server.done():
        print(printable(f"nace-review: {child.command} has ended."), file=sys.stderr)
    await asyncio.gather(calls.close(), proxy.drain(LAST_REPLIES_SECONDS))
    await asyncio.to_thread(run.end, int(crashed))
    await server_process.aclose()
    sys.stderr.flush()
    os._exit(int(crashed))  # that thread would hold up an ordinary exit
