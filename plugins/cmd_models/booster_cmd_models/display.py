"""What `booster pull`, `booster list` and `booster show` print."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import click

from booster_core import BoosterError, InvalidModel, ModelFile, Preset
from booster_core._contracts.components import TemplateAbilities
from booster_core._hooks.registry import Plugins
from booster_core._models.files import FormatNotInstalled, read_model_file
from booster_core._models.locate import locate
from booster_core._models.manifest import StoredModel, preset_record
from booster_core._system.terminal import amount, printable, table

from .store import WritableStore


def pull_in_terminal(
    plugins: Plugins, reference: str, *, name: str | None = None, to_stderr: bool = False
) -> StoredModel:
    """Pull a model with a progress bar, and print the outcome."""
    # The HTTP libraries take long to import, and `list` and `show` need none.
    from .progress import progress_display
    from .pull import pull

    store = WritableStore(plugins=plugins)
    try:
        with progress_display() as progress:
            model, changed = pull(reference, store, progress, name=name)
    except KeyboardInterrupt:
        click.echo("\nInterrupted. Run the same command to resume the pull.", err=True)
        raise SystemExit(130) from None
    if changed:
        click.echo(f"Stored {model.name} ({amount(total_bytes(model))})", err=to_stderr)
    else:
        click.echo(f"{model.name} is already up to date", err=to_stderr)
    for warning in model.preset.warnings:
        click.echo(printable(f"Warning: {warning}"), err=True)
    return model


def print_list(plugins: Plugins, as_json: bool) -> None:
    store = WritableStore(plugins=plugins)
    problems = [*store.problems()]
    records = []
    rows = []
    for model in store.list():
        file = None
        try:
            file = read_model_file(model.path, plugins)
        except FormatNotInstalled as error:
            problems.append(f"{model.name} cannot be used yet: {error}")
        except BoosterError as error:
            fix = "restore its files or `booster rm` it" if model.location else "pull it again"
            problems.append(f"{model.name} cannot be read, so {fix}: {error}")
        if file and model.location:  # its files may have changed since it got its name
            model = replace(model, size_bytes=file.size_bytes, quant=file.quant)
        keys = ("name", "quant", "size_bytes", "created", "digest", "source", "path", "read_only")
        record = {key: getattr(model, key) for key in keys}
        records.append(record | {"task": file and file.task, "projector": model.projector_path})
        purpose = _purpose(file, model.projector_path) if file else "?"
        pulled = time.strftime("%Y-%m-%d %H:%M", time.localtime(model.created))
        mark = "in place" if model.read_only else ""
        rows.append((model.name, model.quant, amount(total_bytes(model)), purpose, pulled, mark))

    if as_json:
        click.echo(json.dumps(records, indent=2, default=str))
    elif rows:
        click.echo(table([("NAME", "TYPE", "SIZE", "FOR", "PULLED", ""), *rows]))
    else:
        click.echo("No models yet. " + "\n".join(plugins.adviser.suggest_models("pull")), err=True)
    for name, size in store.unfinished().items():
        advice = "pull it again to resume, or `booster rm` it"
        click.echo(printable(f"Unfinished pull: {name} ({amount(size)}); {advice}"), err=True)
    for problem in problems:
        click.echo(printable(f"Warning: {problem}"), err=True)


def print_model(plugins: Plugins, path_or_name: str, only_template: bool, as_json: bool) -> None:
    store = WritableStore(plugins=plugins)
    name, file = locate(path_or_name, store)
    stored = store.listed(name, file.path)
    preset = stored.preset if stored else Preset()
    adapters = stored.adapter_paths if stored else ()
    projector = stored.projector_path if stored else None
    mtp_head = stored.mtp_head_path if stored else None
    template = preset.template or file.metadata.get("tokenizer.chat_template")
    if not isinstance(template, str):
        template = ""
    if only_template:
        if not template:
            raise InvalidModel(f"{name} has no chat template")
        if as_json:
            click.echo(json.dumps(template))
        elif sys.stdout.isatty():
            click.echo(printable(template, keep="\n\t"))
        else:  # exact bytes, to edit and use again
            click.echo(template.encode(), nl=False)
        return

    abilities = TemplateAbilities()
    if template:
        tokens = file.read_tokenizer().get("tokenizer.ggml.tokens")
        pieces = tokens if isinstance(tokens, list) else ()
        inspector = plugins.component("template_inspector")
        abilities = inspector.abilities(file.metadata, preset.template, pieces)
    if as_json:
        keys = ("task", "format", "architecture", "parameters", "quant", "trained_context", "path")
        facts = {
            "name": name,
            **{key: getattr(file, key) for key in keys},
            "size_bytes": file.size_bytes,
            "parts": len(file.parts),
            "chat_template": bool(template),
            "tool_format": abilities.tool_format,
            "reasoning_tags": abilities.reasoning_tags,
            "problem": file.problem,
            "source": stored.source if stored else None,
            "read_only": not stored or stored.read_only,
            "preset": preset_record(preset),
            "adapters": adapters,
            "projector": projector,
            "mtp_head": mtp_head,
        }
        click.echo(json.dumps(facts, indent=2, default=str))
        return

    source = "used in place"
    if stored:
        source = f"{stored.source} (used in place)" if stored.read_only else stored.source
    is_split = len(file.parts) > 1 and not file.path.is_dir()
    in_parts = f" in {len(file.parts)} parts" if is_split else ""
    rows = [
        ("name", name),
        ("for", _purpose(file, projector)),
        ("cannot run", file.problem),
        ("architecture", file.architecture),
        ("parameters", amount(file.parameters, ("", "K", "M", "B", "T"))),
        ("type", file.quant if file.format == "gguf" else f"{file.quant} ({file.format.upper()})"),
        ("trained context", file.trained_context or "unknown"),
        ("size", amount(file.size_bytes) + in_parts),
        ("chat template", "yes" if template else "no"),
        ("tool format", abilities.tool_format),
        ("reasoning", abilities.reasoning_tags and " ... ".join(abilities.reasoning_tags)),
        ("path", file.path),
        ("source", source),
        ("projector", projector),
        ("MTP head", mtp_head),
        *(("adapter", path) for path in adapters),
        *_preset_rows(preset),
    ]
    click.echo(table([(label, value) for label, value in rows if value is not None]))


def total_bytes(model: StoredModel) -> int:
    """The size of the weights, the projector and the MTP head."""
    total = model.size_bytes
    for path in filter(None, (model.projector_path, model.mtp_head_path)):
        with suppress(OSError):
            total += path.stat().st_size
    return total


def _purpose(file: ModelFile, projector: Path | None) -> str:
    purpose = {"generate": "text", "embed": "embedding", "rerank": "reranking"}[file.task]
    return f"{purpose}, images" if projector else purpose


def _preset_rows(preset: Preset) -> Iterator[tuple[str, str]]:
    for number, line in enumerate((preset.system or "").splitlines()):
        yield "" if number else "system", line
    for message in preset.messages:
        yield "message", f"{message.role}: {message.content}"
    limits = preset.model_dump(include={"stop", "max_tokens", "context"}, exclude_defaults=True)
    for key, value in (preset.sampling.model_dump(exclude_none=True) | limits).items():
        yield "parameter", f"{key} {json.dumps(value, ensure_ascii=False)}"
    for warning in preset.warnings:
        yield "warning", warning
