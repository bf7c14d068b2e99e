"""The frontend maps each URL to its handler. Start with `chat_completions` in `_chat.py`."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from booster_core import BoosterError, Frontend, FrontendSetup, ModelInfo, Route

from ._chat import chat_completions
from ._completions import completions
from ._llama_server.completion import completion, infill
from ._llama_server.model import apply_template, props
from ._parsing import Json
from ._replies import error_json
from ._responses.routes import ResponseRoutes
from ._responses.store import ResponseStore
from ._retrieval import embeddings, rerank
from ._tokens import detokenize, tokenize, tokenizer_info


class OpenAIFrontend(Frontend):
    """The OpenAI API. Every route is served with and without the prefix `/v1`."""

    def __init__(self, setup: FrontendSetup) -> None:
        self._engine = setup.engine
        self._store = ResponseStore(setup)

    def routes(self) -> Sequence[Route]:
        engine = self._engine
        responses = ResponseRoutes(engine, self._store)
        routes = [
            Route("POST", "/chat/completions", partial(chat_completions, engine)),
            Route("POST", "/completions", partial(completions, engine)),
            Route("POST", "/responses", responses.create),
            Route("POST", "/responses/input_tokens", responses.count_tokens),
            Route("GET", "/responses/{id}", responses.get),
            Route("DELETE", "/responses/{id}", responses.delete),
            Route("GET", "/responses/{id}/input_items", responses.input_items),
            Route("POST", "/embeddings", partial(embeddings, engine)),
            Route("POST", "/rerank", partial(rerank, engine)),
            Route("POST", "/tokenize", partial(tokenize, engine)),
            Route("POST", "/detokenize", partial(detokenize, engine)),
            Route("GET", "/tokenizer_info", partial(tokenizer_info, engine)),
            Route("POST", "/completion", partial(completion, engine)),
            Route("POST", "/infill", partial(infill, engine)),
            Route("POST", "/apply-template", partial(apply_template, engine)),
            Route("GET", "/props", partial(props, engine)),
            Route("GET", "/models", self._list_models),
            Route("GET", "/models/{name:path}", self._get_model),
        ]
        return [
            *(Route(route.method, f"/v1{route.path}", route.handler) for route in routes),
            *routes,
            Route("POST", "/v2/rerank", partial(rerank, engine)),  # Cohere's SDK posts here
        ]

    def running(self) -> AbstractAsyncContextManager[object]:
        return self._store.running()

    def openapi(self) -> Json:
        from ._openapi import fragment  # imported late, since most servers are never asked for it

        return fragment()

    def error_response(self, error: BoosterError, status: int) -> Response:
        return JSONResponse(error_json(error, status), status)

    def example(self, url: str) -> str:
        body = '{"messages": [{"role": "user", "content": "Hello!"}]}'
        return f"curl {url}/v1/chat/completions -d '{body}'"

    async def _list_models(self, request: Request) -> Response:
        models = [_model_json(info) for info in await self._engine.models()]
        return JSONResponse({"object": "list", "data": models})

    async def _get_model(self, request: Request) -> Response:
        if not (name := request.path_params["name"]):
            return await self._list_models(request)
        return JSONResponse(_model_json(await self._engine.model(name)))


def _model_json(info: ModelInfo) -> Json:
    return {
        "id": info.name,
        "object": "model",
        "created": info.created,
        "owned_by": "booster",
        "max_model_len": info.context,
    }
