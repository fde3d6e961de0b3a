"""Changing messages and mailboxes, and taking changes back."""
