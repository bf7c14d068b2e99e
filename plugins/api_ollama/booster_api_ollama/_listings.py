"""The routes that describe models: tags, ps and show."""

import time

from starlette.requests import Request
from starlette.responses import Response

from booster_core import Engine, Loaded, ModelDetails, ModelInfo

from ._models.names import without_defaults
from ._models.presets import describe, modelfile
from ._wire import Json, NamedBody, json_response, looking_for, read_body, timestamp

# The protocol has no "never". The `ollama` command shows a date this far off as "Forever".
_NEVER_S = 200 * 365 * 86400
_CHAT_TEMPLATE = "tokenizer.chat_template"


async def tags(engine: Engine, request: Request) -> Response:
    # In Booster's order, the default model first: many clients preselect the first.
    models = [
        _entry(info) | {"modified_at": timestamp(info.created), "size": info.size_bytes}
        for info in await engine.models()
    ]
    return json_response({"models": models})


async def ps(engine: Engine, request: Request) -> Response:
    models = [
        _entry(info) | _running(info, info.loaded) for info in await engine.models() if info.loaded
    ]
    return json_response({"models": models})


async def show(engine: Engine, request: Request) -> Response:
    name = (await read_body(request, NamedBody)).named
    with looking_for(name):
        details = await engine.describe(without_defaults(name))
    info, preset = details.info, details.info.preset
    described = describe(preset)
    if_set = {
        "license": described["license"],
        "parameters": described["parameters"],
        "template": _template(described["template"], details),
        "system": preset.system,
        "messages": [{"role": m.role, "content": m.content} for m in preset.messages],
        "warnings": preset.warnings,
    }
    # The `ollama` command prints no field that it does not know, but it does print the Modelfile.
    comments = "".join(f"# Warning: {' '.join(text.split())}\n" for text in preset.warnings)
    always = {
        "modelfile": comments + modelfile(_tagged(info.name), preset),
        "details": _details(info),
        "model_info": _model_info(details),
        "tensors": [
            {"name": tensor, "type": kind, "shape": shape[::-1]}
            for tensor, (kind, shape) in details.tensors.items()
        ],
        "capabilities": _capabilities(details),
        "modified_at": timestamp(info.created),
    }
    return json_response({key: value for key, value in if_set.items() if value} | always)


def _capabilities(details: ModelDetails) -> list[str]:
    if details.info.task != "generate":
        return ["embedding"] if details.info.task == "embed" else []
    able = {
        "completion": True,
        "tools": True,  # a template that knows none gets a generic format
        "insert": details.takes_suffix,
        "vision": details.info.takes_images,
        "thinking": details.reasons,
    }
    return [name for name in able if able[name]]


def _model_info(details: ModelDetails) -> Json:
    return {
        # They are float32, and would otherwise show as 9.999999747e-06.
        key: float(f"{value:.7g}") if isinstance(value, float) else value
        for key, value in details.metadata.items()
        if key not in (_CHAT_TEMPLATE, "general.name")
    } | {"general.parameter_count": details.info.parameters}


def _template(go_template: str, details: ModelDetails) -> str:
    template = go_template or str(details.metadata.get(_CHAT_TEMPLATE, ""))
    if details.takes_suffix and ".Suffix" not in template:
        # Continue asks to fill in the middle only if it finds that word.
        note = "This model takes a .Suffix"
        return ("{{/* %s */}}" if go_template else "{# %s #}") % note + template
    return template


def _entry(info: ModelInfo) -> Json:
    name = _tagged(info.name)
    return {"name": name, "model": name, "digest": info.digest, "details": _details(info)}


def _running(info: ModelInfo, loaded: Loaded) -> Json:
    expires = time.time() + _NEVER_S if loaded.expires is None else loaded.expires
    return {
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
        "parameter_size": _count(info.parameters),
        "quantization_level": info.quant,
    }


def _tagged(name: str) -> str:
    return name if ":" in name.rpartition("/")[2] else f"{name}:latest"


def _count(parameters: int) -> str:
    for unit, size, places in (("B", 10**9, 1), ("M", 10**6, 2), ("K", 10**3, 0)):
        if parameters >= size:
            return f"{parameters / size:.{places if parameters % size else 0}f}{unit}"
    return str(parameters)
