"""A sample mailbox on embedded servers, and a tour of it."""
