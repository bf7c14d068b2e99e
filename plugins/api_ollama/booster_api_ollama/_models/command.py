"""This module declares `booster create`. Its imports are deferred, to keep `--help` quick."""

from pathlib import Path

import click


@click.command()
@click.argument("name")
@click.option(
    "-f",
    "--file",
    type=click.Path(path_type=Path),
    default="Modelfile",
    show_default=True,
    help="The Modelfile, or its folder.",
)
@click.option("-q", "--quantize", metavar="TYPE", help="Convert the weights, as to Q4_K_M.")
def create(name: str, file: Path, quantize: str | None) -> None:
    """Make a model from an Ollama Modelfile."""
    import asyncio

    from .creating import create_model
    from .names import canonical_name

    name = canonical_name(name)
    path = file / "Modelfile" if file.is_dir() else file
    quant = quantize.upper() if quantize else None
    asyncio.run(create_model(name, path, quant))
    click.echo(f"Created {name}")
