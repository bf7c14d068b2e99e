"""The tokens with a role: those that start a text, end an answer, pad, or stand for the unknown."""

from gguf import TokenType

from booster_core import InvalidModel

from .._config import Config
from .._generation import Generation
from .._metadata import Metadata
from .settings import Settings
from .vocabulary import Token, Vocabulary

# llama.cpp stops at these by their text, so they need none of its three keys for end tokens.
_KNOWN_ENDS = frozenset(
    {"</s>", "<eos>", "<end_of_turn>", "<|end|>", "<|endoftext|>", "<|im_end|>"}
    | {"<|end_of_text|>", "<|eom_id|>", "<|eot_id|>"}
)


def special_id_keys(
    tokens: list[Token],
    vocabulary: Vocabulary,
    settings: Settings,
    config: Config,
    generation: Generation,
) -> Metadata:
    ids = {token.text: token_id for token_id, token in enumerate(tokens)}

    def named(text: str | None) -> int | None:
        return ids.get(text) if text else None

    # The tokenizer's own comes first, as chat templates know it as `eos_token`.
    stated = _listed(generation.eos_token_id) or _listed(config.eos_token_id)
    ends = list(dict.fromkeys(_listed(named(settings.eos_token)) + stated))
    if not ends:
        raise InvalidModel(
            "no token ends an answer; set eos_token_id in generation_config.json or config.json"
        )
    if outside := [end for end in ends if not 0 <= end < len(tokens)]:
        raise InvalidModel(
            f"eos_token_id {outside[0]} is not among the model's {len(tokens)} tokens; "
            "correct it in generation_config.json or config.json"
        )
    others = sorted(ends[1:], key=lambda end: tokens[end].text in _KNOWN_ENDS)
    if any(tokens[end].text not in _KNOWN_ENDS for end in others[2:]):
        raise InvalidModel(
            f"{len(ends)} tokens end an answer, more than llama.cpp can be told of; "
            "keep three in the eos_token_id of generation_config.json"
        )

    starts = [vocabulary.bos, named(settings.bos_token), config.bos_token_id]
    bos = next((at for at in starts if at is not None and 0 <= at < len(tokens)), None)
    add_bos = settings.add_bos_token if vocabulary.add_bos is None else vocabulary.add_bos
    keys: Metadata = {
        "add_bos_token": bool(add_bos) and bos is not None,
        # A tokenizer saved for training may append one, which would end every prompt.
        "add_eos_token": False,
        # Without a BOS, llama.cpp would pick an ordinary token for the role.
        "bos_token_id": ends[0] if bos is None else bos,
        "eos_token_id": ends[0],
        "eos_token_ids": ends,
        **dict(zip(("eot_token_id", "eom_token_id"), others, strict=False)),
    }
    unknown = next((at for at, token in enumerate(tokens) if token.kind == TokenType.UNKNOWN), None)
    roles = {
        "unknown_token_id": named(settings.unk_token) if unknown is None else unknown,
        "padding_token_id": named(settings.pad_token),
    }
    return keys | {key: value for key, value in roles.items() if value is not None}


def _listed(ids: int | list[int] | None) -> list[int]:
    return [ids] if isinstance(ids, int) else ids or []
