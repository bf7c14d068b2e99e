"""`booster pull`, `list`, `show` and `rm`. Imports wait inside them, to keep --help quick."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from booster_core._contracts.model_file import ModelFile
    from booster_core._hooks.registry import Plugins

_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@contextmanager
def _printable_errors() -> Iterator[None]:
    """Errors quote files and servers, whose text must not reach the terminal as commands."""
    from booster_core._contracts.errors import BoosterError
    from booster_core._system.terminal import printable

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
      NAME[:TAG]          a model of a plugin's catalog, such as Ollama's library
    """
    from booster_core._hooks.registry import Plugins
    from booster_core._models.store import Store
    from booster_core._system.terminal import amount, printable

    from . import pull as pulling
    from .display import progress_display, total_bytes

    plugins = ctx.ensure_object(Plugins)
    try:
        with progress_display() as progress:
            result = pulling.pull(reference, plugins, Store(plugins=plugins), progress, name=name)
    except KeyboardInterrupt:
        click.echo("\nInterrupted. Run the same command to resume the pull.", err=True)
        ctx.exit(130)
    if result.changed:
        click.echo(f"Stored {result.model.name} ({amount(total_bytes(result.model))})")
    else:
        click.echo(f"{result.model.name} is already up to date")
    for warning in result.model.preset.warnings:
        click.echo(printable(f"Warning: {warning}"), err=True)


@click.command("list")
@_json_option
@click.pass_context
@_printable_errors()
def list_models(ctx: click.Context, as_json: bool) -> None:
    """List the stored models, and those of other programs that run in place."""
    import json
    import time

    from booster_core._contracts.errors import BoosterError
    from booster_core._contracts.model_file import ModelFile
    from booster_core._hooks.registry import Plugins
    from booster_core._models.files import read_model_file
    from booster_core._models.store import Store
    from booster_core._system.terminal import amount, printable, table

    from .display import total_bytes, uses

    store = Store(plugins=ctx.ensure_object(Plugins))
    models, problems = store.list(), [*store.problems()]
    files: dict[str, ModelFile] = {}
    for model in models:
        try:
            files[model.name] = read_model_file(model.path, store.plugins)
        except BoosterError as error:
            problems.append(f"{model.name} cannot be read, so pull it again: {error}")
    if as_json:
        keys = ("name", "quant", "size_bytes", "created", "digest", "source", "path", "read_only")
        records = [
            {key: getattr(model, key) for key in keys}
            | {"task": files[model.name].task if model.name in files else None}
            | {"projector": model.projector_path}
            for model in models
        ]
        click.echo(json.dumps(records, indent=2, default=str))
    elif models:
        rows = [("NAME", "TYPE", "SIZE", "FOR", "PULLED", "")]
        for model in models:
            pulled = time.strftime("%Y-%m-%d %H:%M", time.localtime(model.created))
            mark = "in place" if model.read_only else ""
            use = uses(files[model.name], model.projector_path) if model.name in files else "?"
            rows.append((model.name, model.quant, amount(total_bytes(model)), use, pulled, mark))
        click.echo(table(rows))
    else:
        click.echo("No models yet. Try: booster pull HuggingFaceTB/SmolLM2-360M-Instruct", err=True)
    for name, size in store.unfinished().items():
        advice = "pull it again to resume, or `booster rm` it"
        click.echo(printable(f"Unfinished pull: {name} ({amount(size)}); {advice}"), err=True)
    for problem in problems:
        click.echo(printable(f"Warning: {problem}"), err=True)


@click.command()
@click.argument("model")
@click.option("--template", is_flag=True, help="Print only its chat template.")
@_json_option
@click.pass_context
@_printable_errors()
def show(ctx: click.Context, model: str, template: bool, as_json: bool) -> None:
    """Describe a stored model or a GGUF file."""
    import json
    import sys

    from booster_core._contracts.errors import InvalidModel
    from booster_core._contracts.request import Preset
    from booster_core._hooks.registry import Plugins
    from booster_core._models.locate import locate
    from booster_core._models.manifest import preset_record
    from booster_core._models.store import Store
    from booster_core._system.terminal import amount, printable, table

    from .display import preset_rows, uses

    store = Store(plugins=ctx.ensure_object(Plugins))
    name, file = locate(model, store)
    stored = store.listed(name, file.path)
    preset, adapters = (stored.preset, stored.adapter_paths) if stored else (Preset(), ())
    projector = stored.projector_path if stored else None
    text = preset.template or file.metadata.get("tokenizer.chat_template")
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
    tool_format, tags = (
        _output_format(file, preset.template, store.plugins) if has_template else (None, None)
    )
    facts = {
        "name": name,
        "task": file.task,
        "format": file.format,
        "architecture": file.architecture,
        "parameters": file.parameters,
        "quant": file.quant,
        "trained_context": context if isinstance(context, int) else None,
        "size_bytes": file.size_bytes,
        "parts": len(file.parts),
        "chat_template": has_template,
        "tool_format": tool_format,
        "reasoning_tags": tags,
        "problem": file.problem,
        "path": str(file.path),
        "source": stored.source if stored else None,
        "read_only": not stored or stored.read_only,
        "preset": preset_record(preset),
        "adapters": [str(path) for path in adapters],
        "projector": str(projector) if projector else None,
    }
    mark = " (used in place)" if facts["read_only"] else ""
    rows = [
        ("name", name),
        ("for", uses(file, projector)),
        *([("cannot run", file.problem)] if file.problem else []),
        ("architecture", file.architecture),
        ("parameters", amount(file.parameters, ("", "K", "M", "B", "T"))),
        ("type", file.quant + " (legacy GGML)" * (file.format == "ggml")),
        ("trained context", facts["trained_context"] or "unknown"),
        (
            "size",
            amount(file.size_bytes) + (f" in {len(file.parts)} parts" * (len(file.parts) > 1)),
        ),
        ("chat template", "yes" if has_template else "no"),
        *([("tool format", tool_format)] if tool_format else []),
        *([("reasoning", " ... ".join(tags))] if tags else []),
        ("path", file.path),
        ("source", stored.source + mark if stored else "used in place"),
        *([("projector", projector)] if projector else []),
        *(("adapter", path) for path in adapters),
        *preset_rows(preset),
    ]
    click.echo(json.dumps(facts, indent=2) if as_json else table(rows))


def _output_format(
    file: "ModelFile", template: str | None, plugins: "Plugins"
) -> tuple[str | None, tuple[str, str] | None]:
    """The name of the syntax in which a model calls tools, and its reasoning tags."""

    tokens = file.read_tokenizer().get("tokenizer.ggml.tokens")
    found = plugins.component("template_inspector").abilities(
        file.metadata, template, tokens if isinstance(tokens, list) else ()
    )
    return found.tool_format, found.reasoning_tags


@click.command("rm")
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@click.pass_context
@_printable_errors()
def remove(ctx: click.Context, names: tuple[str, ...]) -> None:
    """Remove stored models with their saved prefixes, or unfinished pulls."""
    from booster_cache_prefixes.upkeep import erase_model
    from booster_core._hooks.registry import Plugins
    from booster_core._models.store import Store
    from booster_core._system.terminal import printable

    store = Store(plugins=ctx.ensure_object(Plugins))
    for name in names:
        erase_model(removed := store.remove(name))
        click.echo(f"Removed {printable(removed)}")
