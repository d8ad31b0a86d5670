"""The gate between an MCP client and its servers, whichever transports they use."""
