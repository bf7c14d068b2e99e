"""Typed clients of the gRPC API, sync and async.

Each method takes a request of `inference_pb2`, and optionally `timeout_s` and `metadata`. A failed
call raises grpc.RpcError. Closing a stream's generator cancels its call.
"""

import re
from collections.abc import AsyncGenerator, Callable, Generator
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, Self, TypeVar, cast

import grpc
from google.protobuf.message import Message

from . import inference_pb2 as pb

__all__ = ["AsyncClient", "Client"]

_Request = TypeVar("_Request", bound=Message)
_Response = TypeVar("_Response", bound=Message)
_Channel = TypeVar("_Channel", grpc.Channel, grpc.aio.Channel)
_Metadata = tuple[tuple[str, str], ...]

_SERVICE = pb.DESCRIPTOR.services_by_name["InferenceService"]
_OPTIONS = [("grpc.max_receive_message_length", -1)]  # embeddings can pass the usual 4 MiB


class _Method(Generic[_Request, _Response]):
    """One method of the service, bound to a channel and an API key."""

    def __init__(self, stub: Callable[..., Any], key: _Metadata) -> None:
        self._stub, self._key = stub, key

    def _start(self, request: _Request, timeout_s: float | None, metadata: _Metadata) -> Any:
        return self._stub(request, timeout=timeout_s, metadata=(*metadata, *self._key))


class _Unary(_Method[_Request, _Response]):
    """A blocking method with one response."""

    def __call__(
        self, request: _Request, *, timeout_s: float | None = None, metadata: _Metadata = ()
    ) -> _Response:
        return cast(_Response, self._start(request, timeout_s, metadata))


class _Stream(_Method[_Request, _Response]):
    """A blocking method with a stream of responses."""

    def __call__(
        self, request: _Request, *, timeout_s: float | None = None, metadata: _Metadata = ()
    ) -> Generator[_Response, None, None]:
        call = self._start(request, timeout_s, metadata)
        try:
            yield from call
        finally:
            call.cancel()


class _AsyncUnary(_Method[_Request, _Response]):
    """An async method with one response."""

    async def __call__(
        self, request: _Request, *, timeout_s: float | None = None, metadata: _Metadata = ()
    ) -> _Response:
        return cast(_Response, await self._start(request, timeout_s, metadata))


class _AsyncStream(_Method[_Request, _Response]):
    """An async method with a stream of responses."""

    async def __call__(
        self, request: _Request, *, timeout_s: float | None = None, metadata: _Metadata = ()
    ) -> AsyncGenerator[_Response, None]:
        call = self._start(request, timeout_s, metadata)
        try:
            async for event in call:
                yield event
        finally:
            call.cancel()


class _BaseClient(Generic[_Channel]):
    """Opens a channel, and binds each method of the service to it under a snake_case name."""

    _library: ModuleType
    _unary: type
    _stream: type

    def __init__(
        self,
        target: str | _Channel = "127.0.0.1:50051",
        *,
        api_key: str | None = None,
        tls: bool | str | PathLike[str] = False,
    ) -> None:
        key = (api_key or "").strip()
        if not (key.isascii() and key.isprintable()):  # grpc's own error would quote the key
            raise ValueError("an API key has only printable ASCII characters")
        metadata = (("authorization", f"Bearer {key}"),) if key else ()
        self._channel = channel = self._open_channel(target, tls)
        for rpc in _SERVICE.methods:
            make_stub = channel.unary_stream if rpc.server_streaming else channel.unary_unary
            encode = getattr(pb, rpc.input_type.name).SerializeToString
            decode = getattr(pb, rpc.output_type.name).FromString
            stub = make_stub(f"/{_SERVICE.full_name}/{rpc.name}", encode, decode)
            kind = self._stream if rpc.server_streaming else self._unary
            setattr(self, re.sub(r"\B(?=[A-Z])", "_", rpc.name).lower(), kind(stub, metadata))

    def _open_channel(self, target: str | _Channel, tls: bool | str | PathLike[str]) -> Any:
        if not isinstance(target, str):
            if tls is not False:
                raise ValueError("a channel has its own credentials; give tls only with an address")
            return target
        if tls is False:
            return self._library.insecure_channel(target, _OPTIONS)
        roots = None if tls is True else Path(tls).read_bytes()
        return self._library.secure_channel(target, grpc.ssl_channel_credentials(roots), _OPTIONS)


class Client(_BaseClient[grpc.Channel]):
    """A blocking client of the inference service.

    `target` is an address, or a channel of your own, which the client will close. `tls` is True to
    trust the usual authorities, or a PEM file of the certificates to trust.
    """

    _library, _unary, _stream = grpc, _Unary, _Stream

    generate: _Unary[pb.GenerateRequest, pb.Answer]
    stream_generate: _Stream[pb.GenerateRequest, pb.Event]
    chat: _Unary[pb.ChatRequest, pb.Answer]
    stream_chat: _Stream[pb.ChatRequest, pb.Event]
    embed: _Unary[pb.EmbedRequest, pb.EmbedResponse]
    rerank: _Unary[pb.RerankRequest, pb.RerankResponse]
    tokenize: _Unary[pb.TokenizeRequest, pb.TokenizeResponse]
    detokenize: _Unary[pb.DetokenizeRequest, pb.DetokenizeResponse]
    list_models: _Unary[pb.ListModelsRequest, pb.ListModelsResponse]
    describe_model: _Unary[pb.DescribeModelRequest, pb.DescribeModelResponse]

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_BaseClient[grpc.aio.Channel]):
    """The asyncio version of Client. Create it inside the event loop that will use it."""

    _library, _unary, _stream = grpc.aio, _AsyncUnary, _AsyncStream

    generate: _AsyncUnary[pb.GenerateRequest, pb.Answer]
    stream_generate: _AsyncStream[pb.GenerateRequest, pb.Event]
    chat: _AsyncUnary[pb.ChatRequest, pb.Answer]
    stream_chat: _AsyncStream[pb.ChatRequest, pb.Event]
    embed: _AsyncUnary[pb.EmbedRequest, pb.EmbedResponse]
    rerank: _AsyncUnary[pb.RerankRequest, pb.RerankResponse]
    tokenize: _AsyncUnary[pb.TokenizeRequest, pb.TokenizeResponse]
    detokenize: _AsyncUnary[pb.DetokenizeRequest, pb.DetokenizeResponse]
    list_models: _AsyncUnary[pb.ListModelsRequest, pb.ListModelsResponse]
    describe_model: _AsyncUnary[pb.DescribeModelRequest, pb.DescribeModelResponse]

    async def close(self) -> None:
        await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
