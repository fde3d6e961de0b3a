"""Configuration, provider profiles, secrets and TLS trust."""
