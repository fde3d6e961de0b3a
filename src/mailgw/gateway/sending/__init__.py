"""Drafting and sending."""
