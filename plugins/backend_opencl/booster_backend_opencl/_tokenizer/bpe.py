"""The tokenizer models that merge by a file's list of merges: byte-level BPE, and Gemma 4's."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

from .base import SPACE, TokenizerKeys, Tokens, damaged, show, unsupported
from .chunking import LibraryModel
from .pre_tokenizers import PRE_TOKENIZERS, SAFE_CUT

# Byte-level BPE spells each byte as a visible character: its own in Latin-1 if that is visible, or
# else the next free one from U+0100.
_HIDDEN = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_LETTERS = [chr(256 + _HIDDEN.index(byte) if byte in _HIDDEN else byte) for byte in range(256)]
_BYTES = {ord(letter): byte for byte, letter in enumerate(_LETTERS)}
_TO_LATIN_1 = _BYTES | dict.fromkeys(_HIDDEN, 0xFFFD)


class Bpe(LibraryModel):
    """The library's BPE model, extended to match llama.cpp where a symbol is not a token.

    llama.cpp merges text and looks up ids only at the end. So it accepts an alphabet or merges that
    go beyond the vocabulary, as SmolLM2's alphabet does by some rare bytes. The library merges ids.
    Such symbols therefore get stand-in ids after the real ones, which `encode` replaces.
    """

    def _build_tokenizer(
        self,
        keys: TokenizerKeys,
        tokens: Tokens,
        *,
        spell: Callable[[bytes], list[int]],
        alphabet: Iterable[str] = (),
        whole_words: bool = False,
        byte_fallback: bool = False,
    ) -> Tokenizer:
        """`spell` gives the ids for a symbol that is not a token."""
        self._count = len(tokens.texts)
        self._stand_ins: dict[int, list[int]] = {}
        ids = dict(zip(map(bytes.decode, tokens.texts), range(self._count), strict=True))

        def add(symbols: Iterable[str]) -> None:
            for symbol in symbols:
                if symbol not in ids:
                    self._stand_ins[len(ids)] = spell(symbol.encode())
                    ids[symbol] = len(ids)

        merges = keys.array("merges", bytes)
        # A repeated merge keeps its first rank.
        pairs: list[Any] = [_split(merge) for merge in dict.fromkeys(merges)]
        add(alphabet)
        if merges:
            # The library panics at a merge that is longer than every token.
            add(_symbols([_split(max(merges, key=len))]))
        options = {"ignore_merges": whole_words, "byte_fallback": byte_fallback}
        try:
            return Tokenizer(models.BPE(ids, pairs, **options))
        except Exception:  # the library has no error class of its own
            # Few files have merges beyond their tokens, and to look for them is slow.
            add(_symbols(pairs))
            return Tokenizer(models.BPE(ids, pairs, **options))

    def encode(self, texts: Sequence[bytes]) -> list[list[int]]:
        return [self._resolve(ids) for ids in super().encode(texts)]

    def _resolve(self, ids: list[int]) -> list[int]:
        if max(ids, default=0) < self._count:
            return ids
        return [token for symbol in ids for token in self._stand_ins.get(symbol, (symbol,))]


def _split(merge: bytes) -> tuple[str, ...]:
    return tuple(merge.decode(errors="replace").split(" "))


def _symbols(pairs: Iterable[tuple[str, ...]]) -> Iterator[str]:
    """Both halves of each merge, and its result."""
    for pair in pairs:
        if len(pair) != 2 or not all(pair):
            problem = f"holds {show(' '.join(pair))}, which is not two tokens with a space between"
            raise damaged("merges", problem)
        yield from (*pair, "".join(pair))


class ByteLevel(Bpe):
    """Byte-level BPE, which GGUF calls `gpt2`."""

    default_bos = default_eos = 11

    def __init__(self, keys: TokenizerKeys, tokens: Tokens) -> None:
        name = keys.scalar("pre", "default")
        if name not in PRE_TOKENIZERS:
            raise unsupported(f"the pre-tokenizer {show(name)}", ", ".join(sorted(PRE_TOKENIZERS)))
        pre_tokenizer = PRE_TOKENIZERS[name]
        scheme = keys.scalar("metaspace.prepend_scheme", "never")
        if scheme != "never":
            raise unsupported(f"the prepend scheme {show(scheme)} in byte-level BPE", "never")
        self.wants_bos = pre_tokenizer.wants_bos

        def spell(symbol: bytes) -> list[int]:
            # Of a symbol that is not a token, llama.cpp keeps only the visible ASCII.
            letters = (bytes([byte]) for byte in symbol)
            return [tokens.ids[letter] for letter in letters if letter in tokens.ids]

        tokenizer = self._build_tokenizer(
            keys, tokens, spell=spell, alphabet=_LETTERS, whole_words=pre_tokenizer.whole_words
        )
        tokenizer.pre_tokenizer = pre_tokenizer.build()
        super().__init__(tokenizer, SAFE_CUT)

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


class Gemma4(Bpe):
    """BPE over characters as SentencePiece spells them, with a fallback to bytes."""

    # Early files say not to add BOS, and the model answers badly without it.
    always_wants_bos = True

    def __init__(self, keys: TokenizerKeys, tokens: Tokens) -> None:
        byte_tokens = tokens.byte_tokens()
        tokenizer = self._build_tokenizer(
            keys,
            tokens,
            spell=lambda symbol: [byte_tokens[byte] for byte in symbol],
            byte_fallback=True,
        )
        tokenizer.normalizer = normalizers.Replace(" ", SPACE)
        # The merges are defined over whole lines. But none crosses a space that no token joins to
        # the character before it, so the words between can be merged separately, and cached.
        joined = _joined_to_space(tokens)
        listed = "".join(rf"\x{{{ord(character):x}}}" for character in joined)
        word = rf"\n+|[^\n](?:[^\n{SPACE}]++|(?<=[{listed}]){SPACE})*+"
        tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(word), "isolated")
        super().__init__(tokenizer, safe_cut=rf"\n(?!\n|\Z)|[^\n {re.escape(joined)}](?= )")


def _joined_to_space(tokens: Tokens) -> str:
    """The characters that come before a space in some token. The space itself always counts."""
    texts = b"\0".join(tokens.texts).decode()
    return "".join({SPACE, *re.findall(rf"{SPACE}(?<=([^\0]){SPACE})", texts)})
