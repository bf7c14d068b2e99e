"""The hooks, and the registry that collects what plugins offer through them."""
