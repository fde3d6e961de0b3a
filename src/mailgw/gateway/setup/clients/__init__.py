"""Adding mailgw to the configuration of an MCP client."""
