"""Gemma 4's tokenizer: BPE by a list of merges, over characters as SentencePiece spells them."""

import re
from collections.abc import Iterable, Sequence

from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers

from .bpe import Bpe
from .keys import Keys, damaged
from .pipeline import Pipeline
from .scheme import SPACE, Scheme
from .tokens import Tokens


class Gemma4(Scheme):
    # Early files deny it, and the model answers badly without.
    always_wants_bos = True

    def __init__(self, keys: Keys, tokens: Tokens) -> None:
        byte_tokens = [_byte_token(tokens, byte) for byte in range(256)]
        self._bpe = Bpe(
            keys,
            tokens,
            spell=lambda symbol: [byte_tokens[byte] for byte in symbol],
            byte_fallback=True,
        )
        tokenizer = Tokenizer(self._bpe.model)
        tokenizer.normalizer = normalizers.Replace(" ", SPACE)
        # The merges are defined over whole lines. But none crosses a space that no token joins to
        # the character before it, so the words between can be merged apart, and cached.
        joined = _joined_to_space(tokens)
        listed = "".join(rf"\x{{{ord(character):x}}}" for character in joined)
        word = rf"\n+|[^\n](?:[^\n{SPACE}]++|(?<=[{listed}]){SPACE})*+"
        tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(word), "isolated")
        self._pipeline = Pipeline(
            tokenizer, safe_cut=rf"\n(?!\n|\Z)|[^\n {re.escape(joined)}](?= )"
        )

    def encode(self, texts: Sequence[bytes]) -> Iterable[Sequence[int]]:
        return map(self._bpe.resolve, self._pipeline.encode(texts))


def _byte_token(tokens: Tokens, byte: int) -> int:
    name = f"<0x{byte:02X}>"
    if name.encode() not in tokens.ids:
        raise damaged("tokens", f"lacks {name}, so it cannot spell every text")
    return tokens.ids[name.encode()]


def _joined_to_space(tokens: Tokens) -> str:
    """The characters that come before a space in some token. The space itself always counts."""
    texts = b"\0".join(tokens.texts).decode()
    return "".join({SPACE, *re.findall(rf"{SPACE}(?<=([^\0]){SPACE})", texts)})
