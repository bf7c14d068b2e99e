"""Turns a graph into each device's steps and memory layout. Nothing here calls OpenCL."""
