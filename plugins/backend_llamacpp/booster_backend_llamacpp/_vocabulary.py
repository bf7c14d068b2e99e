"""Reads a model's vocabulary out of llama.cpp."""

import ctypes
from typing import Any

from booster_core import InvalidModel, Vocabulary

from ._native import llama


def read_vocabulary(model: Any) -> Vocabulary:
    """`model` is a `llama_model`, which must live as long as `encode` is called."""
    vocab = llama.llama_model_get_vocab(model)
    if llama.llama_vocab_type(vocab) == llama.LLAMA_VOCAB_TYPE_NONE:
        raise InvalidModel("this model's file has no tokenizer; convert it again with one")
    tokens = range(llama.llama_vocab_n_tokens(vocab))
    attributes = [llama.llama_vocab_get_attr(vocab, token) for token in tokens]
    buffer = ctypes.create_string_buffer(256)

    # When a buffer is too small, llama.cpp returns the size that it needs as a negative number.
    def piece(token: int) -> bytes:
        nonlocal buffer
        while (size := llama.llama_token_to_piece(vocab, token, buffer, len(buffer), 0, True)) < 0:
            buffer = ctypes.create_string_buffer(-size)
        return ctypes.string_at(buffer, size)

    def encode(text: str) -> list[int]:
        data = text.encode()
        capacity = len(data) + 8
        while True:
            ids = (ctypes.c_int32 * capacity)()
            count = llama.llama_tokenize(vocab, data, len(data), ids, capacity, False, True)
            if count >= 0:
                return ids[:count]
            capacity = -count

    def tokens_with(attribute: int) -> frozenset[int]:
        return frozenset(token for token in tokens if attributes[token] & attribute)

    scores = [llama.llama_vocab_get_score(vocab, token) for token in tokens]
    banned_count = ctypes.c_int32()
    banned = llama.llama_vocab_get_suppress_tokens(vocab, ctypes.byref(banned_count))
    bos, eos = llama.llama_vocab_bos(vocab), llama.llama_vocab_eos(vocab)
    return Vocabulary(
        pieces=[piece(token) for token in tokens],
        encode=encode,
        end_tokens=frozenset(token for token in tokens if llama.llama_vocab_is_eog(vocab, token)),
        control_tokens=tokens_with(llama.LLAMA_TOKEN_ATTR_CONTROL | llama.LLAMA_TOKEN_ATTR_UNKNOWN),
        added_tokens=tokens_with(llama.LLAMA_TOKEN_ATTR_USER_DEFINED),
        banned_tokens=frozenset(token for token in banned[: banned_count.value] if token in tokens),
        scores=scores if len(set(scores)) > 1 else (),
        bos=bos if bos in tokens else None,
        eos=eos if eos in tokens else None,
        wants_bos=llama.llama_vocab_get_add_bos(vocab),
    )
