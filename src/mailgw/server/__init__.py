"""The MCP server: tool declarations and transports."""
