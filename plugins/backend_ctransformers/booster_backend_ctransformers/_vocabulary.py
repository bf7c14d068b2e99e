"""Rebuilds a legacy file's BPE tokenizer from its tokens, since the file holds no merges.

The library's own tokenizer takes the longest match, which is not what the models were trained on.
It also misses control tokens, and overruns its buffer on text that is not ASCII.
"""

from functools import lru_cache
from itertools import pairwise

import regex

from booster_core import InvalidRequest, ModelFile, Vocabulary

# The time to merge a word grows with the square of its length, hence the bounds.
_GPT_WORD = (
    r"'(?:[sdmt]|ll|ve|re)| ?\p{L}{1,256}| ?\p{N}{1,256}| ?[^\s\p{L}\p{N}]{1,256}"
    r"|\s{1,256}(?!\S)|\s"
)
_LLAMA_WORD = r" {0,256}[^ ]{1,256}| {1,256}"
_GPT_CONTROL = regex.compile(rb"<\|\w+\|>|<fim[-_]\w+>|### End")
_GPT_ENDS = (b"<|endoftext|>", b"<|end|>", b"### End")


def read_vocabulary(file: ModelFile) -> Vocabulary:
    keys = file.read_tokenizer()
    pieces, scores = keys["tokenizer.ggml.tokens"], keys["tokenizer.ggml.scores"]
    is_llama = file.architecture == "llama"
    if is_llama:
        pieces[:3] = b"<unk>", b"<s>", b"</s>"
    ids = {piece: token for token, piece in enumerate(pieces)}
    # The pair with the lowest rank merges first. GPT's ids are in the order of its merges.
    ranks = {piece: -scores[token] for piece, token in ids.items()} if is_llama else ids
    if is_llama:
        control, ends = {0, 1, 2}, {2}
    else:
        control = {token for piece, token in ids.items() if _GPT_CONTROL.fullmatch(piece)}
        ends = {ids[piece] for piece in _GPT_ENDS if piece in ids}
    markers = "|".join(regex.escape(pieces[token].decode()) for token in control)
    marker = regex.compile(f"({markers or '(?!)'})")
    words = regex.compile(_LLAMA_WORD if is_llama else _GPT_WORD)
    prefix = " " if is_llama else ""
    # GPT-NeoX's converter lost the tokens that are only part of a UTF-8 character.
    starts_from_characters = is_llama or b"\xc3" not in ids

    @lru_cache(1 << 14)
    def encode_word(word: str) -> list[int]:
        parts = [*map(str.encode, word)] if starts_from_characters else _each_byte(word.encode())
        while True:
            pairs = enumerate(pairwise(parts))
            merges = [(ranks[a + b], at) for at, (a, b) in pairs if a + b in ranks]
            if not merges:
                break
            _, at = min(merges)
            parts[at : at + 2] = [parts[at] + parts[at + 1]]
        spelled = []
        for part in parts:
            spelled += [part] if part in ids else _each_byte(part)
        if not all(part in ids for part in spelled):
            raise InvalidRequest(f"this file's vocabulary cannot spell {word!r}; leave it out")
        return [ids[part] for part in spelled]

    def encode(text: str) -> list[int]:
        tokens = []
        for index, part in enumerate(marker.split(text)):
            if index % 2:  # `split` puts the control tokens between the texts
                tokens.append(ids[part.encode()])
            elif part:
                for word in words.findall(prefix + part):
                    tokens += encode_word(word)
        return tokens

    return Vocabulary(
        pieces=pieces,
        encode=encode,
        end_tokens=frozenset(ends),
        control_tokens=frozenset(control),
        scores=scores,
        bos=1 if is_llama else ids.get(b"<|endoftext|>"),
        eos=2 if is_llama else ids.get(b"<|endoftext|>"),
        wants_bos=is_llama,
    )


def _each_byte(text: bytes) -> list[bytes]:
    return [bytes([byte]) for byte in text]
