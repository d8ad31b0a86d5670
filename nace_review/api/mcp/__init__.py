"""The way in for MCP clients: an agent's HTTP servers, behind the gate."""
