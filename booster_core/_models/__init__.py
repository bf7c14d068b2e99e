"""Model files, the store that keeps them, and pulling them from a hub."""
