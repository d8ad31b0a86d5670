import asyncio
import json
import sys
from contextlib import AsyncExitStack

import pytest

from gate.errors import LoadError
from gate.process.loading.mcp_servers import tools_at
from nace_review.agents.blueprint import McpServer
from nace_review.agents.launching import server_source
from nace_review.agents.models import Agent
from tests.agents import mcp_server
from tests.agents.test_admin import ADD, page_of, save

SHOP = {"command": sys.executable, "args": [mcp_server.__file__]}


@pytest.fixture
def listed(settings, tmp_path):
    settings.MCP_SERVERS = tmp_path / "servers.json"
    return lambda **servers: settings.MCP_SERVERS.write_text(json.dumps({"mcpServers": servers}))


def connect(name, **variables):
    async def tools_and_sessions():
        async with AsyncExitStack() as stack:
            source, sessions = server_source(McpServer(stdio=name), variables), []
            return sorted(await tools_at(source, stack, sessions)), sessions

    return asyncio.run(tools_and_sessions())


def test_a_listed_server_is_started_and_counts_as_a_session(listed):
    listed(shop=SHOP)
    assert connect("shop") == (["balance", "pay"], ["its session with the MCP server shop"])


def test_a_server_that_exits_is_quoted_without_its_secrets(listed):
    quits = ["-c", "import os; exit('Refused: ' + os.environ['KEY'])"]
    listed(shop={"command": sys.executable, "args": quits, "env": {"KEY": "${SHOP_KEY}"}})
    with pytest.raises(LoadError, match=r"(?s)The MCP server shop failed.*Refused: \$KEY"):
        connect("shop", SHOP_KEY="only-for-tests")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"url": "https://tools.example/mcp"}, "is not in the file"),
        ({"command": "./not-installed"}, "not-installed. It is not here"),
        ({**SHOP, "args": "one"}, "shop.args: Input should be a valid list"),
        ({**SHOP, "env": {"KEY": "${UNSET}"}}, "needs the variable UNSET"),
        ("npx server", 'needs "mcpServers"'),
    ],
)
def test_a_faulty_entry_says_why(listed, entry, cause):
    listed(shop=entry)
    with pytest.raises(LoadError, match=cause):
        connect("shop")


def test_the_admin_offers_only_the_list(db, listed, client, make_user, has_run, monkeypatch):
    monkeypatch.setattr("nace_review.agents.actions.deploy", lambda agents: None)
    listed(shop=SHOP, files=SHOP)
    client.force_login(make_user("dev", "developer"))

    def make(**server):
        fields = {f"server-0-{name}": value for name, value in server.items()}
        return save(client, f"{ADD}?kind=made", slug="m", models="openai:small", **fields)

    assert "Select a valid choice" in make(stdio="sh -c true")
    assert "either an address or a server" in make(stdio="shop", url="https://tools.example/")
    assert "m is saved" in make(stdio="shop", tools="pay")
    agent = has_run(Agent.objects.get())
    assert "operator role is needed" in save(client, page_of(agent), **{"server-0-stdio": "files"})
