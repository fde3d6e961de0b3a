"""From an address to its mail servers. Runs once, in the wizard, and sends no credential."""
