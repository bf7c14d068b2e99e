"""A GGUF file's tokenizer, giving the same ids as llama.cpp."""

from .vocabulary import read_vocabulary

__all__ = ["read_vocabulary"]
