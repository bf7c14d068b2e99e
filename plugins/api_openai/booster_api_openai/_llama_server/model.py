"""This module serves llama-server's `GET /props` and `POST /apply-template`."""

from starlette.requests import Request
from starlette.responses import Response

from booster_core import Engine, large_json_response, offload, read_json

from .._chat_request import parse_chat
from .._parsing import client_paths

_SAMPLING_NAMES = {"repetition_penalty": "repeat_penalty", "repetition_window": "repeat_last_n"}


async def props(engine: Engine, request: Request) -> Response:
    """Describe a model without loading it. The path of its file is not the client's business."""
    details = await engine.describe(request.query_params.get("model"))
    info = details.info
    sampling = details.sampling.model_dump(exclude={"options", "logit_bias"}, exclude_none=True)
    params = {_SAMPLING_NAMES.get(name, name): value for name, value in sampling.items()}
    params |= params.pop("processor_options", {})
    answer = {
        "default_generation_settings": {"n_ctx": info.context, "params": params},
        "total_slots": info.loaded.sequences if info.loaded else 1,
        "model_alias": info.name,
        "model_path": info.name,
        "chat_template": details.chat_template,
        "modalities": {"vision": info.takes_images, "audio": False},
        "is_sleeping": info.loaded is None,
    }
    return await large_json_response(answer)


async def apply_template(engine: Engine, request: Request) -> Response:
    data = await read_json(request)
    with client_paths() as paths:
        chat = await offload(parse_chat, data, paths)
        return await large_json_response({"prompt": await engine.render_prompt(chat.request)})
