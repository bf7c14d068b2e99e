"""Computed prefixes: in the backend's cache, then in memory, then on disk."""
