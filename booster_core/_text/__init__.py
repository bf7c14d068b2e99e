"""From messages to a prompt's tokens, and from sampled tokens to reasoning, text and tool calls."""
