"""The routes and the fields that are llama-server's own, which editors use."""
