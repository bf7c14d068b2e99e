"""What the installed catalogs offer, checked, since it comes from other programs' files."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from .._contracts.errors import BoosterError, InvalidModel, Unavailable
from .._contracts.library import CatalogModel
from .._contracts.model_file import ModelFile
from .._contracts.request import Preset
from .._hooks.registry import Plugins
from .files import read_model_file
from .manifest import DIGEST, LAST_TIME, StoredModel
from .names import check_name
from .projectors import sees_images
from .templates import find_template_problem, settle_template

_UNUSED_PROJECTOR = (
    "its projector is not one that llama.cpp reads images with, so it takes only text"
)


def installed(plugins: Plugins) -> Iterator[StoredModel | InvalidModel]:
    """The models that are used in place, and an error for each that cannot be."""
    for name, offer in plugins.offers("catalog").items():
        try:
            models = list(offer.factory().installed())
        except Exception as error:
            yield InvalidModel(f"the {name} catalog cannot list its models: {_reason(error)}")
            continue
        for model in models:
            try:
                yield _in_place(model, plugins)
            except Exception as error:
                label = getattr(model, "name", model)
                yield InvalidModel(f"{label!r} of the {name} catalog is left out: {_reason(error)}")


def look_up(plugins: Plugins, reference: str) -> CatalogModel | None:
    """The first catalog's answer. One that fails is heard only if no other knows the reference."""
    failure: BoosterError | None = None
    for name, offer in plugins.offers("catalog").items():
        try:
            model: CatalogModel | None = offer.factory().look_up(reference)
            if model is not None:
                _check(model)
                return model
        except BoosterError as error:
            failure = failure or error
        except Exception as error:
            message = f"the {name} catalog failed to look up {reference!r}: {_reason(error)}"
            failure = failure or Unavailable(message)
    if failure:
        raise failure
    return None


def _check(model: CatalogModel) -> None:
    check_name(model.name)
    for file in model.files:
        if not DIGEST.fullmatch(file.digest) or file.size_bytes <= 0:
            raise InvalidModel(f"{model.name} lists a file without a valid SHA-256 and size")


def _in_place(model: CatalogModel, plugins: Plugins) -> StoredModel:
    _check(model)
    path, *adapters = (Path(file.location).absolute() for file in (model.weights, *model.adapters))
    for file in model.files:
        if not Path(file.location).is_file():
            raise InvalidModel(f"{Path(file.location).absolute()} is missing")
    stat = path.stat()
    weights = _read(path, (stat.st_size, stat.st_mtime_ns), plugins)
    projector, preset = model.projector, settle_template(model.preset, weights.metadata, plugins)
    if projector and not _sees_images(Path(projector.location), projector.digest, plugins):
        warnings = (*preset.warnings, _UNUSED_PROJECTOR)
        projector, preset = None, preset.model_copy(update={"warnings": warnings})
    preset = _with_problems(preset, model, weights)
    return StoredModel(
        name=model.name,
        digest=model.weights.digest,
        parts=len(weights.parts),
        size_bytes=stat.st_size,
        quant=weights.quant,
        created=min(max(int(model.created), 0), LAST_TIME) or int(stat.st_mtime),
        source=model.source,
        fingerprint=model.weights.digest,
        adapters=tuple(file.digest for file in model.adapters),
        projector=projector.digest if projector else None,
        preset=preset,
        path=path,
        adapter_paths=tuple(adapters),
        projector_path=Path(projector.location).absolute() if projector else None,
        read_only=True,
    )


def _with_problems(preset: Preset, model: CatalogModel, weights: ModelFile) -> Preset:
    """A model that will be refused stays listed, so that asking for it tells why."""
    if weights.problem:
        warning = f"it cannot run: {weights.problem}"
        return preset.model_copy(update={"warnings": (*preset.warnings, warning)})
    problem = find_template_problem(
        model.template_elsewhere, weights.metadata, weights.replacement_advice()
    )
    if not problem:
        return preset
    # Plain prompts still work, and so does a template that the user gives.
    refusing_template = "{{ raise_exception(" + json.dumps(problem) + ") }}"
    warnings = (*preset.warnings, f"it cannot chat: {problem}")
    return preset.model_copy(update={"template": refusing_template, "warnings": warnings})


@lru_cache(maxsize=1024)  # a header takes tens of milliseconds, and servers list often
def _read(path: Path, version: object, plugins: Plugins) -> ModelFile:
    return read_model_file(path, plugins)


@lru_cache(maxsize=1024)
def _sees_images(path: Path, version: object, plugins: Plugins) -> bool:
    with suppress(InvalidModel):
        return sees_images(read_model_file(path, plugins))
    return False


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, BoosterError) else f"{type(error).__name__}: {error}"
