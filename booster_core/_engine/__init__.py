"""The Engine for this machine: it loads models into worker processes and routes requests."""
