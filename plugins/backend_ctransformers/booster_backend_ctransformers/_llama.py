"""Refuses the LLaMA files that the library would load and then compute wrongly.

A legacy file records neither its RoPE settings nor its number of KV heads. The library always uses
the base 10,000 with no scaling, and guesses at grouped-query attention (GQA) from the file's path.
"""

import re
from collections.abc import Sequence

from booster_core import InvalidModel, ModelFile

_CODE_LLAMA_TOKENS = 32_016
_CODE_LLAMA_34B_LAYERS = 48
_GQA_GROUP_HEADS = 8
# These models have the header of a plain LLaMA, so only their names tell them apart.
_OTHER_ROPE = re.compile(
    r"code[ _-]?llama|wizardcoder|superhot|llongma|(?<![a-z0-9.])(?:8|16|32|64|128)k(?![a-z0-9])",
    re.IGNORECASE,
)
_ADVICE = "ctransformers cannot set its RoPE base or scale, so get the model as GGUF"


def check_llama(file: ModelFile, names: Sequence[str]) -> None:
    """`names` are the file's and the model's, since the store names a file by its hash."""
    heads = file.metadata["llama.attention.head_count"]
    kv_heads = file.metadata["llama.attention.head_count_kv"]
    tokens = file.metadata["llama.vocab_size"]
    layers = file.metadata["llama.block_count"]
    has_gqa = heads == kv_heads * _GQA_GROUP_HEADS
    if tokens == _CODE_LLAMA_TOKENS or (has_gqa and layers == _CODE_LLAMA_34B_LAYERS):
        raise InvalidModel(f"this is a Code Llama; {_ADVICE}")
    if found := _OTHER_ROPE.search(" ".join(names)):
        raise InvalidModel(
            f"by the {found[0]!r} in its name, this is a Code Llama or has a stretched context; "
            f"{_ADVICE}, or rename it if it is neither"
        )
    if heads != kv_heads and not has_gqa:
        raise InvalidModel(
            f"ctransformers cannot share {kv_heads} keys among {heads} heads; get the model as GGUF"
        )
    library_assumes_gqa = bool(re.search(r"(?ai)(\b|_)70b(\b|_)", str(file.path)))
    if has_gqa != library_assumes_gqa:
        raise InvalidModel(
            "ctransformers shares a key among 8 heads if the path has the word 70b, and else "
            f"not at all, but this model has {heads} heads and {kv_heads} keys; rename the file"
        )
