"""A client of Booster's gRPC API, which asks for the same work as the OpenAI one.

It learns the schema from the server's reflection, so it needs no generated code.
"""

import contextlib
import json
import os
import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import grpc
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from ._client import NotReady, Reply, Request, ServerError, Watcher, check_vectors, error_text

_SERVICE = "booster.v1.InferenceService"
_TIMEOUT_S = 3600
_OPTIONS = [
    ("grpc.enable_http_proxy", 0),  # as over HTTP, no proxy is timed
    ("grpc.max_receive_message_length", -1),
    # While a server starts, grpc would wait ever longer between attempts.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 100),
]


class _WithMetadata(grpc.StreamStreamClientInterceptor):
    """An interceptor that adds the API key to reflection calls, which take no metadata."""

    def __init__(self, metadata: tuple[tuple[str, str], ...]) -> None:
        self._metadata = metadata

    def intercept_stream_stream(
        self, continuation: Any, client_call_details: Any, request_iterator: Any
    ) -> Any:
        return continuation(client_call_details._replace(metadata=self._metadata), request_iterator)


def _open_channel(url: str) -> grpc.Channel:
    parts = urlsplit(url)
    if parts.scheme == "grpc":
        return grpc.insecure_channel(parts.netloc, _OPTIONS)
    try:
        trusted = os.environ.get("SSL_CERT_FILE")  # as for https
        roots = Path(trusted).read_bytes() if trusted else None
    except OSError as error:
        raise ServerError(f"SSL_CERT_FILE cannot be read: {error.strerror}") from None
    return grpc.secure_channel(parts.netloc, grpc.ssl_channel_credentials(roots), _OPTIONS)


class GrpcClient:
    """A Client for a `grpc://` or `grpcs://` URL."""

    def __init__(self, url: str, model: str | None = None, api_key: str | None = None) -> None:
        self._channel = _open_channel(url)
        self._model = model
        self._api_key = api_key
        self._metadata = (("authorization", f"Bearer {api_key}"),) if api_key else ()

    def model(self) -> str:
        with self._errors():
            _ = self._methods  # fetch the schema now, so that no timed request includes that
            if self._model is None:
                listed = self._call("ListModels")
                if not listed.models:
                    raise ServerError("it lists no model; load one, or name one with --model")
                self._model = listed.models[0].name
        return self._model

    def chat(self, request: Request, watcher: Watcher | None = None) -> Reply:
        turns = (("ROLE_SYSTEM", request.system), ("ROLE_USER", request.user))
        fields = {
            "model": self.model(),
            "messages": [{"role": role, "content": text} for role, text in turns if text],
            "max_tokens": request.max_tokens,
            "sampling": request.sampling,
            "constraint": {"json_schema": json.dumps(request.schema)} if request.schema else None,
        }
        reply = Reply(request, time.perf_counter())
        with self._errors(), contextlib.ExitStack() as stack:
            events = self._call("StreamChat", **fields)
            stack.callback(events.cancel)
            for event in events:
                at = time.perf_counter()
                if text := event.reasoning.text or event.text.text:
                    reply.chunks.append((at, text))
                    reply.answer += event.text.text
                    if watcher and not watcher(at):
                        reply.ended = at
                        return reply
                elif event.HasField("finished"):
                    reply.ended = at
                    reply.prompt_tokens = event.finished.usage.prompt_tokens
                    reply.cached_tokens = event.finished.usage.cached_tokens
                    reply.output_tokens = event.finished.usage.output_tokens
        if not reply.ended:
            raise ServerError("its stream broke off before it had finished")
        return reply

    def embed(self, texts: Sequence[str]) -> Reply:
        model = self.model()
        reply = Reply(Request(" ".join(texts), max_tokens=0), time.perf_counter())
        with self._errors():
            answer = self._call("Embed", model=model, texts=texts)
        reply.ended = time.perf_counter()
        reply.prompt_tokens = answer.prompt_tokens
        check_vectors([each.values for each in answer.embeddings], len(texts))
        return reply

    def close(self) -> None:
        self._channel.close()

    @cached_property
    def _methods(self) -> Any:
        keyed = grpc.intercept_channel(self._channel, _WithMetadata(self._metadata))
        pool = DescriptorPool(ProtoReflectionDescriptorDatabase(keyed))
        try:
            return pool.FindServiceByName(_SERVICE).methods_by_name
        except KeyError:
            raise ServerError(f"it does not serve {_SERVICE}") from None

    def _call(self, name: str, **fields: Any) -> Any:
        method = self._methods[name]
        request_type = GetMessageClass(method.input_type)
        response_type = GetMessageClass(method.output_type)
        channel = self._channel
        stub: Any = channel.unary_stream if method.server_streaming else channel.unary_unary
        call = stub(f"/{_SERVICE}/{name}", request_type.SerializeToString, response_type.FromString)
        return call(request_type(**fields), timeout=_TIMEOUT_S, metadata=self._metadata)

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            kind = NotReady if error.code() == grpc.StatusCode.UNAVAILABLE else ServerError
            shown = error_text(error.details() or "", self._api_key)
            if error.code() == grpc.StatusCode.UNAUTHENTICATED:
                shown += "; give its key with --api-key-env"
            raise kind(f"{error.code().name}: {shown}") from None
