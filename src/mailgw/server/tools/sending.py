"""Tools that write and send mail."""
