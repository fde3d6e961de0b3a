"""MIME to text, documents and composing. Nothing here uses the network."""
