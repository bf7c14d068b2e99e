"""Computes perplexity over the same windows as llama.cpp's `llama-perplexity`, for comparison."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from booster_core import (
    Backend,
    InvalidModel,
    InvalidRequest,
    InvalidSettings,
    ModelSettings,
    Span,
    Vocabulary,
    load_backend,
    parse_request,
    read_text,
)

from ._files import check_writable, write

FORMAT = 1

_MAX_FILE_BYTES = 256 * 1024 * 1024
_MAX_LOGITS_BYTES = 64 * 1024 * 1024
_MIN_CONTEXT = 8
_DUMMY_PREFIX = "\ufdd0"  # a noncharacter, which merges with nothing


def run(*, file: Path, chunks: int | None, report: Path | None, **flags: Any) -> None:
    settings = _settings(**flags)
    context = settings.context or 0
    if context < _MIN_CONTEXT:
        raise InvalidSettings(f"--context: {context} is too small; use {_MIN_CONTEXT} or more")
    if report:
        check_writable("--json", report)
    text = read_text(file, _MAX_FILE_BYTES).removesuffix("\n")
    if "\0" in text:
        raise InvalidSettings(f"{file} is binary; give a plain text file")
    backend = load_backend(settings)
    tokens = tokenize(backend.vocabulary, text)
    if len(tokens) < 2 * context:
        smaller = f", or --context {len(tokens) // 2}" if len(tokens) >= 2 * _MIN_CONTEXT else ""
        raise InvalidSettings(
            f"{file} has {len(tokens)} tokens, and a context of {context} needs {2 * context}; "
            f"use a longer text{smaller}"
        )
    chunks = min(len(tokens) // context, chunks or len(tokens))
    count = 0
    total = squares = 0.0  # the sums of the tokens' losses, and of their squares
    running = []
    for index in range(chunks):
        for losses in score(backend, tokens[index * context : (index + 1) * context]):
            count += len(losses)
            total += float(losses.sum())
            squares += float(losses @ losses)
        if not total / count < 700:  # true of NaN too; past this, exp overflows
            raise InvalidModel(f"{settings.model} gave logits that are not finite; is it damaged?")
        running.append(math.exp(total / count))
        click.echo(f"[{index + 1}/{chunks}] {running[-1]:.4f}", err=True)
    variance = max(squares / count - (total / count) ** 2, 0)
    error = running[-1] * math.sqrt(variance / (count - 1))
    click.echo(f"PPL = {running[-1]:.4f} +/- {error:.5f} ({count} tokens scored)")
    if report:
        document = {
            "format": FORMAT,
            "model": settings.model,
            "file": str(file),
            "context": context,
            "scored_tokens": count,
            "perplexity": running[-1],
            "standard_error": error,
            "after_each_chunk": running,
        }
        write(report, json.dumps(document, indent=1) + "\n")


def _settings(options: Sequence[str], gpus: str | None, **flags: Any) -> ModelSettings:
    for option in options:
        if "=" not in option:
            raise InvalidSettings(f"--option takes KEY=VALUE, not {option!r}")
    pairs = (option.split("=", 1) for option in options)
    values = {
        **flags,
        "backend_options": {key.strip(): value.strip() for key, value in pairs},
        "cache_tokens": flags["context"],
        "sequences": 1,
        "drafters": {},  # a backend may set memory aside for drafts
    }
    try:
        values["gpus"] = None if gpus is None else [float(part) for part in gpus.split(",")]
    except ValueError:
        raise InvalidSettings(f"--gpus takes percents such as 50,50, not {gpus!r}") from None
    try:
        return parse_request(ModelSettings, values)
    except InvalidRequest as error:
        flag = f"--{error.field.partition('.')[0]}: " if error.field else ""
        raise InvalidSettings(flag + error.problem) from None


def tokenize(vocabulary: Vocabulary, text: str) -> list[int]:
    """Tokenize as llama.cpp does: add BOS if the model wants it, and match no control tokens.

    `encode` always matches control tokens, so the text is cut inside each one's spelling, and the
    parts are encoded separately.
    """
    tokens = vocabulary.encode(text)
    matched = vocabulary.control_tokens.intersection(tokens)
    cuts: set[int] = set()
    for marker in {vocabulary.pieces[token].decode(errors="ignore") for token in matched} - {""}:
        # Tokenizers end a token where a word ends, so a cut there changes nothing else.
        word = re.search(r"[^\W\d_](?=[\W\d_])", marker)
        offset = word.end() if word else 1
        cuts.update(found.start() + offset for found in re.finditer(re.escape(marker), text))
    if cuts:
        first, *rest = (text[start:end] for start, end in pairwise([0, *sorted(cuts), len(text)]))
        # SentencePiece adds a space before each text. A dummy prefix takes it, and is then dropped.
        adds_space = b"".join(vocabulary.pieces[token] for token in vocabulary.encode("a")) == b" a"
        prefix = _DUMMY_PREFIX if adds_space else ""
        skip = len(vocabulary.encode(prefix))
        tokens = vocabulary.encode(first)
        for part in rest:
            tokens += vocabulary.encode(prefix + part)[skip:]
    return _bos(vocabulary) + tokens


def score(backend: Backend, chunk: Sequence[int]) -> Iterator[NDArray[np.float64]]:
    """Yield the negative log-probabilities of the tokens after a chunk's middle one."""
    bos = _bos(backend.vocabulary)
    chunk = [*bos, *chunk[len(bos) :]]
    middle = len(chunk) // 2
    batch = backend.limits.batch_tokens
    # The first half needs no logits. The second goes in steps whose logits fit in memory.
    rows = min(max(_MAX_LOGITS_BYTES // (4 * len(backend.vocabulary.pieces)), 1), batch)
    edges = [*range(0, middle, batch), *range(middle, len(chunk) - 1, rows), len(chunk) - 1]
    long_rope = 0 < backend.limits.short_rope_tokens < len(chunk)
    backend.truncate(0, 0)
    for start, end in pairwise(edges):
        wanted = end - start if start >= middle else 0
        span = Span(seq=0, start=start, tokens=chunk[start:end], logits=wanted, long_rope=long_rope)
        logits = backend.forward([span])
        if wanted:
            with np.errstate(invalid="ignore"):
                logits -= logits.max(axis=1, keepdims=True)
            chosen = logits[np.arange(wanted), chunk[start + 1 : end + 1]]
            yield np.log(np.exp(logits, out=logits).sum(axis=1, dtype=np.float64)) - chosen


def _bos(vocabulary: Vocabulary) -> list[int]:
    return [vocabulary.bos] if vocabulary.wants_bos and vocabulary.bos is not None else []
