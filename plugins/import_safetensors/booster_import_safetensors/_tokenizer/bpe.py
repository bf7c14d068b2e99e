"""Reads a BPE tokenizer from tokenizer.json, either byte-level or in SentencePiece's style."""

from pathlib import Path

from gguf import TokenType
from pydantic import NonNegativeInt

from .._files import Schema, damaged, parse, read_json
from .byte_level import byte_level_keys
from .sentencepiece_bpe import BYTE_TOKENS, PrependScheme, sentencepiece_vocabulary
from .tokenizer_json import FILE_NAME, Step, TokenizerJson, flatten, tokens_by_id
from .vocabulary import SPACE_MARK, Token, Vocabulary, unsupported


class _Model(Schema):
    """The `model` section of a BPE tokenizer."""

    vocab: dict[str, NonNegativeInt]
    merges: list[str] | list[tuple[str, str]]
    unk_token: str | None = None
    byte_fallback: bool = False
    ignore_merges: bool = False
    continuing_subword_prefix: str | None = None
    end_of_word_suffix: str | None = None


class _File(TokenizerJson):
    """The tokenizer.json of a BPE tokenizer."""

    model: _Model
    post_processor: Step | None = None


def read_bpe(path: Path) -> Vocabulary:
    file = _read(path)
    model = file.model
    if model.continuing_subword_prefix or model.end_of_word_suffix:
        raise unsupported(FILE_NAME, "marks for the start or end of a word")
    tokens = tokens_by_id(model.vocab)
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in model.merges]
    if not merges:
        raise damaged(FILE_NAME, "has no merges")
    normalizers, pre_tokenizers = flatten(file.normalizer), flatten(file.pre_tokenizer)

    if any(step.type == "ByteLevel" for step in pre_tokenizers):
        keys = byte_level_keys(normalizers, pre_tokenizers, merges, model.ignore_merges)
        vocabulary = Vocabulary(tokens, keys)
    elif model.byte_fallback:
        _recover_types_and_scores(model, tokens, merges)
        scheme = _prepend_scheme(normalizers + pre_tokenizers, model)
        vocabulary = sentencepiece_vocabulary(FILE_NAME, tokens, scheme, merges)
    else:
        raise unsupported(FILE_NAME, "a BPE that neither works on bytes nor falls back to them")
    normalizes_spaces = any(step.type == "Replace" for step in normalizers)
    for token in file.added_tokens:
        text = token.content
        if normalizes_spaces and token.normalized:
            # The original matches this token after it marks the spaces, and llama.cpp before.
            text = text.replace(SPACE_MARK, " ")
        vocabulary.add(token.id, text, token.special)
    _read_bos(flatten(file.post_processor), vocabulary)
    return vocabulary


def _read(path: Path) -> _File:
    content = read_json(path)
    model = content.get("model")
    if isinstance(model, dict) and model.get("type", "BPE") != "BPE":
        raise unsupported(FILE_NAME, f"a {model['type']} model, not BPE")
    return parse(_File, content, FILE_NAME)


def _recover_types_and_scores(model: _Model, tokens: dict[int, Token], merges: list[str]) -> None:
    """tokenizer.json lacks SentencePiece's types and scores. An earlier merge scores higher."""
    ranks: dict[str, int] = {}
    for rank, merge in enumerate(merges):
        ranks.setdefault(merge.replace(" ", "", 1), rank)
    for token in tokens.values():
        token.score = -float(ranks.get(token.text, len(merges)))
        if token.text in BYTE_TOKENS:
            token.kind = TokenType.BYTE
        elif token.text == model.unk_token:
            token.kind = TokenType.UNKNOWN


def _prepend_scheme(steps: list[Step], model: _Model) -> PrependScheme:
    scheme: PrependScheme = "never"
    marks_spaces = False
    for step in steps:
        on_spaces = step.pattern == {"String": " "}
        if step.type == "Prepend" and step.prepend == SPACE_MARK:
            scheme = "always"
        elif step.type == "Replace" and on_spaces and step.content == SPACE_MARK:
            marks_spaces = True
        elif step.type == "Split" and on_spaces and marks_spaces:
            pass  # Gemma splits at spaces after it has replaced them all
        elif step.type == "Metaspace" and step.replacement == SPACE_MARK:
            if step.split and any(SPACE_MARK in text[1:] for text in model.vocab):
                raise unsupported(FILE_NAME, "a split at every space, and tokens that span spaces")
            marks_spaces = True
            if step.add_prefix_space and step.prepend_scheme != "never":
                scheme = "first" if step.prepend_scheme == "first" else "always"
        else:
            raise unsupported(FILE_NAME, f"an unknown normalizer or pre-tokenizer ({step})")
    if not marks_spaces:
        raise unsupported(FILE_NAME, f"neither bytes nor {SPACE_MARK} for spaces")
    return scheme


def _read_bos(post_processors: list[Step], vocabulary: Vocabulary) -> None:
    for step in post_processors:
        if step.type != "TemplateProcessing":
            continue
        leading: list[int] = []
        for item in step.single:
            if "SpecialToken" not in item:
                break
            special = step.special_tokens.get(item["SpecialToken"].id)
            if special is None:
                raise damaged(FILE_NAME, "starts each text with a token that it does not define")
            leading += special.ids
        if len(leading) > 1:
            raise unsupported(FILE_NAME, "several tokens at the start of each text")
        vocabulary.add_bos = bool(leading)
        vocabulary.bos = leading[0] if leading else None
