"""Sends a request to its model's upstream server, and turns that server's failures into errors."""

import json
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import httpx2
import numpy as np

from booster_core import (
    BoosterError,
    ContextExceeded,
    Embeddings,
    EmbedRequest,
    Event,
    GenerateRequest,
    InvalidRequest,
    InvalidSettings,
    ModelProvider,
    ModelProviderSetup,
    ProvidedModel,
    Started,
    TooManyRequests,
    Unavailable,
    current_caller,
    offload,
    read_text,
)

from ._bodies import Json, request_body
from ._chunks import ChunkReader
from ._options import Upstream

logger = logging.getLogger(__name__)

_CONNECT_S = 10
_MAX_ERROR_BYTES = 64 << 10
_MAX_VECTORS_BYTES = 256 << 20
_REFUSALS = (400, 413, 422)  # with these, the request itself is at fault
_PASSED_HEADERS = ("traceparent", "tracestate")


class Relay(ModelProvider):
    """A client's own key never goes upstream, and the upstream's never comes back in an error."""

    def __init__(self, setup: ModelProviderSetup) -> None:
        self._upstreams: dict[str, Upstream] = setup.options.models
        shown = {"context", "task", "takes_images", "takes_suffix", "reasons"}
        self._models = [
            ProvidedModel(name=name, **upstream.model_dump(include=shown))
            for name, upstream in self._upstreams.items()
        ]
        self._keys = {name: _read_key(upstream) for name, upstream in self._upstreams.items()}

    def models(self) -> Sequence[ProvidedModel]:
        return self._models

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        # The server's own limits bound the requests, so none need wait for a connection here.
        async with httpx2.AsyncClient(limits=httpx2.Limits(max_connections=None)) as self._http:
            yield

    async def check(self, request: GenerateRequest) -> None:
        await offload(request_body, request, self._upstreams[str(request.model)])

    async def generate(self, request: GenerateRequest) -> AsyncGenerator[Event, None]:
        name = str(request.model)
        body = await offload(request_body, request, self._upstreams[name])
        reader = ChunkReader(request)
        has_started = False
        async with self._post(
            name, "chat/completions" if request.messages else "completions", body
        ) as response:
            async for sent in httpx2.EventSource(response):
                if sent.data == "[DONE]":
                    break
                chunk = json.loads(sent.data or "{}")
                if error := chunk.get("error"):
                    raise Unavailable(f"{name}'s server failed: {self._message(name, error)}")
                if not has_started:  # the prompt's length is known only at the end
                    has_started = True
                    yield Started(
                        model=name, prompt_tokens=0, context=self._upstreams[name].context
                    )
                for event in reader.read(chunk):
                    yield event
            ends = list(reader.finish())
        for event in ends:
            yield event

    async def embed(self, request: EmbedRequest) -> Embeddings:
        name = str(request.model)
        if request.tokens or request.max_input_tokens:
            field = "tokens" if request.tokens else "max_input_tokens"
            raise InvalidRequest(f"{field}: cannot be relayed; send whole texts", field)
        body = {"model": self._upstreams[name].model or name, "input": request.texts}
        async with self._post(name, "embeddings", body) as response:
            data = await _read(response, _MAX_VECTORS_BYTES)
            answer = await offload(json.loads, data, size_bytes=len(data))
            rows = {row["index"]: row["embedding"] for row in answer["data"]}
            vectors = np.array([rows[at] for at in range(len(request.texts))], np.float32)
            prompt_tokens = int((answer.get("usage") or {}).get("prompt_tokens") or 0)
            width = vectors.shape[1]
        if (request.dimensions or 0) > width:
            raise InvalidRequest(f"dimensions: this model has only {width}", "dimensions")
        vectors = vectors[:, : request.dimensions]
        if request.normalize:
            vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return Embeddings(model=name, vectors=vectors, prompt_tokens=prompt_tokens)

    @asynccontextmanager
    async def _post(self, name: str, route: str, body: Json) -> AsyncIterator[httpx2.Response]:
        """A successful response. What goes wrong while the block reads it is Unavailable too."""
        upstream, caller = self._upstreams[name], current_caller()
        base = httpx2.URL(str(upstream.url))
        url = base.copy_with(path=f"{base.path.rstrip('/')}/{route}")
        passed = {key: caller.headers.get(key, "") for key in _PASSED_HEADERS}
        passed["x-request-id"] = caller.request_id
        headers = {key: value for key, value in passed.items() if value and value.isascii()}
        if key := self._keys[name]:
            headers["authorization"] = f"Bearer {key}"
        timeout = httpx2.Timeout(upstream.timeout_s, connect=_CONNECT_S)
        try:
            async with self._http.stream(
                "POST", url, json=body, headers=headers, timeout=timeout
            ) as response:
                if response.status_code != 200:
                    raise await self._refusal(name, response)
                yield response
        except httpx2.TimeoutException:
            raise Unavailable(f"{name}'s server did not answer in time; try again") from None
        except (httpx2.HTTPError, ValueError, LookupError, TypeError, AttributeError) as error:
            logger.warning("relaying %s to %s failed: %.300r", name, base.host, error)
            problem = f"{name}'s server cannot be reached, or did not answer in full"
            raise Unavailable(f"{problem}; this server's log has the cause") from None

    async def _refusal(self, name: str, response: httpx2.Response) -> BoosterError:
        status, error = response.status_code, None
        with suppress(ValueError, AttributeError):
            answer = json.loads(await _read(response, _MAX_ERROR_BYTES))
            error = answer.get("error") or answer
        if status in _REFUSALS:
            is_too_long = isinstance(error, dict) and error.get("code") == "context_length_exceeded"
            kind = ContextExceeded if is_too_long else InvalidRequest
            return kind(f"{name}'s server refused the request: {self._message(name, error)}")
        if status == 429:
            wait = response.headers.get("retry-after", "")
            wait_s = int(wait) if wait.isdecimal() and len(wait) < 6 else 1
            return TooManyRequests(f"{name}'s server is busy; try again later", wait_s)
        # The caller can mend no other failure, whose text may also speak of the upstream's account.
        logger.warning("%s's server answered with %d: %r", name, status, self._message(name, error))
        return Unavailable(
            f"{name}'s server answered with status {status}; this server's log has more"
        )

    def _message(self, name: str, error: Any) -> str:
        text = str(
            (error.get("message") if isinstance(error, dict) else error) or "no reason given"
        )
        return (text.replace(self._keys[name], "REDACTED") if self._keys[name] else text)[:500]


async def _read(response: httpx2.Response, most_bytes: int) -> bytearray:
    data = bytearray()
    async for chunk in response.aiter_bytes():
        data += chunk
        if len(data) > most_bytes:
            raise ValueError(f"the answer is larger than {most_bytes} bytes")
    return data


def _read_key(upstream: Upstream) -> str:
    if upstream.key_file is None:
        return ""
    key = read_text(upstream.key_file.expanduser()).strip()
    if not (key.isascii() and key.isprintable() and key) or " " in key:
        raise InvalidSettings(f"{upstream.key_file} should hold one key, and nothing else")
    return key
