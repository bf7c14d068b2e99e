"""From sampled tokens to an answer: grammars, reasoning, tool calls and stops."""
