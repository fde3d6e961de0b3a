"""One account's mailboxes: roles, identity and semantics."""
