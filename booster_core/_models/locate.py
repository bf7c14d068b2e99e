"""From what the user typed for a model to its name and the headers of its files."""

import logging
import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .._contracts.errors import BoosterError, InvalidModel, ModelNotFound
from .._contracts.model_file import ModelFile
from .._contracts.settings import ModelSettings
from .._hooks.registry import Plugins
from .._system.home import expand
from .files import find_folder_format, read_model_file
from .manifest import StoredModel
from .names import match_name, name_from_path
from .projectors import is_projector, not_a_model
from .store import Store

logger = logging.getLogger(__name__)

_HUB_URL = re.compile(r"(https?://|hf\.co/|huggingface\.co/).+")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(:[\w.-]+)?")


@dataclass(frozen=True)
class ModelFiles:
    """The checked headers of all the files that a worker loads."""

    model: ModelFile
    adapters: Sequence[ModelFile] = ()
    projector: ModelFile | None = None
    draft: ModelFile | None = None
    head: ModelFile | None = None


def names_file(path_or_name: str) -> bool:
    """Whether the text is the path of a file."""
    path = expand(path_or_name)
    # Unlike pathlib's, these answer False for a name that is too long or odd to be a path.
    return os.path.exists(path) and not os.path.isdir(path)  # noqa: PTH110, PTH112


def names_path(path_or_name: str, store: Store) -> bool:
    """Whether `locate` takes the text for a path, and not for a stored name.

    A folder counts only if a file format reads it. `booster pull NAME` names a converted model
    after its folder, so a stored model wins over the folder `NAME`, though not over `./NAME`.
    """
    if names_file(path_or_name):
        return True
    path = expand(path_or_name)
    is_folder = bool(path_or_name) and os.path.isdir(path)  # noqa: PTH112
    if not is_folder or not find_folder_format(path.absolute(), store.plugins):
        return False
    is_written_as_path = path.is_absolute() or path_or_name.startswith(".")
    return is_written_as_path or not names_stored_model(path_or_name, store)


def names_stored_model(name: str, store: Store) -> bool:
    """Whether the text is the full or short name of at least one stored model."""
    return bool(match_name(name, (model.name for model in store.list())))


def locate(path_or_name: str, store: Store) -> tuple[str, ModelFile]:
    """A model's file or folder, used in place and named after that, or else a stored model."""
    if names_path(path_or_name, store):
        path = expand(path_or_name)
        file = read_model_file(path, store.plugins)
        if is_projector(file.metadata):
            raise not_a_model(str(path))
        return name_from_path(path), file
    try:
        model = store.find(path_or_name)
    except ModelNotFound as error:
        is_ambiguous = names_stored_model(path_or_name, store)
        if not path_or_name or is_ambiguous:
            raise
        raise _not_found(path_or_name, error, store.plugins) from None
    return model.name, read_model_file(model.path, store.plugins)


def find_model(settings: ModelSettings, plugins: Plugins) -> tuple[str, ModelFiles, ModelSettings]:
    """A model's name and files, and its settings with what a stored model adds to them."""
    store = Store(plugins=plugins)
    name, file = locate(settings.model, store)
    if not names_path(settings.model, store):
        settings = with_stored(settings, store.find(name))
    return name, read_companions(file, settings, store), settings


def read_companions(file: ModelFile, settings: ModelSettings, store: Store) -> ModelFiles:
    """Read the adapters, the projector, the draft model and the MTP head that the settings name."""
    draft = None
    draft_model = settings.drafters.get("model", {}).get("model")
    if draft_model and file.task == "generate":
        draft = locate(str(draft_model), store)[1]
    adapters = [read_companion(path, store.plugins) for path in settings.adapters]
    projector = read_companion(settings.projector, store.plugins) if settings.projector else None
    head = None
    if settings.mtp_head:
        try:
            head = read_companion(settings.mtp_head, store.plugins)
        except BoosterError as error:  # the model is only slower without it
            logger.warning("the MTP head is not used: %s", error)
    return ModelFiles(file, adapters, projector, draft, head)


def read_companion(path: Path, plugins: Plugins) -> ModelFile:
    """Read an adapter, a projector or an MTP head. Unlike a model, none can be a folder."""
    if os.path.isdir(path):  # noqa: PTH112
        raise InvalidModel(f"{path} is a folder, not a GGUF file")
    return read_model_file(path, plugins)


def with_stored(settings: ModelSettings, stored: StoredModel) -> ModelSettings:
    """The settings of a stored model's worker. Models with equal settings share a worker."""
    prompt_options = settings.prompt_options
    if stored.preset.template and settings.prompt_format == "chat_template":
        prompt_options = {"template": stored.preset.template} | prompt_options
    return settings.model_copy(
        update={
            "model": str(stored.path),
            "name": settings.name or stored.name,
            "adapters": (*stored.adapter_paths, *settings.adapters),
            "projector": settings.projector or stored.projector_path,
            "mtp_head": settings.mtp_head or stored.mtp_head_path,
            "prompt_options": prompt_options,
        }
    )


def _not_found(typed: str, error: ModelNotFound, plugins: Plugins) -> BoosterError:
    """The store's error, with advice for what the text looks like: a folder, a link or a file."""
    path = expand(typed)
    if os.path.isdir(path):  # noqa: PTH112
        return InvalidModel(_folder_advice(path, plugins))
    has_file_suffix = path.suffix.lower() in (".gguf", ".bin")
    if _HUB_URL.fullmatch(typed) or (_HUB_NAME.fullmatch(typed) and not has_file_suffix):
        if re.search("/(blob|resolve|tree)/", typed) and not typed.endswith("/tree/main"):
            # Nothing in a stored name tells which file or revision it came from.
            return ModelNotFound(
                f"{error}. To get it and learn its name, run: {pull_command(typed)}"
            )
        return ModelNotFound(f"{error}. To get it, run: {pull_command(typed)}")
    if has_file_suffix or len(path.parts) > 1:
        return ModelNotFound(f"{path} does not exist, and {error}")
    return ModelNotFound(str(error))


def _folder_advice(folder: Path, plugins: Plugins) -> str:
    files = sorted(str(path) for path in folder.glob("*.gguf") if not _cannot_run(path, plugins))
    if files:
        return f"{folder} is a folder; name one of its files: {', '.join(files)}"
    if any(folder.glob("*.safetensors")):
        return (
            f"{folder} holds safetensors weights. To convert them, run: {pull_command(str(folder))}"
        )
    return f"{folder} is a folder with no GGUF model or safetensors files in it"


def _cannot_run(path: Path, plugins: Plugins) -> bool:
    with suppress(BoosterError):  # the damage is reported if this file is chosen
        return read_model_file(path, plugins).problem is not None
    return False


def pull_command(reference: str) -> str:
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(["booster", "pull", reference])
