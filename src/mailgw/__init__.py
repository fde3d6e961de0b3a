"""An MCP gateway to IMAP and SMTP mailboxes. docs/architecture.md describes the layers."""

__version__ = "0.2.0"
