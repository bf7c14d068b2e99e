"""Runs `booster profile`: records one batch of requests, and writes a summary and flame graph."""

import secrets
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click

from booster_core import BoosterError, InvalidSettings, with_piped_text

from .._client import Request, wall_s
from .._corpus import Corpus
from .._files import check_writable, write
from .._process import signals_as_interrupts
from .flame_graph import as_svg
from .recording import record
from .stacks import activity, parse_stacks

_ENOUGH_SAMPLES = 200


def run(
    *,
    prompt: str | None,
    output_tokens: int,
    streams: int,
    flame_graph: Path,
    serve_flags: Sequence[str],
) -> None:
    check_writable("--flame-graph", flame_graph)
    if prompt is not None:
        if not prompt.strip():
            raise InvalidSettings("--prompt is empty; give a text, or leave the flag out")
        prompt = with_piped_text(prompt)
    corpus = Corpus(secrets.randbits(32))
    # The nonce keeps a prompt that was profiled before from being found in the cache.
    texts = [f"{corpus.nonce()} {prompt or corpus.task()}" for _ in range(streams)]
    with signals_as_interrupts():
        raw, replies = record(serve_flags, [Request(text, output_tokens) for text in texts])
    stacks = parse_stacks(raw)
    if not stacks:
        raise BoosterError("the request ended before any sample was taken; raise --output-tokens")
    headline = (
        f"{sum(reply.prompt_tokens for reply in replies)} prompt tokens and "
        f"{sum(reply.output_tokens for reply in replies)} output tokens "
        f"in {wall_s(replies):.2f} s, {stacks.total()} samples"
    )
    counts: Counter[str] = Counter()
    for stack, count in stacks.items():
        counts[activity(stack)] += count
    click.echo(headline)
    for name, count in counts.most_common():
        click.echo(f"{count / stacks.total():7.1%}  {name}")
    if counts["waiting at barriers"] > stacks.total() / 10:
        click.echo("Without a core to spare, py-spy itself causes much of the wait at barriers.")
    if stacks.total() < _ENOUGH_SAMPLES:
        click.echo("That is few samples. For firmer shares, raise --output-tokens or --streams.")
    write(flame_graph, as_svg(stacks, headline))
    click.echo(f"The flame graph is in {flame_graph}")
