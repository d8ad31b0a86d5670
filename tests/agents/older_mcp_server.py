"""An MCP server that speaks only the protocol of 2025: `python older_mcp_server.py PORT`."""

import sys

import uvicorn
from mcp import types
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel
from starlette.responses import Response

server = MCPServer("older", log_level="WARNING")
transfers, revoked = [], []


class Pin(BaseModel):
    pin: int


def fetch(amount: int):
    archive = types.BlobResourceContents(uri="file:///a", blob="AAAA", mime_type="application/zip")
    return [
        types.ResourceLink(name="report", uri="file:///report.pdf", mime_type="application/pdf"),
        types.ImageContent(data="AAAA", mime_type="image/png"),
        types.AudioContent(data="AAAA", mime_type="audio/wav"),
        types.EmbeddedResource(resource=archive),
    ]


for name in ("media.fetch", "media_fetch"):
    server.add_tool(fetch, name=name, structured_output=False)


@server.tool()
async def transfer(amount: int, ctx: Context) -> str:
    transfers.append(amount)
    pins = [(await ctx.elicit(words, Pin)).data.pin for words in ("Your PIN?", "Once more?")]
    return f"Transfer {len(transfers)} had {pins}."


@server.tool()
def revoke(amount: int) -> str:
    revoked.append(amount)
    return "Revoked."


inner = server.streamable_http_app()


async def app(scope, receive, send):
    newer = dict(scope.get("headers", ())).get(b"mcp-protocol-version", b"") >= b"2026"
    status = 401 if revoked else 400 if newer else 0
    await (Response("", status) if status else inner)(scope, receive, send)


uvicorn.run(app, port=int(sys.argv[1]), log_level="error")
