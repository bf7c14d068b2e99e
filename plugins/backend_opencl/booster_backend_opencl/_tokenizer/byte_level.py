"""Byte-level BPE, which GGUF calls `gpt2`."""

from collections.abc import Iterable, Sequence

from tokenizers import Tokenizer

from .bpe import Bpe
from .keys import Keys, show, unsupported
from .pipeline import Pipeline
from .pre_tokenizers import SAFE_CUT, find_pre_tokenizer
from .scheme import Scheme
from .tokens import Tokens

# Tokens are spelled with a visible character for each byte: its own in Latin-1 if it has one,
# else the next one free from U+0100.
_HIDDEN = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_LETTERS = [chr(256 + _HIDDEN.index(byte) if byte in _HIDDEN else byte) for byte in range(256)]
_BYTES = {ord(letter): byte for byte, letter in enumerate(_LETTERS)}
_TO_LATIN_1 = _BYTES | dict.fromkeys(_HIDDEN, 0xFFFD)


class ByteLevel(Scheme):
    default_bos = default_eos = 11

    def __init__(self, keys: Keys, tokens: Tokens) -> None:
        pre_tokenizer = find_pre_tokenizer(keys.scalar("pre", "default"))
        if (scheme := keys.scalar("metaspace.prepend_scheme", "never")) != "never":
            raise unsupported(f"the prepend scheme {show(scheme)} in byte-level BPE", "never")
        self.wants_bos = pre_tokenizer.wants_bos

        def spell(symbol: bytes) -> list[int]:
            # Of a symbol that is not a token, llama.cpp keeps only the visible ASCII.
            letters = (bytes([byte]) for byte in symbol)
            return [tokens.ids[letter] for letter in letters if letter in tokens.ids]

        self._bpe = Bpe(
            keys, tokens, spell=spell, alphabet=_LETTERS, whole_words=pre_tokenizer.whole_words
        )
        tokenizer = Tokenizer(self._bpe.model)
        tokenizer.pre_tokenizer = pre_tokenizer.build()
        self._pipeline = Pipeline(tokenizer, SAFE_CUT)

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

    def encode(self, texts: Sequence[bytes]) -> Iterable[Sequence[int]]:
        return map(self._bpe.resolve, self._pipeline.encode(texts))
