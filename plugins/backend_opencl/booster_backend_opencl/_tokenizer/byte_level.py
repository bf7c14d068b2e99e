"""Byte-level BPE, which GGUF calls `gpt2`."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain

from .keys import Keys, damaged, show, unsupported
from .merging import merge, with_cache
from .pre_tokenizers import find_pre_tokenizer
from .scheme import Scheme
from .tokens import Tokens

# Tokens are spelled with a visible character for each byte: its own in Latin-1 if it has one,
# else the next one free from U+0100.
_HIDDEN = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_LETTERS = [chr(256 + _HIDDEN.index(byte) if byte in _HIDDEN else byte) for byte in range(256)]
_SYMBOLS = [letter.encode() for letter in _LETTERS]
_BYTES = {ord(letter): byte for byte, letter in enumerate(_LETTERS)}
_TO_LATIN_1 = _BYTES | dict.fromkeys(_HIDDEN, 0xFFFD)

_MERGE = re.compile(rb"[^ ]+ [^ ]+")


class ByteLevel(Scheme):
    default_bos = default_eos = 11

    def __init__(self, keys: Keys, tokens: Tokens) -> None:
        self._pre_tokenizer = find_pre_tokenizer(keys.scalar("pre", "default"))
        if (scheme := keys.scalar("metaspace.prepend_scheme", "never")) != "never":
            raise unsupported(f"the prepend scheme {show(scheme)} in byte-level BPE", "never")
        self.wants_bos = self._pre_tokenizer.wants_bos
        self._ids = tokens.ids
        self._ranks = _read_ranks(keys)
        self._encode_word = with_cache(self._merge_word)

    def piece(self, text: bytes) -> bytes:
        spelled = text.decode()
        try:
            return spelled.translate(_TO_LATIN_1).encode("latin-1")
        except UnicodeEncodeError:
            # An added token that is typed as a normal one. This is how llama.cpp shows it.
            return b"".join(
                bytes([_BYTES[ord(letter)]])
                if ord(letter) in _BYTES
                else f"[UNK_BYTE_0x{letter.encode().hex()}{spelled}]".encode()
                for letter in spelled
            )

    def encode(self, texts: Sequence[bytes]) -> Iterable[Iterable[int]]:
        return map(self._encode_text, texts)

    def _encode_text(self, text: bytes) -> Iterable[int]:
        words = self._pre_tokenizer.split(text.decode())
        return chain.from_iterable(map(self._encode_word, map(str.encode, words)))

    def _merge_word(self, word: bytes) -> list[int]:
        ids = self._ids
        symbols = [_SYMBOLS[byte] for byte in word]
        if self._pre_tokenizer.whole_words and (whole := b"".join(symbols)) in ids:
            return [ids[whole]]
        tokens = []
        for symbol in merge(symbols, self._ranks, b" "):
            if symbol in ids:
                tokens.append(ids[symbol])
            else:
                # Some vocabularies, SmolLM2's for one, lack rare bytes. llama.cpp drops those,
                # and keeps only the visible ASCII of a merge that is not a token.
                tokens += [ids[one] for byte in symbol if (one := bytes([byte])) in ids]
        return tokens


def _read_ranks(keys: Keys) -> dict[bytes, int]:
    merges = keys.array("merges", bytes)
    if not all(map(_MERGE.fullmatch, merges)):
        bad = next(pair for pair in merges if not _MERGE.fullmatch(pair))
        raise damaged("merges", f"holds {show(bad)}, which is not two tokens with a space between")
    # Backwards, so that a repeated merge keeps its first rank.
    return dict(zip(reversed(merges), reversed(range(len(merges))), strict=True))
