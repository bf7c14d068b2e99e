"""Recognises a projector: the second file, with the vision encoder, that lets a model see."""

from collections.abc import Mapping

from .._contracts.errors import InvalidModel
from .._contracts.model_file import ModelFile


def is_projector(metadata: Mapping[str, object]) -> bool:
    kind = metadata.get("general.type")
    return kind in ("mmproj", "projector") or metadata.get("general.architecture") == "clip"


def sees_images(projector: ModelFile) -> bool:
    """Whether a projector has a vision encoder. Some have only an audio encoder."""
    return projector.metadata.get("clip.has_vision_encoder") is True


def doubt_about(projector: ModelFile, model: ModelFile) -> str | None:
    """Why the headers suggest that the two do not fit. Only loading both can tell for sure."""
    if not sees_images(projector):
        return "the projector does not seem to be for images"
    width = model.metadata.get(f"{model.architecture}.embedding_length")
    if projector.metadata.get("clip.vision.projection_dim", width) != width:
        return "the projector seems to be for a model of another width"
    return None


def not_a_model(label: str) -> InvalidModel:
    """The error for a projector that was given in place of a model."""
    return InvalidModel(
        f"{label} is an image projector, a companion file and not a model that can run alone; "
        "name the model and give this as --projector, or pull the folder or repository of both"
    )
