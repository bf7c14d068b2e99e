"""Builds the `tokenizer.*` metadata: one token for each embedding row, and the special ids.

The other modules here read each kind of tokenizer into a `Vocabulary`.
"""

from collections import Counter
from pathlib import Path

from gguf import TokenType
from pydantic import NonNegativeInt

from booster_core import InvalidModel

from .._config import Config, Generation
from .._files import parse_optional
from .._writer import Metadata
from .bpe import read_bpe
from .encoders import read_bert_vocabulary
from .sentencepiece_bpe import read_tokenizer_model
from .tokenizer_config import TokenizerConfig, chat_template_metadata, read_tokenizer_config
from .vocabulary import Token, Vocabulary

# llama.cpp knows these end tokens by their text. Any other needs one of its three keys for an id.
_KNOWN_EOS_TEXTS = frozenset(
    {"</s>", "<eos>", "<end_of_turn>", "<|end|>", "<|endoftext|>", "<|im_end|>"}
    | {"<|end_of_text|>", "<|eom_id|>", "<|eot_id|>"}
)


def tokenizer_metadata(
    folder: Path, config: Config, generation: Generation, has_vision: bool
) -> Metadata:
    settings = read_tokenizer_config(folder)
    vocabulary = _read_vocabulary(folder, settings)
    _add_tokens(vocabulary, settings, folder)
    tokens = _pad_tokens(vocabulary, config.vocab_size)
    special_ids = _special_id_keys(tokens, vocabulary, settings, config, generation)
    metadata = _token_metadata(vocabulary.keys, tokens, special_ids)
    return metadata | chat_template_metadata(folder, settings, has_vision)


def bert_tokenizer_metadata(folder: Path, size: int, lowercase: bool) -> Metadata:
    settings = read_tokenizer_config(folder)
    vocabulary = read_bert_vocabulary(folder, settings, lowercase)
    _add_tokens(vocabulary, settings, folder)
    return _token_metadata(vocabulary.keys, _pad_tokens(vocabulary, size), {})


def _token_metadata(model_keys: Metadata, tokens: list[Token], special_ids: Metadata) -> Metadata:
    keys: Metadata = {
        **model_keys,
        "tokens": [token.text for token in tokens],
        "token_type": [int(token.kind) for token in tokens],
        **special_ids,
    }
    if keys["model"] in ("llama", "t5"):  # llama.cpp's names for SentencePiece's BPE and Unigram
        keys["scores"] = [token.score for token in tokens]
    return {f"tokenizer.ggml.{key}": value for key, value in keys.items()}


def _read_vocabulary(folder: Path, settings: TokenizerConfig) -> Vocabulary:
    # Where there are both, transformers reads tokenizer.json, and fine-tuners update only that.
    if (folder / "tokenizer.json").exists():
        return read_bpe(folder / "tokenizer.json")
    if (folder / "tokenizer.model").exists():
        return read_tokenizer_model(folder / "tokenizer.model", settings)
    raise InvalidModel(
        "the model has neither tokenizer.json nor tokenizer.model; "
        "copy one from the model that it was trained from"
    )


def _add_tokens(vocabulary: Vocabulary, settings: TokenizerConfig, folder: Path) -> None:
    """Add the tokens that added_tokens.json and tokenizer_config.json list."""
    added_ids = parse_optional(dict[str, NonNegativeInt], folder / "added_tokens.json")
    for text, token_id in added_ids.items():
        if token_id not in vocabulary.tokens:
            vocabulary.add(token_id, text, special=False)
    for token_id, added in settings.added_tokens_decoder.items():
        known = vocabulary.tokens.get(token_id)
        # An entry that contradicts the vocabulary is left over from before a token was renamed.
        if known is None or known.text == added.content:
            special = added.special or (known is not None and known.kind == TokenType.CONTROL)
            vocabulary.add(token_id, added.content, special)
    named = set(settings.special_tokens)
    for token_id, token in list(vocabulary.tokens.items()):
        if token.text in named:
            vocabulary.add(token_id, token.text, special=True)


def _pad_tokens(vocabulary: Vocabulary, size: int) -> list[Token]:
    """List exactly `size` tokens. Added ones past it, like Gemma 3's image token, are dropped."""
    needed = max(vocabulary.tokens.keys() - vocabulary.added, default=0) + 1
    if needed > size:
        raise InvalidModel(
            f"the tokenizer has {needed} tokens, but the model has weights for {size}; "
            "use the tokenizer that the model was trained with"
        )
    tokens = [
        vocabulary.tokens.get(token_id) or Token(f"[PAD{token_id}]", TokenType.UNUSED, -1e9)
        for token_id in range(size)
    ]
    [(text, count)] = Counter(token.text for token in tokens).most_common(1)
    if count > 1:  # llama.cpp aborts on this
        raise InvalidModel(
            f"the tokenizer gives {text!r} {count} different ids; remove the added copy"
        )
    return tokens


def _special_id_keys(
    tokens: list[Token],
    vocabulary: Vocabulary,
    settings: TokenizerConfig,
    config: Config,
    generation: Generation,
) -> Metadata:
    """Find the tokens that start a text, end an answer, pad, and stand for unknown text."""
    ids = {token.text: token_id for token_id, token in enumerate(tokens)}

    def id_of(text: str | None) -> int | None:
        return ids.get(text) if text else None

    # The tokenizer's own end token comes first, as chat templates know it as `eos_token`.
    stated = _as_list(generation.eos_token_id) or _as_list(config.eos_token_id)
    ends = list(dict.fromkeys(_as_list(id_of(settings.eos_token)) + stated))
    if not ends:
        raise InvalidModel(
            "no token ends an answer; set eos_token_id in generation_config.json or config.json"
        )
    if outside := [end for end in ends if not 0 <= end < len(tokens)]:
        raise InvalidModel(
            f"eos_token_id {outside[0]} is not among the model's {len(tokens)} tokens; "
            "correct it in generation_config.json or config.json"
        )
    # The other two keys go first to the end tokens that llama.cpp does not know by their text.
    other_ends = sorted(ends[1:], key=lambda end: tokens[end].text in _KNOWN_EOS_TEXTS)
    if any(tokens[end].text not in _KNOWN_EOS_TEXTS for end in other_ends[2:]):
        raise InvalidModel(
            f"{len(ends)} tokens end an answer, more than llama.cpp can be told of; "
            "keep three in the eos_token_id of generation_config.json"
        )

    starts = [vocabulary.bos, id_of(settings.bos_token), config.bos_token_id]
    bos = next((at for at in starts if at is not None and 0 <= at < len(tokens)), None)
    add_bos = settings.add_bos_token if vocabulary.add_bos is None else vocabulary.add_bos
    keys: Metadata = {
        "add_bos_token": bool(add_bos) and bos is not None,
        # A tokenizer saved for training may append an EOS, which would end every prompt.
        "add_eos_token": False,
        # Without a BOS, llama.cpp would pick an ordinary token for the role.
        "bos_token_id": ends[0] if bos is None else bos,
        "eos_token_id": ends[0],
        "eos_token_ids": ends,
        **dict(zip(("eot_token_id", "eom_token_id"), other_ends, strict=False)),
    }
    unknown = next((at for at, token in enumerate(tokens) if token.kind == TokenType.UNKNOWN), None)
    roles = {
        "unknown_token_id": id_of(settings.unk_token) if unknown is None else unknown,
        "padding_token_id": id_of(settings.pad_token),
    }
    return keys | {key: value for key, value in roles.items() if value is not None}


def _as_list(ids: int | list[int] | None) -> list[int]:
    return [ids] if isinstance(ids, int) else ids or []
