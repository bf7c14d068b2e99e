"""A forward pass as a list of operations on values. Nothing here knows devices or memory."""
