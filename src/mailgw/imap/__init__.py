"""The IMAP wire protocol and the connection pool."""
