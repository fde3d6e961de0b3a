"""Listing, searching and counting."""
