"""Reads tokenizer.json."""

from pathlib import Path

from gguf import TokenType
from pydantic import Field, NonNegativeInt

from .._files import Document, damaged, parse, read_json
from .byte_level import byte_level_keys
from .metaspace import BYTE_TOKENS, MARK, Prefix, metaspace_vocabulary
from .settings import NumberedToken
from .steps import Step, flatten
from .vocabulary import Token, Vocabulary, unsupported

_NAME = "tokenizer.json"


class _Model(Document):
    vocab: dict[str, NonNegativeInt]
    merges: list[str] | list[tuple[str, str]]
    unk_token: str | None = None
    byte_fallback: bool = False
    ignore_merges: bool = False
    continuing_subword_prefix: str | None = None
    end_of_word_suffix: str | None = None


class _File(Document):
    model: _Model
    added_tokens: list[NumberedToken] = Field(default_factory=list)
    normalizer: Step | None = None
    pre_tokenizer: Step | None = None
    post_processor: Step | None = None


def read_tokenizer_json(path: Path) -> Vocabulary:
    file = _read(path)
    model = file.model
    if model.continuing_subword_prefix or model.end_of_word_suffix:
        raise unsupported(_NAME, "marks for the start or end of a word")
    tokens = {token_id: Token(text) for text, token_id in model.vocab.items()}
    if len(tokens) < len(model.vocab):
        raise damaged(_NAME, "gives two tokens the same id")
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in model.merges]
    if not merges:
        raise damaged(_NAME, "has no merges")
    normalizers, pre_tokenizers = flatten(file.normalizer), flatten(file.pre_tokenizer)

    if any(step.type == "ByteLevel" for step in pre_tokenizers):
        keys = byte_level_keys(normalizers, pre_tokenizers, merges, model.ignore_merges)
        vocabulary = Vocabulary(tokens, keys)
    elif model.byte_fallback:
        _describe_pieces(model, tokens, merges)
        prefix = _prefix(normalizers + pre_tokenizers, model)
        vocabulary = metaspace_vocabulary(_NAME, tokens, prefix, merges)
    else:
        raise unsupported(_NAME, "a BPE that neither works on bytes nor falls back to them")
    marks_early = any(step.type == "Replace" for step in normalizers)
    for token in file.added_tokens:
        # The original looks for such a token after it marks spaces, and llama.cpp before.
        text = (
            token.content.replace(MARK, " ") if marks_early and token.normalized else token.content
        )
        vocabulary.add(token.id, text, token.special)
    _read_bos(flatten(file.post_processor), vocabulary)
    return vocabulary


def _read(path: Path) -> _File:
    content = read_json(path)
    model = content.get("model")
    if isinstance(model, dict) and model.get("type", "BPE") != "BPE":
        raise unsupported(_NAME, f"a {model['type']} model, not BPE")
    return parse(_File, content, _NAME)


def _describe_pieces(model: _Model, tokens: dict[int, Token], merges: list[str]) -> None:
    """Recover the types and scores that SentencePiece had: an earlier merge is a higher score."""
    ranks: dict[str, int] = {}
    for rank, merge in enumerate(merges):
        ranks.setdefault(merge.replace(" ", "", 1), rank)
    for token in tokens.values():
        token.score = -float(ranks.get(token.text, len(merges)))
        if token.text in BYTE_TOKENS:
            token.kind = TokenType.BYTE
        elif token.text == model.unk_token:
            token.kind = TokenType.UNKNOWN


def _prefix(steps: list[Step], model: _Model) -> Prefix:
    prefix: Prefix = "never"
    marked = False
    for step in steps:
        on_spaces = step.pattern == {"String": " "}
        if step.type == "Prepend" and step.prepend == MARK:
            prefix = "always"
        elif step.type == "Replace" and on_spaces and step.content == MARK:
            marked = True
        elif step.type == "Split" and on_spaces and marked:
            pass  # Gemma splits at spaces when none are left
        elif step.type == "Metaspace" and step.replacement == MARK:
            if step.split and any(MARK in text[1:] for text in model.vocab):
                raise unsupported(_NAME, "a split at every space, and tokens that span spaces")
            marked = True
            if step.add_prefix_space and step.prepend_scheme != "never":
                prefix = "first" if step.prepend_scheme == "first" else "always"
        else:
            raise unsupported(_NAME, f"an unknown normalizer or pre-tokenizer ({step})")
    if not marked:
        raise unsupported(_NAME, f"neither bytes nor {MARK} for spaces")
    return prefix


def _read_bos(post_processors: list[Step], vocabulary: Vocabulary) -> None:
    for step in post_processors:
        if step.type != "TemplateProcessing":
            continue
        leading: list[int] = []
        for item in step.single:
            if "SpecialToken" not in item:
                break
            marker = step.special_tokens.get(item["SpecialToken"].id)
            if marker is None:
                raise damaged(_NAME, "starts each text with a token that it does not define")
            leading += marker.ids
        if len(leading) > 1:
            raise unsupported(_NAME, "several tokens at the start of each text")
        vocabulary.add_bos = bool(leading)
        vocabulary.bos = leading[0] if leading else None
