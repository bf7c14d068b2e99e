"""A model's vocabulary from its file alone, so that a suite needs no backend to be installed."""

import re
from functools import lru_cache
from pathlib import Path

from .._contracts.backend import Vocabulary
from .._hooks.registry import Plugins
from .._models.files import read_model_file

_UNKNOWN, _CONTROL, _ADDED, _BYTE = 2, 3, 4, 6
_SHOWN = [*range(33, 127), *range(161, 173), *range(174, 256)]
# Byte-level BPE writes every byte as a visible character.
_BYTE_OF = {256 + n: byte for n, byte in enumerate(sorted({*range(256)} - {*_SHOWN}))}


@lru_cache(1)
def read_vocabulary(path: Path) -> Vocabulary:
    """Its `encode` takes the longest piece each time, so its ids are valid but not the usual."""
    keys = {
        key.removeprefix("tokenizer.ggml."): value
        for key, value in read_model_file(path, Plugins()).read_tokenizer().items()
    }
    kinds = list(keys.get("token_type", [1] * len(keys["tokens"])))
    is_byte_level = keys.get("model") == "gpt2"
    pieces = [_piece(*pair, is_byte_level) for pair in zip(keys["tokens"], kinds, strict=True)]
    controls = frozenset(at for at, kind in enumerate(kinds) if kind in (_UNKNOWN, _CONTROL))
    added = frozenset(at for at, kind in enumerate(kinds) if kind == _ADDED)
    ids = {piece: token for token, piece in enumerate(pieces) if piece}
    wholes = sorted(filter(None, (pieces[token] for token in controls | added)), key=len)[::-1]
    whole = re.compile(b"(%s)" % (b"|".join(map(re.escape, wholes)) or b"(?!)"))
    longest = max(map(len, pieces))

    def encode(text: str) -> list[int]:
        tokens = []
        for part in whole.split(text.encode()):
            at = 0
            while at < len(part):
                heads = (part[at:end] for end in range(min(at + longest, len(part)), at, -1))
                piece = next((head for head in heads if head in ids), b"")
                tokens += [ids[piece]] if piece else []
                at += len(piece) or 1
        return tokens

    usual = (1, 2) if keys.get("model") == "llama" else (None, None)
    bos, eos = keys.get("bos_token_id", usual[0]), keys.get("eos_token_id", usual[1])
    return Vocabulary(
        pieces=pieces,
        encode=encode,
        end_tokens=frozenset(end for end in (eos, keys.get("eot_token_id")) if end is not None),
        control_tokens=controls,
        added_tokens=added,
        scores=list(keys.get("scores", ())),
        bos=bos,
        eos=eos,
        wants_bos=keys.get("add_bos_token", keys.get("model") == "llama"),
    )


def _piece(written: bytes | str, kind: int, is_byte_level: bool) -> bytes:
    written = written.encode() if isinstance(written, str) else written
    if kind == _BYTE:
        return bytes([int(written[3:5], 16)])
    if kind in (_UNKNOWN, _CONTROL, _ADDED):
        return written
    if is_byte_level:
        return written.decode(errors="replace").translate(_BYTE_OF).encode("latin-1", "replace")
    return written.replace("▁".encode(), b" ")
