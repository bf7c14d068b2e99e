"""Turns a graph into the steps of each device, and their memory. Nothing here calls OpenCL."""
