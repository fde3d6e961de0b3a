"""Watching for new mail: polls with a cursor, and waits."""
