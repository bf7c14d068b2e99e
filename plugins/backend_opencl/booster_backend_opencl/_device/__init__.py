"""Runs an execution plan through OpenCL. Nothing here knows what a transformer computes."""
