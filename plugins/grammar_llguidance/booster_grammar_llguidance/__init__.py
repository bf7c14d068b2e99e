"""Output constraints and tool calls, enforced with llguidance."""
