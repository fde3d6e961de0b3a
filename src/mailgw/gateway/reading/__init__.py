"""Reading messages, threads and attachments."""
