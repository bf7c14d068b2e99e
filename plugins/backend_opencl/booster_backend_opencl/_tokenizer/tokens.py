"""The table of tokens, as the file spells them."""

from dataclasses import dataclass
from math import isnan

from .keys import Keys, damaged, show

# GGUF's token types. One of any other type, such as an unused one, has no text to show.
NORMAL, UNKNOWN, CONTROL, USER_DEFINED, BYTE = 1, 2, 3, 4, 6


@dataclass(frozen=True)
class Tokens:
    texts: list[bytes]
    """Distinct, valid UTF-8, never empty and free of NUL."""
    ids: dict[bytes, int]
    types: list[int]
    scores: list[float]


def read_tokens(keys: Keys) -> Tokens:
    texts = keys.array("tokens", bytes)
    if not (count := len(texts)):
        raise damaged("tokens", "is empty")
    if not all(texts) or b"\0" in b"".join(texts):
        # llama.cpp ends a token at its first NUL, and makes up a name for an empty one.
        texts = [text.partition(b"\0")[0] or b"[EMPTY_%d]" % at for at, text in enumerate(texts)]
    try:
        b"\0".join(texts).decode()
    except UnicodeDecodeError as error:
        token = error.object.count(b"\0", 0, error.start)
        raise damaged("tokens", f"is not UTF-8 at token {token}") from None
    ids = dict(zip(texts, range(count), strict=True))
    if len(ids) < count:
        repeated = next(text for token, text in enumerate(texts) if ids[text] != token)
        raise damaged("tokens", f"holds {show(repeated)} twice")
    scores = list(map(float, keys.per_token("scores", count, 0.0, float, int)))
    if any(map(isnan, scores)):
        raise damaged("scores", "holds a NaN")
    return Tokens(texts, ids, keys.per_token("token_type", count, NORMAL, int), scores)
