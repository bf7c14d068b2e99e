"""This module serves the routes that describe models: `/api/tags`, `/api/ps` and `/api/show`."""

import time

from starlette.requests import Request
from starlette.responses import Response

from booster_core import Engine, Loaded, ModelDetails, ModelInfo

from ._models.names import short_name
from ._models.presets import describe, modelfile
from ._protocol import Json, NamedBody, json_response, model_lookup, timestamp, without_empty

# The protocol has no "never". The `ollama` command shows a date this far off as "Forever".
_NEVER_S = 200 * 365 * 86400
_CHAT_TEMPLATE = "tokenizer.chat_template"


async def tags(engine: Engine, request: Request) -> Response:
    # The Engine lists the default model first, and many clients preselect the first.
    models = [
        _entry(info) | {"modified_at": timestamp(info.created), "size": info.size_bytes}
        for info in await engine.models()
    ]
    return json_response({"models": models})


async def ps(engine: Engine, request: Request) -> Response:
    models = [_running(info, info.loaded) for info in await engine.models() if info.loaded]
    return json_response({"models": models})


async def show(engine: Engine, request: Request) -> Response:
    name = (await NamedBody.read(request)).model_name
    with model_lookup(name):
        details = await engine.describe(short_name(name))
    info = details.info
    preset = info.preset
    described = describe(preset)
    optional = without_empty(
        license=described["license"],
        parameters=described["parameters"],
        template=_template(described["template"], details),
        system=preset.system,
        messages=[{"role": m.role, "content": m.content} for m in preset.messages],
        warnings=preset.warnings,
    )
    # The `ollama` command prints no field that it does not know, but it does print the Modelfile.
    comments = "".join(f"# Warning: {' '.join(text.split())}\n" for text in preset.warnings)
    always = {
        "modelfile": comments + modelfile(_with_tag(info.name), preset),
        "details": _details(info),
        "model_info": _model_info(details),
        "tensors": [
            {"name": tensor, "type": kind, "shape": shape[::-1]}
            for tensor, (kind, shape) in details.tensors.items()
        ],
        "capabilities": _capabilities(details),
        "modified_at": timestamp(info.created),
    }
    return json_response(optional | always)


def _capabilities(details: ModelDetails) -> list[str]:
    if details.info.task != "generate":
        return ["embedding"] if details.info.task == "embed" else []
    supported = {
        "completion": True,
        "tools": True,  # a template without tool support gets Booster's generic format
        "insert": details.takes_suffix,
        "vision": details.info.takes_images,
        "thinking": details.reasons,
    }
    return [name for name in supported if supported[name]]


def _model_info(details: ModelDetails) -> Json:
    return {
        # GGUF's floats are float32, so 1e-05 would otherwise show as 9.999999747e-06.
        key: float(f"{value:.7g}") if isinstance(value, float) else value
        for key, value in details.metadata.items()
        if key not in (_CHAT_TEMPLATE, "general.name")
    } | {"general.parameter_count": details.info.parameters}


def _template(go_template: str, details: ModelDetails) -> str:
    template = go_template or str(details.metadata.get(_CHAT_TEMPLATE, ""))
    if details.takes_suffix and ".Suffix" not in template:
        # The editor extension Continue uses fill-in-the-middle only if it finds this word.
        note = "This model takes a .Suffix"
        comment = "{{/* " + note + " */}}" if go_template else "{# " + note + " #}"
        return comment + template
    return template


def _entry(info: ModelInfo) -> Json:
    name = _with_tag(info.name)
    return {"name": name, "model": name, "digest": info.digest, "details": _details(info)}


def _running(info: ModelInfo, loaded: Loaded) -> Json:
    expires = time.time() + _NEVER_S if loaded.expires is None else loaded.expires
    return _entry(info) | {
        "size": loaded.memory_bytes,
        # A GPU that shares main memory has none of its own.
        "size_vram": (loaded.gpu_bytes or loaded.memory_bytes) if loaded.on_gpu else 0,
        "expires_at": timestamp(expires),
        "context_length": info.context,
    }


def _details(info: ModelInfo) -> Json:
    return {
        "parent_model": "",
        "format": info.format,
        "family": info.architecture,
        "families": [info.architecture],
        "parameter_size": _format_count(info.parameters),
        "quantization_level": info.quant,
    }


def _with_tag(name: str) -> str:
    return name if ":" in name.rpartition("/")[2] else f"{name}:latest"


def _format_count(parameters: int) -> str:
    for unit, size, places in (("B", 10**9, 1), ("M", 10**6, 2), ("K", 10**3, 0)):
        if parameters >= size:
            decimals = places if parameters % size else 0
            return f"{parameters / size:.{decimals}f}{unit}"
    return str(parameters)
