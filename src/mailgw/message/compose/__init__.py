"""Outgoing mail: writing it, reading it back from a draft, and showing it to the owner."""
