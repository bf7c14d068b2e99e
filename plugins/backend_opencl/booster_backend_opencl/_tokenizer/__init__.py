"""A GGUF file's tokenizer.

BPE and SentencePiece give the same ids as llama.cpp. WordPiece and Unigram, which encoders use,
give those of the model's original tokenizer.
"""

from .framing import Framing
from .vocabulary import read_vocabulary

__all__ = ["Framing", "read_vocabulary"]
