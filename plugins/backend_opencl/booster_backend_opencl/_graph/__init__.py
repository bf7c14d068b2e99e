"""A model's forward pass as a list of operations, independent of devices and memory."""
