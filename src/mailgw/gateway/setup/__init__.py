"""What only the owner's commands reach, never a tool: accounts, clients and tokens."""
