"""What a server says of its tools."""

from __future__ import annotations

from mcp.types import JSONRPCError, JSONRPCRequest

from gate.mcp import messages
from gate.mcp.connection import Upstream
from gate.mcp.messages import Json

MAX_PAGES = 1000


class ListingFailed(Exception):
    def __init__(self, reply: JSONRPCError) -> None:
        super().__init__(reply.error.message)
        self.reply = reply


class Tools:
    """Learnt from the lists that pass by, and asked for when a client calls one without looking."""

    def __init__(self) -> None:
        self._known: dict[str, Json] = {}

    def note(self, page: Json) -> None:
        self._known |= _by_name(page)

    def forget(self) -> None:
        self._known = {}

    async def find(self, call: JSONRPCRequest, upstream: Upstream, *, fresh: bool) -> Json | None:
        name = messages.params_of(call)["name"]
        if not fresh and name in self._known:
            return self._known[name]
        meta = {k: v for k, v in messages.meta_of(call).items() if k != "progressToken"}
        params: Json = {"_meta": meta} if meta else {}
        found: dict[str, Json] = {}
        for _ in range(MAX_PAGES):
            reply = await upstream.ask(messages.request(messages.LIST, params))
            if isinstance(reply, JSONRPCError):
                raise ListingFailed(reply)
            found |= _by_name(reply.result)
            if not (cursor := reply.result.get("nextCursor")):
                break
            params = params | {"cursor": cursor}
        self._known = found
        return found.get(name)


def _by_name(page: Json) -> dict[str, Json]:
    return {str(tool.get("name")): tool for tool in messages.objects_in(page.get("tools"))}
