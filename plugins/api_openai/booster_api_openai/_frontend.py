"""The routes."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from booster_core import BoosterError, Frontend, FrontendSetup, ModelInfo, Route

from ._bodies import Json
from ._completions.routes import Completions
from ._embeddings import embeddings
from ._errors import error_body
from ._infill import infill
from ._rerank import rerank
from ._responses.database import Database
from ._responses.routes import Responses
from ._responses.store import Store
from ._tokens import detokenize, tokenize


class OpenAIFrontend(Frontend):
    def __init__(self, setup: FrontendSetup) -> None:
        self._engine = setup.engine
        self._store = Store(setup.engine, Database(setup.folder, setup.server_id), setup.options)

    def routes(self) -> Sequence[Route]:
        engine = self._engine
        completions, responses = Completions(engine), Responses(engine, self._store)
        routes = [
            Route("POST", "/chat/completions", completions.chat),
            Route("POST", "/completions", completions.complete),
            Route("POST", "/responses", responses.create),
            Route("POST", "/responses/input_tokens", responses.count),
            Route("GET", "/responses/{id}", responses.get),
            Route("DELETE", "/responses/{id}", responses.delete),
            Route("GET", "/responses/{id}/input_items", responses.input_items),
            Route("POST", "/embeddings", partial(embeddings, engine)),
            Route("POST", "/rerank", partial(rerank, engine)),
            Route("POST", "/tokenize", partial(tokenize, engine)),
            Route("POST", "/detokenize", partial(detokenize, engine)),
            Route("POST", "/infill", partial(infill, engine)),
            Route("GET", "/models", self._models),
            Route("GET", "/models/{name:path}", self._model),
        ]
        return [
            *(Route(route.method, f"/v1{route.path}", route.handler) for route in routes),
            *routes,
            Route("POST", "/v2/rerank", partial(rerank, engine)),  # where Cohere's SDK looks
        ]

    def running(self) -> AbstractAsyncContextManager[object]:
        return self._store.running()

    def openapi(self) -> Json:
        from ._openapi import fragment  # most servers are never asked

        return fragment()

    def error_response(self, error: BoosterError, status: int) -> Response:
        return JSONResponse(error_body(error, status), status)

    def example(self, url: str) -> str:
        body = '{"messages": [{"role": "user", "content": "Hello!"}]}'
        return f"curl {url}/v1/chat/completions -d '{body}'"

    async def _models(self, request: Request) -> Response:
        models = [_describe(info) for info in await self._engine.models()]
        return JSONResponse({"object": "list", "data": models})

    async def _model(self, request: Request) -> Response:
        if not (name := request.path_params["name"]):
            return await self._models(request)
        return JSONResponse(_describe(await self._engine.model(name)))


def _describe(info: ModelInfo) -> Json:
    return {
        "id": info.name,
        "object": "model",
        "created": info.created,
        "owned_by": "booster",
        "max_model_len": info.context,
    }
