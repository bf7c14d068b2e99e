"""Image projectors: the files that let a model see, and the choice of one for a model."""

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from .._contracts.errors import InvalidModel
from .._contracts.model_file import ModelFile

# F16 loses nothing that matters; processors mostly lack BF16, and F32 is twice the size.
_PREFERRED = ("f16", "fp16", "q8_0", "bf16", "f32", "fp32")
_SAYS_NOTHING = re.compile(r"mmproj|model|ggml|gguf|vision|b?fp?(16|32)|[it]?q\d(_[a-z0-9]{1,3})*")


def is_projector(metadata: Mapping[str, object]) -> bool:
    kind = metadata.get("general.type")
    return kind in ("mmproj", "projector") or metadata.get("general.architecture") == "clip"


def sees_images(projector: ModelFile) -> bool:
    """Some projectors are for sound alone."""
    return projector.metadata.get("clip.has_vision_encoder") is True


def check_projector(projector: ModelFile, label: str) -> None:
    if not sees_images(projector):
        raise InvalidModel(
            f"{label} is not an image projector that llama.cpp reads; "
            "use the mmproj file that was published with the model"
        )


def doubt_about(projector: ModelFile, model: ModelFile) -> str | None:
    """What the headers say against the pair. Only a backend that loads both can be sure."""
    metadata = projector.metadata
    if metadata.get("clip.has_vision_encoder") is not True:
        return "the projector does not seem to be for images"
    width = model.metadata.get(f"{model.architecture}.embedding_length")
    if metadata.get("clip.vision.projection_dim", width) != width:
        return "the projector seems to be for a model of another width"
    return None


def not_a_model(label: str) -> InvalidModel:
    return InvalidModel(
        f"{label} is an image projector, a companion file and not a model that can run alone; "
        "name the model and give this as --projector, or pull the folder or repository of both"
    )


def choose_projector(paths: Sequence[str], model: str, models: Sequence[str]) -> str | None:
    """Of a source's files, the one for `model`, by name. `models` are all that it has."""

    def distance(path: str, other: str) -> int:
        return len(_words(path) - _words(other))

    def rank(path: str) -> tuple[int, bool, int, str]:
        types = re.findall(r"b?fp?\d\d|q\d_\d", path.lower())
        places = [_PREFERRED.index(kind) for kind in types if kind in _PREFERRED]
        elsewhere = PurePosixPath(path).parent != PurePosixPath(model).parent
        return distance(path, model), elsewhere, min(places, default=len(_PREFERRED)), path

    fitting = [
        path
        for path in paths
        if "mmproj" in path.lower() and path.lower().endswith(".gguf")
        # One that is named after another of the models is that model's.
        if all(distance(path, model) <= distance(path, other) for other in models)
    ]
    return min(fitting, key=rank, default=None)


def _words(path: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", _SAYS_NOTHING.sub(" ", path.lower())))
