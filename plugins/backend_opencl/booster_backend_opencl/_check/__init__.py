"""Checks a GPU's kernels against results that numpy computes on the CPU from the same weights."""
