"""Runs the CPU's kernels with no OpenCL driver: compiled by Zig's Clang, on our own threads."""
