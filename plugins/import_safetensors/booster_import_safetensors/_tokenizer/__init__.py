"""Turns the tokenizer's files into llama.cpp's metadata. `keys` is the way in."""
