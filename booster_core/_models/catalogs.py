"""What the installed catalogs offer, checked, since it comes from other programs' files."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from .._contracts.library import CatalogModel
from .._errors import BoosterError, InvalidModel, Unavailable
from .._plugins.registry import Plugins
from .manifest import DIGEST, LAST_TIME, StoredModel
from .model_file import read_model_file
from .names import check_name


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
                yield _in_place(model)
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
    for file in (model.weights, *model.adapters):
        if not DIGEST.fullmatch(file.digest) or file.size_bytes <= 0:
            raise InvalidModel(f"{model.name} lists a file without a valid SHA-256 and size")


def _in_place(model: CatalogModel) -> StoredModel:
    _check(model)
    path, *adapters = (Path(file.location).absolute() for file in (model.weights, *model.adapters))
    for file in (path, *adapters):
        if not file.is_file():
            raise InvalidModel(f"{file} is missing")
    stat = path.stat()
    parts, quant = _parts_and_quant(path, (stat.st_size, stat.st_mtime_ns))
    return StoredModel(
        name=model.name,
        digest=model.weights.digest,
        parts=parts,
        size_bytes=stat.st_size,
        quant=quant,
        created=min(max(int(model.created), 0), LAST_TIME) or int(stat.st_mtime),
        source=model.source,
        fingerprint=model.weights.digest,
        adapters=tuple(file.digest for file in model.adapters),
        preset=model.preset,
        path=path,
        adapter_paths=tuple(adapters),
        read_only=True,
    )


@lru_cache(maxsize=1024)  # a header takes tens of milliseconds, and servers list often
def _parts_and_quant(path: Path, version: object) -> tuple[int, str]:
    file = read_model_file(path)
    return len(file.parts), file.quant


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, BoosterError) else f"{type(error).__name__}: {error}"
