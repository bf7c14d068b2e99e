"""A manifest lists a model's layers, and is the same in Ollama's folder and in a registry.

The weights, adapters and projector are large layers, which are only located here. The template,
system text, parameters, messages and licences are metadata layers, which are read into a Preset.
"""

import hashlib
import json
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BaseModel, Field

from booster_core import CatalogFile, CatalogModel, InvalidModel, InvalidRequest, parse_request

from .presets import make_preset

MAX_METADATA_MB = 1
MAX_METADATA_BYTES = MAX_METADATA_MB << 20

_Shape = TypeVar("_Shape", dict[str, Any], list[Any])


class Layer(BaseModel):
    """One blob that a manifest lists."""

    media_type: str = Field(default="", alias="mediaType")
    digest: str = Field(pattern=r"^sha256[:-][0-9a-fA-F]{64}$")
    size: int = Field(ge=0)

    @property
    def kind(self) -> str:
        return self.media_type.removeprefix("application/vnd.ollama.image.").partition(";")[0]

    @property
    def sha256(self) -> str:
        return self.digest[len("sha256:") :].lower()


class _Manifest(BaseModel):
    """The JSON of a manifest."""

    config: Layer | None = None
    layers: list[Layer] | None = Field(fail_fast=True)


def read_model(
    name: str,
    source: str,
    manifest: bytes,
    locate: Callable[[Layer], CatalogFile],
    read: Callable[[CatalogFile], bytes],
) -> CatalogModel:
    """`locate` says where a layer is, and `read` returns the bytes of a metadata layer."""

    def text(layer: Layer) -> str:
        if layer.size > MAX_METADATA_BYTES:
            raise InvalidModel(f"its layer {layer.sha256[:12]} is over {MAX_METADATA_MB} MB")
        data = read(locate(layer))
        if hashlib.sha256(data).hexdigest() != layer.sha256:
            raise InvalidModel(f"its layer {layer.sha256[:12]} does not match its digest")
        return data.decode(errors="replace")

    def layers(*kinds: str) -> list[Layer]:
        return [layer for layer in parsed.layers or () if layer.kind in kinds]

    def last_text(*kinds: str) -> str:
        found = layers(*kinds)
        return text(found[-1]) if found else ""

    try:
        parsed = parse_request(_Manifest, _read_json(manifest, {}, "manifest"))
        config = _read_json(text(parsed.config) if parsed.config else "", {}, "config")
        if config.get("remote_host"):
            raise InvalidModel(
                "it runs in Ollama's cloud, and has no weights; choose a local model"
            )
        weights = layers("model")
        if len(weights) != 1:
            raise InvalidModel("its weights are not one GGUF file; choose a tag that has one")
        if len(layers("license", "adapter")) > 32:
            raise InvalidModel("it has too many layers")
        renderer = config.get("renderer")
        preset = make_preset(
            None,
            system=last_text("system"),
            template=None if renderer else last_text("template", "prompt"),
            parameters=_read_json(last_text("params"), {}, "params layer"),
            messages=_read_json(last_text("messages"), [], "messages layer"),
            license=[text(layer) for layer in layers("license")],
            strict=False,
        )
    except InvalidRequest as error:
        raise InvalidModel(f"it is damaged: {error}") from None
    warnings = list(preset.warnings)
    if renderer:
        warnings.append(renderer_warning(renderer))
    projectors = layers("projector")
    if len(projectors) > 1:
        warnings.append("only the first of the model's projectors is used")
    return CatalogModel(
        name=name,
        source=source,
        weights=locate(weights[0]),
        adapters=tuple(map(locate, layers("adapter"))),
        projector=locate(projectors[0]) if projectors else None,
        preset=preset.model_copy(update={"warnings": tuple(warnings)}),
        template_elsewhere=_renderer_is_code(renderer) if renderer else "",
    )


def renderer_warning(renderer: object) -> str:
    return f"{_renderer_is_code(renderer)}; the GGUF file's own chat template is used in its place"


def _renderer_is_code(renderer: object) -> str:
    return f"RENDERER {str(renderer)[:40]!r} is code inside Ollama"


def _read_json(text: str | bytes, empty: _Shape, what: str) -> _Shape:
    try:
        value = json.loads(text or "null")
        # The value is sent on as JSON later, which has no NaN and no lone surrogates.
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        raise InvalidModel(f"its {what} is not JSON") from None
    if value is None:
        return empty
    if not isinstance(value, type(empty)):
        raise InvalidModel(f"its {what} is JSON of another shape")
    return value
