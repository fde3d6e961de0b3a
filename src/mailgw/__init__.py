"""An MCP gateway to IMAP and SMTP mailboxes. docs/architecture.md describes the layers."""

__version__ = "0.1.0"
