"""Asking the owner, and what waits for an answer."""
