"""The official SDK's client, for tests that are not async, and its ways through the gate."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.mcp_gateway import bank
from tests.support.programs import free_port, listening, wait_for
from tests.support.stack import COMMAND

BANK = [sys.executable, bank.__file__]
TOOLS = ["pay", "plain", "read", "served", "fail", "slow", "confirm", "look", "whoami", "describe"]
SECRETS = {"NACE_REVIEW_AGENT_SECRETS": "BANK_KEY,OLD_KEY", "BANK_KEY": bank.KEY, "OLD_KEY": "old"}


@contextmanager
def serving(command, env):
    """The address of an HTTP server whose command ends with its port."""
    port = free_port()
    with subprocess.Popen([*command, str(port)], env=env) as process:
        try:
            wait_for(lambda: listening(port))
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            process.kill()


def make_agent(stack, slug, *servers, model="openai:gpt-5"):
    blueprint = {"models": [{"name": model}], "servers": list(servers)}
    code = (
        "from nace_review.accounts.actor import SYSTEM\n"
        "from nace_review.agents.actions import create_agent_token, register\n"
        f"register({slug!r}, kind='made', blueprint={blueprint!r}, acting_user=SYSTEM)\n"
        f"print(create_agent_token({slug!r}, acting_user=SYSTEM))"
    )
    return stack.run("shell", "-v0", "-c", code).stdout.strip()


def wrapped(stack, slug, token, command=BANK, **env):
    """`nace-review mcp`, as a client's settings would name it."""
    env = stack.env | {"NACE_REVIEW_URL": stack.url, "NACE_REVIEW_TOKEN": token, **env}
    args = [*COMMAND[1:], "mcp", "--agent", slug, "--", *map(str, command)]
    return StdioServerParameters(command=COMMAND[0], args=args, env=env)


def over_http(url, token):
    headers = {"Authorization": f"Bearer {token}"}
    return url, httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False)


class Connected(ExitStack):
    """`client.list_tools()` and the rest wait for their result. `start` gives a future."""

    def __init__(self, server, **options):
        super().__init__()
        self.portal = self.enter_context(start_blocking_portal())
        try:
            if isinstance(server, tuple):
                http = self.enter(server[1])
                server = streamable_http_client(
                    server[0], http_client=http, max_sse_event_size=None
                )
            self.sdk = self.enter(Client(server, **options))
        except BaseException:
            self.close()
            raise

    def enter(self, manager):
        return self.enter_context(self.portal.wrap_async_context_manager(manager))

    def __exit__(self, *exception):
        """The SDK would wrap a test's failure in groups of its own."""
        super().__exit__(None, None, None)

    def __getattr__(self, method):
        return lambda *args, **named: self.run(method, *args, **named).result(60)

    def run(self, method, *args, **named):
        return self.portal.start_task_soon(lambda: getattr(self.sdk, method)(*args, **named))

    def start(self, *args, **named):
        return self.run("call_tool", *args, **named)


def text_of(result):
    return " ".join(block.text for block in result.content if block.type == "text")
