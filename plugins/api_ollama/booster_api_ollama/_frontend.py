"""The frontend maps each of Ollama's URLs to its handler."""

from collections.abc import Sequence
from functools import partial

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from booster_core import BoosterError, Frontend, FrontendSetup, Route

from . import _embeddings, _listings, _management
from ._generation import generate
from ._protocol import Json, json_response
from ._requests import ChatBody, GenerateBody

# The release of Ollama that these routes were compared with. Clients refuse older ones.
_VERSION = "0.24.0"


class OllamaFrontend(Frontend):
    """Ollama's API."""

    def __init__(self, setup: FrontendSetup) -> None:
        self._engine = setup.engine

    def routes(self) -> Sequence[Route]:
        engine = self._engine
        upload_blob = partial(_management.upload_blob, engine)
        return [
            Route("GET", "/", _greet),
            Route("GET", "/api/version", _version),
            Route("POST", "/api/chat", partial(generate, engine, ChatBody)),
            Route("POST", "/api/generate", partial(generate, engine, GenerateBody)),
            Route("GET", "/api/tags", partial(_listings.tags, engine)),
            Route("GET", "/api/ps", partial(_listings.ps, engine)),
            Route("POST", "/api/show", partial(_listings.show, engine)),
            Route("POST", "/api/pull", partial(_management.pull, engine)),
            Route("POST", "/api/create", partial(_management.create, engine)),
            Route("POST", "/api/copy", partial(_management.copy, engine)),
            Route("DELETE", "/api/delete", partial(_management.delete, engine)),
            Route("HEAD", "/api/blobs/{digest}", partial(_management.has_blob, engine)),
            Route("POST", "/api/blobs/{digest}", upload_blob, upload=True),
            Route("POST", "/api/embed", partial(_embeddings.embed, engine)),
            Route("POST", "/api/embeddings", partial(_embeddings.embeddings, engine)),
            Route("POST", "/api/push", _push),
        ]

    def openapi(self) -> Json:
        from ._openapi import fragment  # imported late, since most servers are never asked for it

        return fragment()

    def error_response(self, error: BoosterError, status: int) -> Response:
        message = str(error)
        if status == 404 and "not found" not in message:  # the `ollama` command needs these words
            message = f"not found: {message}"
        return json_response({"error": message}, status)


async def _greet(request: Request) -> Response:
    # Clients that look for a server compare this text.
    return PlainTextResponse("Ollama is running")


async def _version(request: Request) -> Response:
    return json_response({"version": _VERSION})


async def _push(request: Request) -> Response:
    return json_response({"error": "this server does not support pushing models"}, 501)
