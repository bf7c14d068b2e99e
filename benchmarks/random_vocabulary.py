"""The tokenizer of a random model: another file's, or a made-up byte-level BPE.

A tokenizer is a dictionary from each GGUF key to its value, followed by its types.
"""

import itertools
import re
import string
import sysconfig
from collections import Counter
from pathlib import Path
from typing import Any

import gguf
from gguf import GGUFValueType as Type
from gguf import TokenType
from gguf.vocab import bytes_to_unicode

Tokenizer = dict[str, tuple[Any, ...]]

_LETTERS = bytes_to_unicode()
_SPACE = _LETTERS[ord(" ")]
_CONTROL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
_TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)


def made_up_tokenizer(size: int) -> Tokenizer:
    """A tokenizer of `size` tokens with a ChatML template, in which most English words are one.

    Each token after the bytes is an earlier token and one more letter. Llama 3's pre-tokenizer
    looks a whole word up before it merges, so the order of the merges matters little.
    """
    tokens = dict.fromkeys(_LETTERS.values())
    spellings = (itertools.product(string.ascii_lowercase, repeat=n) for n in itertools.count(1))
    filler = (_SPACE + "".join(letters) for letters in itertools.chain.from_iterable(spellings))
    words = itertools.chain(_english_words(), filler)
    prefixes = (word[:end] for word in words for end in range(2, len(word) + 1))
    normal = size - len(_CONTROL)
    while len(tokens) < normal:
        tokens[next(prefixes)] = None
    merges = [f"{token[:-1]} {token[-1]}" for token in tokens if len(token) > 1]
    types = [TokenType.NORMAL.value] * normal + [TokenType.CONTROL.value] * len(_CONTROL)
    return {
        "tokenizer.ggml.model": ("gpt2", Type.STRING),
        "tokenizer.ggml.pre": ("llama-bpe", Type.STRING),
        "tokenizer.ggml.tokens": ([*tokens, *_CONTROL], Type.ARRAY, Type.STRING),
        "tokenizer.ggml.token_type": (types, Type.ARRAY, Type.INT32),
        "tokenizer.ggml.merges": (merges, Type.ARRAY, Type.STRING),
        "tokenizer.ggml.bos_token_id": (normal, Type.UINT32),
        "tokenizer.ggml.eos_token_id": (size - 1, Type.UINT32),
        "tokenizer.ggml.add_bos_token": (False, Type.BOOL),
        "tokenizer.chat_template": (_TEMPLATE, Type.STRING),
    }


def _english_words() -> list[str]:
    """The words in the source of Python's own library, with the commonest first."""
    counts: Counter[str] = Counter()
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        counts.update(re.findall(r" ?[A-Za-z][a-z]{1,15}", path.read_text("utf-8", "replace")))
    return [word.replace(" ", _SPACE) for word, _ in counts.most_common()]


def read_tokenizer(source: Path, size: int) -> Tokenizer:
    """The tokenizer of a GGUF file, with made-up words added if it has under `size` tokens."""
    fields = gguf.GGUFReader(source).fields
    keys = {
        name: (field.contents(), *field.types)
        for name, field in fields.items()
        if name.startswith("tokenizer.")
    }
    added = range(len(keys["tokenizer.ggml.tokens"][0]), size)
    keys["tokenizer.ggml.tokens"][0].extend(f"w{token}" for token in added)
    for name, value in (("token_type", TokenType.NORMAL.value), ("scores", -1000.0)):
        if key := keys.get(f"tokenizer.ggml.{name}"):
            key[0].extend([value] * len(added))
    return keys


def unsafe_tokens(tokenizer: Tokenizer) -> list[int]:
    """Control tokens, tags and parts of characters, which would end or break an answer."""
    tokens, types, model = (
        tokenizer[f"tokenizer.ggml.{name}"][0] for name in ("tokens", "token_type", "model")
    )
    byte_of = {letter: byte for byte, letter in _LETTERS.items()}

    def is_safe(text: str, kind: int) -> bool:
        if model == "gpt2":
            text = bytes(byte_of.get(letter, 0xFF) for letter in text).decode(errors="replace")
        return kind == TokenType.NORMAL and "<" not in text and "\ufffd" not in text

    return [n for n, token in enumerate(zip(tokens, types, strict=True)) if not is_safe(*token)]
