"""Converts a repository's tokenizer files to GGUF metadata.

Each kind of tokenizer has a module that reads it into a `Vocabulary`. `metadata` chooses among
them, and adds the special tokens and the chat templates.
"""
