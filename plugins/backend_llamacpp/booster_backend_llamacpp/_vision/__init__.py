"""Adds image input, through llama.cpp's mtmd library.

`preprocessing` resizes an image and splits it into chunks. `encoder` runs the vision encoder of the
projector file on a chunk, and `backend` decodes the resulting image tokens into the KV cache.
"""
