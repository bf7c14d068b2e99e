"""Lists the models that other programs have installed, so that Booster can run them in place.

A catalog reads another program's files, so all that it reports is checked, and one broken catalog
or model hides no other. A catalog's chat template is also weighed against the file's own here.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from .._contracts.errors import BoosterError, InvalidModel
from .._contracts.library import CatalogModel
from .._contracts.model_file import ModelFile
from .._contracts.request import Preset
from .._hooks.registry import Plugins
from .files import read_model_file
from .manifest import DIGEST, MAX_TIMESTAMP_S, StoredModel
from .names import check_name
from .projectors import sees_images

_OMITS_MARKER = re.compile(r"\{# omits: ([a-z, ]+) #\}")
_OWN_TEMPLATE_WARNING = "the GGUF file's own chat template is used, as the given one would lose "
_PROJECTOR_WARNING = "its projector has no vision encoder that can be read, so it takes only text"


def installed_models(plugins: Plugins) -> Iterator[StoredModel | InvalidModel]:
    """Each catalog's models, with an error in place of each that cannot be used."""
    for name, offer in plugins.offers("catalog").items():
        try:
            models = list(offer.factory().installed())
        except Exception as error:
            yield InvalidModel(f"the {name} catalog cannot list its models: {reason(error)}")
            continue
        for model in models:
            try:
                yield _in_place(model, plugins)
            except Exception as error:
                label = getattr(model, "name", model)
                yield InvalidModel(f"{label!r} of the {name} catalog is left out: {reason(error)}")


def check_catalog_model(model: CatalogModel) -> None:
    check_name(model.name)
    for file in model.files:
        if not DIGEST.fullmatch(file.digest) or file.size_bytes <= 0:
            raise InvalidModel(f"{model.name} lists a file without a valid SHA-256 and size")


def reason(error: Exception) -> str:
    """A catalog's failure in words. An unexpected exception is named by its type."""
    return str(error) if isinstance(error, BoosterError) else f"{type(error).__name__}: {error}"


def choose_template(preset: Preset, metadata: Mapping[str, object], plugins: Plugins) -> Preset:
    """Drop a preset's template if it is marked as omitting something that the file's own can do.

    A model was trained on its own wording of tools, and does worse with a generic one.
    """
    if preset.template is None:
        return preset
    # A preset that is inherited from a base model may have the warning already.
    warnings = [each for each in preset.warnings if not each.startswith(_OWN_TEMPLATE_WARNING)]
    preset = preset.model_copy(update={"warnings": tuple(warnings)})
    marker = _OMITS_MARKER.match(preset.template or "")
    if not marker:
        return preset
    own = plugins.component("template_inspector").abilities(metadata)
    abilities = {"tools": own.knows_tools, "reasoning": own.reasoning_tags is not None}
    lost = [name for name, has_it in abilities.items() if has_it and name in marker[1].split(", ")]
    if not lost:
        return preset
    return _with_warning(preset, _OWN_TEMPLATE_WARNING + " and ".join(lost), template=None)


def find_template_problem(cause: str, metadata: Mapping[str, object], advice: str) -> str | None:
    """Why a catalog's model cannot chat, if at all. `cause` is its `template_elsewhere`."""
    if not cause or metadata.get("tokenizer.chat_template"):
        return None
    return f"{cause}, and the file has no chat template to use in its place. {advice}"


def _in_place(model: CatalogModel, plugins: Plugins) -> StoredModel:
    """A model that will be refused is still listed, so that a request for it is told why."""
    check_catalog_model(model)
    for file in model.files:
        if not Path(file.location).is_file():
            raise InvalidModel(f"{Path(file.location).absolute()} is missing")
    path = Path(model.weights.location).absolute()
    stat = path.stat()
    weights = _read_cached(path, (stat.st_size, stat.st_mtime_ns), plugins)

    preset = choose_template(model.preset, weights.metadata, plugins)
    projector = model.projector
    if projector and not _sees_images(Path(projector.location), projector.digest, plugins):
        preset = _with_warning(preset, _PROJECTOR_WARNING)
        projector = None
    advice = weights.replacement_advice()
    if weights.problem:
        preset = _with_warning(preset, f"it cannot run: {weights.problem}")
    elif problem := find_template_problem(model.template_elsewhere, weights.metadata, advice):
        # Plain prompts still work, and so does a template that the user gives.
        refusing = "{{ raise_exception(" + json.dumps(problem) + ") }}"
        preset = _with_warning(preset, f"it cannot chat: {problem}", template=refusing)

    return StoredModel(
        name=model.name,
        digest=model.weights.digest,
        parts=len(weights.parts),
        size_bytes=stat.st_size,
        quant=weights.quant,
        created=min(max(int(model.created), 0), MAX_TIMESTAMP_S) or int(stat.st_mtime),
        source=model.source,
        fingerprint=model.weights.digest,
        adapters=tuple(file.digest for file in model.adapters),
        projector=projector.digest if projector else None,
        preset=preset,
        path=path,
        adapter_paths=tuple(Path(file.location).absolute() for file in model.adapters),
        projector_path=Path(projector.location).absolute() if projector else None,
        read_only=True,
    )


def _with_warning(preset: Preset, warning: str, **changes: object) -> Preset:
    return preset.model_copy(update={"warnings": (*preset.warnings, warning), **changes})


# A header takes tens of milliseconds to read, and servers list often. `version` is a cache key.
@lru_cache(maxsize=1024)
def _read_cached(path: Path, version: object, plugins: Plugins) -> ModelFile:
    return read_model_file(path, plugins)


@lru_cache(maxsize=1024)
def _sees_images(path: Path, version: object, plugins: Plugins) -> bool:
    with suppress(InvalidModel):
        return sees_images(read_model_file(path, plugins))
    return False
