"""A legacy file's tokenizer.

The library's own takes the longest match, which is not what the models were trained on, misses
control tokens, and overruns its buffer on text that is not ASCII.
"""

from functools import lru_cache
from itertools import pairwise

import regex

from booster_core import InvalidRequest, ModelFile, Vocabulary

# Merging takes the square of a word's length, hence the bounds.
_GPT_WORD = (
    r"'(?:[sdmt]|ll|ve|re)| ?\p{L}{1,256}| ?\p{N}{1,256}| ?[^\s\p{L}\p{N}]{1,256}"
    r"|\s{1,256}(?!\S)|\s"
)
_LLAMA_WORD = r" {0,256}[^ ]{1,256}| {1,256}"
_CONTROL = regex.compile(rb"<\|\w+\|>|<fim[-_]\w+>|### End")
_ENDS = (b"<|endoftext|>", b"<|end|>", b"### End")


def read_vocabulary(file: ModelFile) -> Vocabulary:
    keys, is_llama = file.read_tokenizer(), file.architecture == "llama"
    pieces, scores = keys["tokenizer.ggml.tokens"], keys["tokenizer.ggml.scores"]
    if is_llama:
        pieces[:3] = b"<unk>", b"<s>", b"</s>"
    ids = {piece: token for token, piece in enumerate(pieces)}
    # Files hold no merges. Byte-level ids are in the order of theirs, and LLaMA has scores.
    ranks = {piece: -scores[token] if is_llama else token for piece, token in ids.items()}
    control = {0, 1, 2} if is_llama else {ids[p] for p in ids if _CONTROL.fullmatch(p)}
    markers = [regex.escape(pieces[token].decode()) for token in control]
    marker = regex.compile(f"({'|'.join(markers) or '(?!)'})")
    words = regex.compile(_LLAMA_WORD if is_llama else _GPT_WORD)
    by_letter = is_llama or b"\xc3" not in ids  # GPT-NeoX's converter lost the half characters

    @lru_cache(1 << 14)
    def encode_word(word: str) -> list[int]:
        parts = [*map(str.encode, word)] if by_letter else [bytes([b]) for b in word.encode()]
        while pairs := [
            (ranks[a + b], at) for at, (a, b) in enumerate(pairwise(parts)) if a + b in ranks
        ]:
            at = min(pairs)[1]
            parts[at : at + 2] = [parts[at] + parts[at + 1]]
        parts = [
            p for part in parts for p in ([part] if part in ids else (bytes([b]) for b in part))
        ]
        if not all(part in ids for part in parts):
            raise InvalidRequest(f"this file's vocabulary cannot spell {word!r}; leave it out")
        return [ids[part] for part in parts]

    def encode(text: str) -> list[int]:
        tokens = []
        for index, part in enumerate(marker.split(text)):
            if index % 2:
                tokens.append(ids[part.encode()])
            elif part:
                for word in words.findall(" " * is_llama + part):
                    tokens += encode_word(word)
        return tokens

    bos, eos = (1, 2) if is_llama else (ids.get(_ENDS[0]),) * 2
    return Vocabulary(
        pieces=pieces,
        encode=encode,
        end_tokens=frozenset([2] if is_llama else (ids[end] for end in _ENDS if end in ids)),
        control_tokens=frozenset(control),
        scores=scores,
        bos=bos,
        eos=eos,
        wants_bos=is_llama,
    )
