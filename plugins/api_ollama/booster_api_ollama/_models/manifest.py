"""A model's manifest and small layers, which are the same in Ollama's folder and its registry."""

import hashlib
import json
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BaseModel, Field

from booster_core import CatalogFile, CatalogModel, InvalidModel, InvalidRequest, parse_request

from .presets import make_preset

MAX_SMALL_BYTES = 1024 * 1024

_Shape = TypeVar("_Shape", dict[str, Any], list[Any])


class NotGguf(InvalidModel):
    """The model is sound, but not one that Booster can run."""


class Layer(BaseModel):
    media_type: str = Field(default="", alias="mediaType")
    digest: str = Field(pattern=r"^sha256[:-][0-9a-fA-F]{64}$")
    size: int = Field(ge=0)

    @property
    def kind(self) -> str:
        return self.media_type.removeprefix("application/vnd.ollama.image.").partition(";")[0]

    @property
    def sha256(self) -> str:
        return self.digest[7:].lower()


class _Manifest(BaseModel):
    config: Layer | None = None
    layers: list[Layer] | None = Field(fail_fast=True)


def read_model(
    name: str,
    source: str,
    manifest: bytes,
    read: Callable[[Layer], bytes],
    locate: Callable[[Layer], CatalogFile],
) -> CatalogModel:
    """`read` gives a small layer's bytes, and `locate` says where a large one is."""

    def text(layer: Layer) -> str:
        if layer.size > MAX_SMALL_BYTES:
            raise InvalidModel(f"its layer {layer.sha256[:12]} is over {MAX_SMALL_BYTES >> 20} MB")
        if hashlib.sha256(data := read(layer)).hexdigest() != layer.sha256:
            raise InvalidModel(f"its layer {layer.sha256[:12]} does not match its digest")
        return data.decode(errors="replace")

    def layers(*kinds: str) -> list[Layer]:
        return [layer for layer in parsed.layers or () if layer.kind in kinds]

    def last_text(*kinds: str) -> str:
        return "".join(map(text, layers(*kinds)[-1:]))

    try:
        parsed = parse_request(_Manifest, _read_json(manifest, {}, "manifest"))
        config = _read_json(text(parsed.config) if parsed.config else "", {}, "config")
        if config.get("remote_host"):
            raise NotGguf("it runs in Ollama's cloud, and has no weights; choose a local model")
        if len(weights := layers("model")) != 1:
            raise NotGguf("its weights are not one GGUF file; choose a tag that has one")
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
    warnings, projectors = list(preset.warnings), layers("projector")
    warnings += [renderer_warning(renderer)] if renderer else []
    warnings += ["only the first of the model's projectors is used"] if projectors[1:] else []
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


def _read_json(text: str | bytes, nothing: _Shape, what: str) -> _Shape:
    try:
        value = json.loads(text or "null")
        # What is kept has to be sent as JSON again, which NaN and half a character cannot.
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        raise InvalidModel(f"its {what} is not JSON") from None
    if value is None:
        return nothing
    if not isinstance(value, type(nothing)):
        raise InvalidModel(f"its {what} is JSON of another shape")
    return value
