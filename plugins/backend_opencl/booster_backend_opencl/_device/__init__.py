"""The OpenCL plumbing. Nothing here knows what a transformer computes."""
