"""An MCP server whose session has a page, as a browser's has."""

from fastmcp import FastMCP

server, page = FastMCP("browser"), ["about:blank"]


@server.tool
def navigate(url: str) -> str:
    """Opens a page."""
    page[0] = url
    return url


@server.tool
def click(button: str) -> str:
    """Clicks a button."""
    return f"clicked {button} on {page[0]}"


server.run(show_banner=False, log_level="ERROR")
