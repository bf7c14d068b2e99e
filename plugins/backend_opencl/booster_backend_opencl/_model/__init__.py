"""Reads a GGUF file's hyperparameters and tensors. Nothing here knows OpenCL."""
