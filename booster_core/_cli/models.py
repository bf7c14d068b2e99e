"""`booster pull`, `list`, `show` and `rm`. Imports wait inside them, to keep --help quick."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@contextmanager
def _printable_errors() -> Iterator[None]:
    """Errors quote files and servers, whose text must not reach the terminal as commands."""
    from .._errors import BoosterError
    from .._models.display import printable

    try:
        yield
    except BoosterError as error:
        raise click.ClickException(printable(error)) from None


@click.command()
@click.argument("reference")
@click.option("--name", metavar="NAME", help="Store it under this name.")
@click.pass_context
@_printable_errors()
def pull(ctx: click.Context, reference: str, name: str | None) -> None:
    """Download or import a model.

    \b
    REFERENCE is one of:
      OWNER/REPO[:QUANT]  a Hugging Face repository of GGUF or safetensors files
      URL                 its page, or the page or link of one of its files
      PATH[:QUANT]        a local folder, or a GGUF file to copy
    """
    from .._models import pull as pulling
    from .._models.display import amount, progress_display
    from .._models.store import Store
    from .._plugins.registry import Plugins

    try:
        with progress_display() as progress:
            result = pulling.pull(
                reference, ctx.ensure_object(Plugins), Store(), progress, name=name
            )
    except KeyboardInterrupt:
        click.echo("\nInterrupted. Run the same command to resume the pull.", err=True)
        ctx.exit(130)
    if result.changed:
        click.echo(f"Stored {result.model.name} ({amount(result.model.size_bytes)})")
    else:
        click.echo(f"{result.model.name} is already up to date")


@click.command("list")
@_json_option
@_printable_errors()
def list_models(as_json: bool) -> None:
    """List the stored models."""
    import json
    import time

    from .._models.display import amount, printable, table
    from .._models.store import Store

    store = Store()
    models = store.list()
    if as_json:
        keys = ("name", "quant", "size_bytes", "created", "digest", "source", "path")
        records = [{key: getattr(model, key) for key in keys} for model in models]
        click.echo(json.dumps(records, indent=2, default=str))
    elif models:
        rows = [("NAME", "TYPE", "SIZE", "PULLED")]
        for model in models:
            pulled = time.strftime("%Y-%m-%d %H:%M", time.localtime(model.created))
            rows.append((model.name, model.quant, amount(model.size_bytes), pulled))
        click.echo(table(rows))
    else:
        click.echo("No models yet. Try: booster pull HuggingFaceTB/SmolLM2-360M-Instruct", err=True)
    for name, size in store.unfinished().items():
        advice = "pull it again to resume, or `booster rm` it"
        click.echo(printable(f"Unfinished pull: {name} ({amount(size)}); {advice}"), err=True)
    for problem in store.problems():
        click.echo(printable(f"Warning: {problem}"), err=True)


@click.command()
@click.argument("model")
@click.option("--template", is_flag=True, help="Print only its chat template.")
@_json_option
@_printable_errors()
def show(model: str, template: bool, as_json: bool) -> None:
    """Describe a stored model or a GGUF file."""
    import json
    import sys

    from .._errors import InvalidModel
    from .._models.display import amount, printable, table
    from .._models.locate import locate
    from .._models.store import Store

    store = Store()
    name, file = locate(model, store)
    text = file.metadata.get("tokenizer.chat_template")
    has_template = isinstance(text, str) and bool(text)
    if template:
        if not has_template:
            raise InvalidModel(f"{name} has no chat template")
        if as_json:
            click.echo(json.dumps(text))
        elif sys.stdout.isatty():
            click.echo(printable(text, keep="\n\t"))
        else:  # exact bytes, to edit and use again
            click.echo(str(text).encode(), nl=False)
        return
    context = file.metadata.get(f"{file.architecture}.context_length")
    facts = {
        "name": name,
        "architecture": file.architecture,
        "parameters": file.parameters,
        "quant": file.quant,
        "trained_context": context if isinstance(context, int) else None,
        "size_bytes": file.size_bytes,
        "parts": len(file.parts),
        "chat_template": has_template,
        "path": str(file.path),
        "source": next(
            (m.source for m in store.list() if (m.name, m.path) == (name, file.path)), None
        ),
    }
    rows = [
        ("name", name),
        ("architecture", file.architecture),
        ("parameters", amount(file.parameters, ("", "K", "M", "B", "T"))),
        ("type", file.quant),
        ("trained context", facts["trained_context"] or "unknown"),
        (
            "size",
            amount(file.size_bytes) + (f" in {len(file.parts)} parts" * (len(file.parts) > 1)),
        ),
        ("chat template", "yes" if has_template else "no"),
        ("path", file.path),
        ("source", facts["source"] or "used in place"),
    ]
    click.echo(json.dumps(facts, indent=2) if as_json else table(rows))


@click.command("rm")
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@_printable_errors()
def remove(names: tuple[str, ...]) -> None:
    """Remove stored models, or unfinished pulls."""
    from .._models.display import printable
    from .._models.store import Store

    for name in names:
        click.echo(f"Removed {printable(Store().remove(name))}")
