"""The encrypted search index: storage only. It is a cache, and may be deleted at any time."""
