"""BPE by a file's list of merges, for byte-level BPE and for Gemma 4's."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from tokenizers import models

from .keys import Keys, damaged, show
from .tokens import Tokens


class Bpe:
    """The library's model, and what it takes to follow llama.cpp where a symbol is not a token.

    llama.cpp merges text and looks up ids only at the end. So it accepts an alphabet or merges that
    go beyond the vocabulary, as SmolLM2's alphabet does by some rare bytes. The library merges ids.
    Such symbols therefore get stand-in ids after the real ones, which `resolve` replaces.
    """

    def __init__(
        self,
        keys: Keys,
        tokens: Tokens,
        *,
        spell: Callable[[bytes], list[int]],
        alphabet: Iterable[str] = (),
        whole_words: bool = False,
        byte_fallback: bool = False,
    ) -> None:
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
            self.model = models.BPE(ids, pairs, **options)
        except Exception:  # the library has no error class of its own
            # Few files have merges beyond their tokens, and to look for them is slow.
            add(_symbols(pairs))
            self.model = models.BPE(ids, pairs, **options)

    def resolve(self, ids: Sequence[int]) -> Sequence[int]:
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
