"""Finds what keeps an account from working, and says how to fix it. Sends and changes no mail."""
