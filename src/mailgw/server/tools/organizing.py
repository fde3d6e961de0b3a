"""Tools that change mail."""
