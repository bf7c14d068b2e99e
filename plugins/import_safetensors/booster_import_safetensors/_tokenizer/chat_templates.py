"""The chat templates, from any of the places where transformers has kept them."""

from pathlib import Path

from .._files import parse, read_optional_json, read_text
from .._metadata import Metadata
from .._repository import TEMPLATE_FOLDER
from .settings import Settings


def chat_template_metadata(folder: Path, settings: Settings, sees_images: bool) -> Metadata:
    templates = _from_files(folder) or _from_json(folder, settings, sees_images)
    templates = {name: text for name, text in templates.items() if text.strip()}
    if not templates:
        return {}
    default = templates.pop("default", None) or next(iter(templates.values()))
    metadata: Metadata = {"tokenizer.chat_template": default}
    if templates:
        metadata["tokenizer.chat_templates"] = list(templates)
    return metadata | {f"tokenizer.chat_template.{name}": text for name, text in templates.items()}


def _from_files(folder: Path) -> dict[str, str]:
    paths = {path.stem: path for path in sorted((folder / TEMPLATE_FOLDER).glob("*.jinja"))}
    paths["default"] = folder / "chat_template.jinja"
    # transformers saves an empty file for a model whose template is the empty string.
    return {
        name: read_text(path)
        for name, path in paths.items()
        if path.exists() and path.stat().st_size
    }


def _from_json(folder: Path, settings: Settings, sees_images: bool) -> dict[str, str]:
    stated = settings.chat_template
    # The processor's template places images; the tokenizer's may be left from the text model.
    if sees_images or not stated:
        path = folder / "chat_template.json"
        stated = parse(Settings, read_optional_json(path), path.name).chat_template or stated
    if isinstance(stated, str):
        return {"default": stated}
    return {entry.name: entry.template for entry in stated or []}
