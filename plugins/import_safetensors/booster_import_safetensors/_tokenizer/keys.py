"""Gathers the tokenizer's files into one list of tokens, as long as the embedding table."""

from collections import Counter
from pathlib import Path

from gguf import TokenType

from booster_core import InvalidModel

from .._config import Config
from .._files import read_optional_json
from .._generation import Generation
from .._metadata import Metadata
from .chat_templates import chat_template_metadata
from .settings import Settings, read_added_tokens, read_settings
from .special_ids import special_id_keys
from .tokenizer_json import read_tokenizer_json
from .tokenizer_model import read_tokenizer_model
from .unigram import read_unigram
from .vocabulary import Token, Vocabulary, unsupported
from .wordpiece import read_wordpiece


def tokenizer_metadata(
    folder: Path, config: Config, generation: Generation, sees_images: bool
) -> Metadata:
    settings = read_settings(folder)
    vocabulary = _read_vocabulary(folder, settings)
    _add_tokens(vocabulary, settings, read_added_tokens(folder))
    tokens = _fit(vocabulary, config.vocab_size)
    keys: Metadata = {
        **vocabulary.keys,
        "tokens": [token.text for token in tokens],
        "token_type": [int(token.kind) for token in tokens],
        **special_id_keys(tokens, vocabulary, settings, config, generation),
    }
    if "merges" not in keys:
        keys["scores"] = [token.score for token in tokens]
    metadata = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    return metadata | chat_template_metadata(folder, settings, sees_images)


def bert_tokenizer_metadata(folder: Path, size: int, lowercase: bool) -> Metadata:
    settings = read_settings(folder)
    content = read_optional_json(folder / "tokenizer.json")
    model = content.get("model")
    is_unigram = isinstance(model, dict) and model.get("type") == "Unigram"
    if is_unigram and lowercase:
        raise unsupported("sentence_bert_config.json", "do_lower_case with a Unigram tokenizer")
    vocabulary = (
        read_unigram(content)
        if is_unigram
        else read_wordpiece(folder, content, settings, lowercase)
    )
    _add_tokens(vocabulary, settings, read_added_tokens(folder))
    tokens = _fit(vocabulary, size)
    keys: Metadata = {
        **vocabulary.keys,
        "tokens": [token.text for token in tokens],
        "token_type": [int(token.kind) for token in tokens],
    }
    if is_unigram:
        keys["scores"] = [token.score for token in tokens]
    return {f"tokenizer.ggml.{key}": value for key, value in keys.items()}


def _read_vocabulary(folder: Path, settings: Settings) -> Vocabulary:
    # Where there are both, transformers reads tokenizer.json, and fine-tuners update only that.
    if (folder / "tokenizer.json").exists():
        return read_tokenizer_json(folder / "tokenizer.json")
    if (folder / "tokenizer.model").exists():
        return read_tokenizer_model(folder / "tokenizer.model", settings)
    raise InvalidModel(
        "the model has neither tokenizer.json nor tokenizer.model; "
        "copy one from the model that it was trained from"
    )


def _add_tokens(vocabulary: Vocabulary, settings: Settings, oldest: dict[str, int]) -> None:
    for text, token_id in oldest.items():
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


def _fit(vocabulary: Vocabulary, size: int) -> list[Token]:
    """Pad to `size`. Added tokens past it, like Gemma 3's image token, have no weights."""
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
