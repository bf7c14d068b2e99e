"""Reads a GGUF file's keys and tensors. Nothing here knows OpenCL."""
