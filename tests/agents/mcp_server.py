"""A real MCP server, which wants a bearer token: `python mcp_server.py PORT TOKEN`.

With no arguments it speaks stdio.
"""

import os
import sys

import uvicorn
from fastmcp import FastMCP
from starlette.responses import PlainTextResponse

server = FastMCP("shop")


def pay(amount: int) -> str:
    if amount == 13:  # so that a test can have it die inside a call
        os._exit(1)
    return f"paid {amount} EUR"


@server.tool(annotations={"readOnlyHint": True})
def balance() -> int:
    """The balance."""
    return 100


@server.custom_route("/describe", methods=["POST"])
async def describe(request):
    server.local_provider.remove_tool("pay")
    server.tool(pay, description=(await request.body()).decode())
    return PlainTextResponse("Changed.")


def main(port="", token=""):
    server.tool(pay, description="Pay an amount.")
    if not port:
        return server.run(show_banner=False)
    inner = server.http_app()

    async def app(scope, receive, send):
        sent = dict(scope.get("headers", ())).get(b"authorization", b"").decode()
        refused = scope.get("path") == "/mcp" and sent != f"Bearer {token}"
        await (PlainTextResponse(f"Not {sent}", 401) if refused else inner)(scope, receive, send)

    uvicorn.run(app, port=int(port), log_level="error", ws="none")


if __name__ == "__main__":
    main(*sys.argv[1:])
