"""An agent's servers as one, each with only the tools on its allowlist."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Sequence
from functools import partial, reduce
from typing import Any

from mcp.types import (
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    JSONRPCError,
    JSONRPCMessage,
    JSONRPCNotification,
    JSONRPCRequest,
    JSONRPCResponse,
    RequestId,
)

from gate.mcp import messages
from gate.mcp.connection import Tell, Upstream
from gate.mcp.messages import Json, Reply, Unasked

LISTS = {
    messages.LIST: "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
    "tasks/list": "tasks",
}
GREETINGS = ("initialize", "server/discover")
FOR_ALL = ("ping", "logging/setLevel", "subscriptions/listen")
ACKNOWLEDGED = "notifications/subscriptions/acknowledged"


class Servers:
    def __init__(self, servers: Sequence[tuple[Upstream, Collection[str]]]) -> None:
        self._servers = [server for server, _ in servers]
        self._homes = {name: server for server, names in servers for name in names}
        # Two servers may give their own requests one id, so the client gets another for each.
        self._asking: dict[RequestId | None, tuple[Upstream, RequestId]] = {}
        self._acknowledged = False

    async def listen(self, tell: Tell) -> None:
        """Until any of them has gone, since a session can't be had in part."""
        listening = [
            asyncio.create_task(server.listen(partial(self._pass_on, tell, server)))
            for server in self._servers
        ]
        try:
            await asyncio.wait(listening, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in listening:
                task.cancel()

    async def _pass_on(self, tell: Tell, server: Upstream, message: Unasked) -> None:
        if isinstance(message, JSONRPCRequest):
            self._asking[alias := messages.own_id()] = (server, message.id)
            message = message.model_copy(update={"id": alias})
        elif message.method == messages.CANCELLED:
            asked = (server, messages.params_of(message).get("requestId"))
            for known in [known for known, each in self._asking.items() if each == asked]:
                del self._asking[known]
                message = _with(message, requestId=known)
        elif message.method == ACKNOWLEDGED:
            if self._acknowledged:
                return
            self._acknowledged = True
        await tell(message)

    async def send(self, message: JSONRPCMessage) -> None:
        if isinstance(message, Unasked):
            for server in self._servers:
                await server.send(message)
        elif asked := self._asking.pop(message.id, None):
            await asked[0].send(message.model_copy(update={"id": asked[1]}))

    async def ask(self, request: JSONRPCRequest, schema: Json | None = None) -> Reply:
        if request.method == messages.CALL:
            return await self._homes[messages.params_of(request)["name"]].ask(request, schema)
        if request.method in LISTS:
            return await self._page(request)
        if request.method in (*GREETINGS, *FOR_ALL):
            replies = await asyncio.gather(*(server.ask(request) for server in self._servers))
            return _greeting(replies) if request.method in GREETINGS else _best(replies)
        replies = []
        for server in self._servers:  # a prompt or a resource is that of the first to have it
            replies.append(await server.ask(request))
            if isinstance(replies[-1], JSONRPCResponse):
                break
        return _best(replies)

    async def _page(self, request: JSONRPCRequest) -> Reply:
        """A page goes on into the next server when one has no more. A cursor is `PLACE:ITS OWN`."""
        params, field = dict(messages.params_of(request)), LISTS[request.method]
        first, _, cursor = str(params.pop("cursor", None) or "0:").partition(":")
        if first not in map(str, range(len(self._servers))):
            return messages.error(request.id, INVALID_PARAMS, "This is not a cursor.")
        items: list[Json] = []
        replies, more = [], {}
        for place, server in list(enumerate(self._servers))[int(first) :]:
            own = params | {"cursor": cursor} if cursor else params
            reply, cursor = await server.ask(request.model_copy(update={"params": own})), ""
            replies.append(reply)
            if isinstance(reply, JSONRPCError):
                if reply.error.code == METHOD_NOT_FOUND:
                    continue
                return reply
            for item in messages.objects_in(reply.result.get(field)):
                if field != "tools" or self._homes.get(str(item.get("name"))) is server:
                    items.append(item)
            if following := reply.result.get("nextCursor"):
                more = {"nextCursor": f"{place}:{following}"}
                break
        if isinstance(best := _best(replies), JSONRPCError):
            return best
        return messages.result(request.id, best.result | {field: items} | more)


def _with(message: JSONRPCNotification, **params: Any) -> JSONRPCNotification:
    return message.model_copy(update={"params": messages.params_of(message) | params})


def _best(replies: Sequence[Reply]) -> Reply:
    """A result, or else an error that says more than that the method is unknown."""
    return min(
        replies,
        key=lambda r: 1 + (r.error.code == METHOD_NOT_FOUND) if isinstance(r, JSONRPCError) else 0,
    )


def _greeting(replies: Sequence[Reply]) -> Reply:
    """All that any of them can do, in a protocol version that the oldest speaks."""
    results = []
    for reply in replies:
        if isinstance(reply, JSONRPCError):
            return reply
        results.append(reply.result)
    whole = dict(min(results, key=lambda each: str(each.get("protocolVersion"))))
    whole["capabilities"] = reduce(_union, (each.get("capabilities", {}) for each in results))
    if instructions := [str(each["instructions"]) for each in results if each.get("instructions")]:
        whole["instructions"] = "\n\n".join(instructions)
    for each in results if "supportedVersions" in whole else ():
        known = each.get("supportedVersions", ())
        whole["supportedVersions"] = [name for name in whole["supportedVersions"] if name in known]
    return replies[0].model_copy(update={"result": whole})


def _union(first: Any, second: Any) -> Any:
    if isinstance(first, dict) and isinstance(second, dict):
        return first | {key: _union(first.get(key), item) for key, item in second.items()}
    return first or second
