"""How a client's session begins and ends, and what lies outside a single call."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager

import psutil
import pytest
from mcp import MCPError

from tests.mcp_gateway.clients import BANK, Connected, make_agent, over_http, text_of, wrapped
from tests.mcp_gateway.conftest import connect
from tests.mcp_gateway.test_gateway import give_pin
from tests.support import routes
from tests.support.programs import free_port

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}}
HELLO["clientInfo"] = {"name": "raw", "version": "1"}
ACCEPT = {"Accept": "application/json, text/event-stream"}


def rpc(method, params=None, **id):
    return {"jsonrpc": "2.0", "method": method, "params": params or {}, **id}


@contextmanager
def raw(stack, command=BANK, token=None):
    server = wrapped(stack, "wrapped", token or stack.tokens["wrapped"], command)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([server.command, *server.args], env=server.env, text=True, **pipes) as it:
        it.send = lambda message: print(json.dumps(message), file=it.stdin, flush=True)
        it.read = lambda: json.loads(it.stdout.readline())
        try:
            yield it
        finally:
            it.kill()


def greet(process):
    process.send(rpc("initialize", HELLO, id=0))
    assert process.read()["result"]["protocolVersion"] == "2025-06-18"
    process.send(rpc("notifications/initialized"))


@pytest.mark.parametrize("how", ["stdin closed", "terminated", "server died"])
def test_when_a_stdio_session_ends_so_do_its_card_and_its_server(stack, payee, how):
    with raw(stack) as process:
        greet(process)
        # None of these may reach the tool.
        process.send(rpc("tools/call", {"name": "pay", "arguments": payee.args(1)}))
        process.send([rpc("tools/call", {"name": "pay", "arguments": payee.args(2)}, id=5)])
        process.send(rpc("tools/call", {"name": "pay", "arguments": [payee.name]}, id=1))
        assert next(m for m in iter(process.read, None) if m["id"] == 1)["error"]["code"] == -32602
        process.send(rpc("tools/call", {"name": "pay", "arguments": payee.args(50)}, id=2))
        card, (server,) = payee.card(), psutil.Process(process.pid).children()
        if how == "stdin closed":
            process.stdin.close()
        else:
            os.kill(process.pid if how == "terminated" else server.pid, signal.SIGTERM)
        assert process.wait(30) == (how == "server died")
    assert payee.decide(card=card).status_code == 409 and not server.is_running()
    assert (payee.record(), payee.paid()) == (["cancelled not_run"], [])


def test_the_command_refuses_a_persons_token_and_names_a_missing_program(stack):
    with raw(stack, token=stack.token("rita")) as process:
        assert process.wait(30) == 78 and "a person's token" in process.stderr.read()
    with raw(stack, ["no-such-server"]) as process:
        assert process.wait(30) == 127 and "no-such-server" in process.stderr.read()


def test_with_the_server_away_calls_are_denied_and_the_rest_passes(stack, payee):
    nowhere = f"http://127.0.0.1:{free_port()}"
    server = wrapped(stack, "wrapped", stack.tokens["wrapped"], NACE_REVIEW_URL=nowhere)
    server.args.insert(server.args.index("--"), "--timeout=1")
    with Connected(server) as client:
        assert client.list_tools().tools
        assert text_of(client.call_tool("pay", payee.args(5))).startswith("deny.server_unreachable")
    assert not payee.paid()


def test_each_client_has_its_own_session_and_its_end_withdraws_its_card(stack, payee):
    with connect(stack, "fronted", mode="legacy") as one:
        with connect(stack, "fronted", mode="legacy") as other:
            first, second, again = (
                json.loads(text_of(each.call_tool("whoami")))["session"]
                for each in (one, other, one)
            )
            assert first == again != second
            with pytest.raises(MCPError, match="timed out"):
                other.call_tool("pay", payee.args(50), read_timeout_seconds=1)
            card = payee.card()
        payee.ends_as("cancelled not_run")
        assert payee.decide(card=card).status_code == 409 and not payee.paid()


def test_calls_that_are_answered_with_a_stream_still_share_their_connections(stack):
    with connect(stack, "fronted", mode="legacy") as client:
        ports = [json.loads(text_of(client.call_tool("whoami")))["port"] for _ in range(10)]
    assert len(set(ports)) < len(ports)


def test_a_call_whose_client_hung_up_does_not_run_when_it_is_approved(stack, payee):
    http = stack.client(token=stack.tokens["fronted"])
    opened = http.post("/mcp/fronted", json=rpc("initialize", HELLO, id=0), headers=ACCEPT)
    headers = ACCEPT | {"Mcp-Session-Id": opened.headers["mcp-session-id"]}
    http.post("/mcp/fronted", json=rpc("notifications/initialized"), headers=headers)
    call = rpc("tools/call", {"name": "pay", "arguments": payee.args(50)}, id=1)
    with http.stream("POST", "/mcp/fronted", json=call, headers=headers):
        card = payee.card()
    http.post("/mcp/fronted", json=rpc("ping", id=2), headers=headers)
    assert payee.decide(card=card).status_code == 200
    payee.ends_as("blocked not_run")
    assert not payee.paid()

    other = stack.client(token=stack.tokens["both"])
    assert other.post("/mcp/both", json=rpc("ping", id=3), headers=headers).status_code == 404


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_several_servers_look_like_one(stack, payee, mode):
    with connect(stack, "both", mode=mode, elicitation_callback=give_pin) as client:
        assert {tool.name for tool in client.list_tools().tools} == {"pay", "whoami", "confirm"}
        assert client.sdk.instructions == "This is bank.\n\nThis is shop."
        assert [each.name for each in client.list_prompts().prompts] == ["greet_bank", "greet_shop"]
        assert "shop.example" in client.read_resource("notes://shop").contents[0].text
        assert json.loads(text_of(client.call_tool("whoami")))["bank"] == "shop"
        assert text_of(client.call_tool("confirm", payee.args(5))) == "Paid with 1234."


def test_a_servers_401_is_explained(stack):
    token = make_agent(stack, "outdated", stack.bank | {"secret": "OLD_KEY"})
    with pytest.raises(Exception) as failure:
        Connected(over_http(f"{stack.url}/mcp/outdated", token))
    assert "HTTP 401. It did not accept $OLD_KEY" in repr(failure.value)


def test_the_route_lets_in_exactly_those_listed(stack):
    tokens = {role: stack.token(role, role) for role in ("reviewer", "operator", "developer")}
    tokens |= {"agent": stack.tokens["fronted"], "other agent": stack.tokens["both"]}
    visitors = {who: stack.client(token=token) for who, token in tokens.items()}
    visitors |= {"anonymous": stack.client(), "signed in": stack.session("operator")}

    def status(who, path="/mcp/fronted", **headers):
        hello = rpc("initialize", HELLO, id=0)
        return visitors[who].post(path, json=hello, headers=ACCEPT | headers).status_code

    assert {who for who in visitors if status(who) == 200} == routes.MCP["mcp/<slug>"]
    assert (status("anonymous"), status("operator"), status("other agent")) == (401, 403, 404)
    assert status("agent", Origin="https://elsewhere.invalid") == 403
    assert visitors["agent"].post("/api/v1/outside/runs", json={}).status_code == 409
    for body, code in (("{", -32700), ("[]", -32600)):
        answer = visitors["agent"].post("/mcp/fronted", content=body, headers=ACCEPT)
        assert (answer.status_code, answer.json()["error"]["code"]) == (400, code)


def test_a_session_ends_when_its_agents_servers_change(stack):
    token = make_agent(stack, "narrowed", stack.bank)
    with Connected(over_http(f"{stack.url}/mcp/narrowed", token), mode="legacy") as client:
        stack.sql(
            "UPDATE agents_agent SET blueprint = replace(blueprint, 'whoami', 'x') WHERE slug = %s",
            "narrowed",
        )
        with pytest.raises(MCPError, match="session has ended"):
            client.call_tool("whoami")
    assert "Traceback" not in stack.web.log
