"""What a GGUF file says about a model. Nothing here knows OpenCL."""
