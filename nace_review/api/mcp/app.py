"""`/mcp/SLUG`: lets a request in, and hands it to its client."""

from __future__ import annotations

import asyncio
import secrets
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mcp.server.streamable_http import MCP_SESSION_ID_HEADER
from mcp.shared.inbound import MCP_PROTOCOL_VERSION_HEADER
from mcp.types import (
    CLIENT_INFO_META_KEY,
    INVALID_REQUEST,
    PARSE_ERROR,
    JSONRPCMessage,
    JSONRPCRequest,
    jsonrpc_message_adapter,
)
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS
from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import Response

from gate.core.values import digest
from gate.errors import LoadError
from gate.mcp import http, messages
from gate.process.source import ServerSource
from nace_review import db
from nace_review.accounts import tokens
from nace_review.accounts.actor import Actor
from nace_review.agents.launching import launch_of
from nace_review.agents.models import Agent
from nace_review.api.auth import agent_for
from nace_review.api.mcp import sessionless
from nace_review.api.mcp.clients import Client, SessionClient, SessionlessClient
from nace_review.api.mcp.ledger import ClientLedger
from nace_review.errors import Conflict, NotFound, ReviewError
from nace_review.server.handlers import Receive, Scope, Send, origin_is_ours

MAX_CLIENTS = 1000  # of one token, in one web process
_AGENT = f"SELECT {db.columns(Agent, 'a')} FROM agents_agent a WHERE slug = %s AND NOT removed"

# By the token's digest, then by the session's id or the client's name. The last was used last.
_clients: dict[str, dict[str, Client]] = {}


class RpcRefusal(ReviewError):
    def __init__(self, status: int, detail: str, code: int = INVALID_REQUEST) -> None:
        super().__init__(detail)
        self.status, self.code = status, code


@dataclass(frozen=True)
class Visitor:
    actor: Actor
    agent: Agent
    token: str  # its digest

    @property
    def setup(self) -> str:
        return digest(self.agent.id, _http_servers(self.agent))


async def serve(scope: Scope, receive: Receive, send: Send) -> None:
    try:
        await _serve(Request(scope, receive), send)
    except ReviewError as refusal:
        code = refusal.code if isinstance(refusal, RpcRefusal) else INVALID_REQUEST
        response = sessionless.as_response(messages.error(None, code, str(refusal)), refusal.status)
        extra = {401: {"WWW-Authenticate": "Bearer"}, 405: {"Allow": "POST"}}
        response.headers.update(extra.get(refusal.status, {}))
        await response(scope, receive, send)
    except db.Unreachable:
        error = messages.error(None, INVALID_REQUEST, "The database is not answering.")
        await sessionless.as_response(error, 503)(scope, receive, send)


async def _serve(request: Request, send: Send) -> None:
    if "origin" in request.headers and not origin_is_ours(request.scope):
        raise RpcRefusal(403, "A page of another site may not call this.")
    slug = request.scope["path"].removeprefix("/mcp/").removesuffix("/")
    visitor = await db.offload(
        _admit, tokens.bearer(request.headers.get("authorization", "")), slug
    )
    body = await request.body()
    message = _parse(body) if request.method == "POST" else None
    if request.headers.get(MCP_PROTOCOL_VERSION_HEADER) in (None, *HANDSHAKE_PROTOCOL_VERSIONS):
        client = await _session_of(visitor, request, message)
        request_id = message.id if isinstance(message, JSONRPCRequest) else None
        async with client.busy():
            await client.handle(request.scope, _replaying(body, request.receive), send, request_id)
    elif message is None:
        raise RpcRefusal(405, "This version of the protocol has only POST.")
    elif not isinstance(message, JSONRPCRequest):  # it defines no notification from a client
        await Response(status_code=202)(request.scope, request.receive, send)
    elif rejection := sessionless.rejection(request, message):
        await rejection(request.scope, request.receive, send)
    else:
        name = _name_in(messages.meta_of(message).get(CLIENT_INFO_META_KEY))
        key = f"{request.client and request.client.host} {name}"
        known = _find(visitor, key) or await _add(visitor, key, name, SessionlessClient)
        async with known.busy():
            await sessionless.serve(known, request, message, send)


def _admit(secret: str, slug: str) -> Visitor:
    if (actor := agent_for(secret)) is None:
        raise RpcRefusal(401, "Send the agent's token, as `Authorization: Bearer TOKEN`.")
    if actor.agent != slug or not (rows := db.query(_AGENT, [slug])):
        raise NotFound("This token opens no such agent.")
    agent = db.instance(Agent, rows[0])
    if not _http_servers(agent):
        raise Conflict(f"{slug} has no HTTP servers. Only an agent made in the admin can.")
    agent.require_enabled()
    return Visitor(actor, agent, tokens.digest_of(secret))


def _http_servers(agent: Agent) -> list[dict[str, Any]]:
    return [each for each in (agent.blueprint or {}).get("servers", ()) if each.get("url")]


def _parse(body: bytes) -> JSONRPCMessage:
    try:
        return jsonrpc_message_adapter.validate_json(body, by_name=False)
    except ValidationError as error:
        code = PARSE_ERROR if error.errors()[0]["type"] == "json_invalid" else INVALID_REQUEST
        raise RpcRefusal(400, "The body must be one JSON-RPC message.", code) from None


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread = [{"type": "http.request", "body": body}]

    async def replay() -> Any:
        return unread.pop() if unread else await receive()

    return replay


def _name_in(client_info: Any) -> str:
    return str(messages.as_object(client_info).get("name") or "")[:200]


async def _session_of(visitor: Visitor, request: Request, message: JSONRPCMessage | None) -> Any:
    if session_id := request.headers.get(MCP_SESSION_ID_HEADER):
        if isinstance(client := _find(visitor, session_id), SessionClient):
            return client
        raise NotFound("This session has ended. Start another.")
    if not (isinstance(message, JSONRPCRequest) and message.method == "initialize"):
        raise RpcRefusal(400, "Send `initialize` first, and then its Mcp-Session-Id.")
    name, session_id = (
        _name_in(messages.params_of(message).get("clientInfo")),
        secrets.token_hex(16),
    )
    return await _add(visitor, session_id, name, lambda *args: SessionClient(session_id, *args))


def _find(visitor: Visitor, key: str) -> Any:
    own = _clients.get(visitor.token, {})
    if (client := own.pop(key, None)) is None:
        return None
    if client.setup != visitor.setup:  # a server or a tool may have been taken away
        client.ending.set()
    return None if client.ending.is_set() else own.setdefault(key, client)


async def _add(visitor: Visitor, key: str, name: str, kind: Any) -> Any:
    servers = await db.offload(_servers_of, visitor.agent)
    if known := _find(visitor, key):  # another request of its own was quicker
        return known
    own = _clients.setdefault(visitor.token, {})
    if len(own) >= MAX_CLIENTS:
        if (oldest := next((key for key in own if own[key].idle), None)) is None:
            raise RpcRefusal(429, f"This token already has {MAX_CLIENTS} clients.")
        own.pop(oldest).ending.set()
    client = own[key] = kind(
        ClientLedger(visitor.actor, visitor.agent, name), servers, visitor.setup
    )

    def forget(_: object) -> None:
        if own.get(key) is client:
            del own[key]

    client.task.add_done_callback(forget)
    return client


def _servers_of(agent: Agent) -> list[tuple[ServerSource, Any]]:
    """Each client gets HTTP clients of its own, which may keep a server's cookies."""
    try:
        servers = [ServerSource(**each) for each in launch_of(agent)[1]["servers"]]
    except LoadError as error:
        raise Conflict(str(error)) from None
    return [(server, http.client_for(server)) for server in servers if server.url]


async def close() -> None:
    """Withdraws the cards of every client, and ends its sessions with the servers."""
    clients = [client for own in _clients.values() for client in own.values()]
    for client in clients:
        client.ending.set()
    with suppress(ValueError):  # there are none
        await asyncio.wait([client.task for client in clients], timeout=3)
