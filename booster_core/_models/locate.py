"""From what the user typed for a model to its name and file."""

import os
import re
import shlex
import subprocess
from pathlib import Path

from .._errors import InvalidModel, ModelNotFound
from .._home import expand
from .drafts import is_draft_file
from .model_file import ModelFile, read_model_file
from .names import match_name, split_part
from .projectors import is_projector, not_a_model
from .store import Store

_HUB_NAME = re.compile(r"(https?://|hf\.co/|huggingface\.co/).+|\w[\w.-]*/\w[\w.-]*(:[\w.-]+)?")


def names_file(path_or_name: str) -> bool:
    """Whether `locate` takes it for a path, and not for a stored name."""
    path = expand(path_or_name)
    # Unlike pathlib's, these answer False for a name that is too long or odd to be a path.
    return os.path.exists(path) and not os.path.isdir(path)  # noqa: PTH110, PTH112


def locate(path_or_name: str, store: Store | None = None) -> tuple[str, ModelFile]:
    """A model file, used in place and named by its stem, or else a stored model."""
    path = expand(path_or_name)
    if names_file(path_or_name):
        file = read_model_file(path)
        if is_projector(file.metadata):
            raise not_a_model(str(path))
        return split_part(path.name)[0], file
    store = store or Store()
    try:
        model = store.find(path_or_name)
    except ModelNotFound as error:
        if not path_or_name or match_name(path_or_name, (model.name for model in store.list())):
            raise
        if os.path.isdir(path):  # noqa: PTH112
            raise InvalidModel(_folder_advice(path)) from None
        hub_name, is_file = (
            _HUB_NAME.fullmatch(path_or_name),
            path.suffix.lower() in (".gguf", ".bin"),
        )
        if hub_name and (hub_name[1] or not is_file):
            raise ModelNotFound(f"{error}. {_pull_advice(path_or_name)}") from None
        if is_file or len(path.parts) > 1:
            raise ModelNotFound(f"{path} does not exist, and {error}") from None
        raise
    return model.name, read_model_file(model.path)


def _pull_advice(reference: str) -> str:
    if re.search("/(blob|resolve|tree)/", reference) and not reference.endswith("/tree/main"):
        # Nothing in a stored name tells which file or revision it came from.
        return f"To get it and learn its name, run: {_pull(reference)}"
    return f"To get it, run: {_pull(reference)}"


def _folder_advice(folder: Path) -> str:
    if files := sorted(str(file) for file in folder.glob("*.gguf") if not is_draft_file(file)):
        return f"{folder} is a folder; name one of its files: {', '.join(files)}"
    if any(folder.glob("*.safetensors")):
        return f"{folder} holds safetensors weights. To convert them, run: {_pull(str(folder))}"
    return f"{folder} is a folder with no GGUF model or safetensors files in it"


def _pull(reference: str) -> str:
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(["booster", "pull", reference])
