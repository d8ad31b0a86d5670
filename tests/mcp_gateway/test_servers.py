"""Paging through several servers."""

import asyncio

from hypothesis import given, settings
from hypothesis import strategies as st
from mcp.types import METHOD_NOT_FOUND

from gate.mcp import messages
from gate.mcp.servers import Servers


class Paged:
    def __init__(self, pages):
        self.pages = pages

    async def ask(self, request, schema=None):
        if not self.pages:
            return messages.error(request.id, METHOD_NOT_FOUND, "No tools.")
        place = int(request.params.get("cursor", "at:0").removeprefix("at:"))
        more = {"nextCursor": f"at:{place + 1}"} if place + 1 < len(self.pages) else {}
        return messages.result(
            request.id, {"tools": [{"name": n} for n in self.pages[place]]} | more
        )


@settings(derandomize=True, max_examples=100)
@given(st.lists(st.lists(st.integers(0, 3), max_size=3), min_size=1, max_size=4).filter(any))
def test_paging_gives_each_allowed_tool_once_and_in_order(sizes):
    servers, expected = [], []
    for s, own in enumerate(sizes):
        pages = [[f"{s}.{p}.{n}" for n in range(size)] for p, size in enumerate(own)]
        allowed = [name for page in pages for name in page if not name.endswith("1")]
        servers.append((Paged(pages), allowed))
        expected += allowed

    async def everything():
        found, params = [], {}
        while True:
            page = (await Servers(servers).ask(messages.request("tools/list", params))).result
            found += [tool["name"] for tool in page["tools"]]
            if "nextCursor" not in page:
                return found
            params = {"cursor": page["nextCursor"]}

    assert asyncio.run(everything()) == expected
