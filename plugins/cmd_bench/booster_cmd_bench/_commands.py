"""Declares the commands' flags. Each imports its code only as it runs, so that --help is quick."""

from pathlib import Path
from typing import Any

import click

_POSITIVE = click.IntRange(min=1)


@click.command()
@click.argument("servers", metavar="[NAME=]SERVER...", nargs=-1, required=True)
@click.option(
    "-w",
    "--workload",
    "workloads",
    metavar="NAME[=ROUNDS]",
    multiple=True,
    help="chat, depth, prompt, streams, rewrite, shared, stall, form, restart, busy or embed; may "
    "be repeated.  [default: all but embed]",
)
@click.option("--rounds", type=_POSITIVE, metavar="N", default=5, show_default=True)
@click.option(
    "--output-tokens",
    type=click.IntRange(min=16),
    metavar="N",
    default=128,
    show_default=True,
    help="The length of an answer in chat, depth, streams and busy.",
)
@click.option(
    "--streams",
    type=click.IntRange(2, 256),
    metavar="N",
    default=8,
    show_default=True,
    help="The chats at once in streams.",
)
@click.option("--seed", type=int, metavar="N", help="Repeats a run's texts and order of turns.")
@click.option(
    "--model",
    "models",
    metavar="NAME=MODEL",
    multiple=True,
    help="What to ask that server for.  [default: the first that it lists]",
)
@click.option(
    "--api-key-env",
    "key_variables",
    metavar="NAME=VARIABLE",
    multiple=True,
    help="The environment variable that holds that server's API key.",
)
@click.option("--json", type=Path, metavar="FILE", help="Write every sample there.")
@click.option("--markdown", type=Path, metavar="FILE", help="Write the tables there.")
@click.option("--chart", type=Path, metavar="FILE", help="Write an SVG chart there.")
def bench(**flags: Any) -> None:
    """Compare the speed of OpenAI-compatible servers.

    A SERVER is a URL, or a quoted command with {port} in it, which is started and stopped for
    you. The first is compared with the others. For Booster's gRPC API, give grpc://HOST:PORT, or a
    command with {grpc_port} in it.

    \b
    booster bench 'booster serve -m model.gguf --port {port}' other=http://127.0.0.1:8081
    """
    from ._bench.command import run

    run(**flags)


@click.command()
@click.argument("file", type=Path)
@click.option(
    "-m", "--model", metavar="PATH_OR_NAME", required=True, help="A GGUF file or a stored model."
)
@click.option("--context", metavar="N", default="512", show_default=True, help="Tokens in a chunk.")
@click.option("--chunks", type=_POSITIVE, metavar="N", help="Stop after these.  [default: all]")
@click.option("--backend", metavar="NAME", help="What runs it; see `booster plugins`.")
@click.option("--threads", type=int, metavar="N", help="[default: the cores this process may use]")
@click.option("--gpus", metavar="PERCENTS", help="Share on each GPU: 100, 50,50, or 0 for none.")
@click.option(
    "-o",
    "--option",
    "options",
    metavar="KEY=VALUE",
    multiple=True,
    help="A setting of the backend; may be repeated.",
)
@click.option("--json", "report", type=Path, metavar="FILE", help="Write the result there too.")
def perplexity(**flags: Any) -> None:
    """Measure how well a model predicts a text, as llama.cpp does."""
    from ._perplexity import run

    run(**flags)


@click.command(context_settings={"ignore_unknown_options": True})
@click.option("--prompt", metavar="TEXT", help="What to ask.  [default: a fresh writing task]")
@click.option("--output-tokens", type=_POSITIVE, metavar="N", default=256, show_default=True)
@click.option(
    "--streams", type=click.IntRange(1, 256), metavar="N", default=1, help="Requests at once."
)
@click.option("--flame-graph", type=Path, metavar="FILE", default="profile.svg", show_default=True)
@click.argument("serve_flags", nargs=-1, type=click.UNPROCESSED)
def profile(**flags: Any) -> None:
    """Show where the time of a request goes, with a flame graph.

    Other flags, such as --model, are those of `booster serve`.
    """
    from ._profile.command import run

    run(**flags)
