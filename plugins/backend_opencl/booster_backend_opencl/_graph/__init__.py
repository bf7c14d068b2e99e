"""Turns a model into lists of steps, one for each device. Nothing here calls OpenCL."""
