"""`booster create`. Imports wait inside it, to keep --help quick."""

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
    from .names import check_name

    name = check_name(name)
    path = file / "Modelfile" if file.is_dir() else file
    preset = asyncio.run(create_model(name, path, quantize.upper() if quantize else None, _tell))
    for warning in preset.warnings:
        _tell(f"Warning: {warning}")
    click.echo(f"Created {name}")


def _tell(line: str) -> None:
    """Lines quote files and servers, whose text must not reach the terminal as commands."""
    click.echo("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line), err=True)
