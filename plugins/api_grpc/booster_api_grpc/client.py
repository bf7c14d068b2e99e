"""Typed clients of the gRPC API, sync and async.

Each method takes a request of `inference_pb2`, and optionally `timeout_s` and `metadata`. A failed
call raises grpc.RpcError. Closing a stream's generator cancels its call.
"""

from collections.abc import AsyncGenerator, Callable, Generator
from os import PathLike
from pathlib import Path
from typing import Any, Generic, Self, TypeVar, cast

import grpc
from google.protobuf.message import Message

from . import inference_pb2 as pb

__all__ = ["AsyncClient", "Client"]

_Request = TypeVar("_Request", bound=Message)
_Response = TypeVar("_Response", bound=Message)
_Channel = TypeVar("_Channel", grpc.Channel, grpc.aio.Channel)
_Metadata = tuple[tuple[str, str], ...]

_DEFAULT_ADDRESS = "127.0.0.1:50051"
_PATH = "/booster.v1.InferenceService/"
_OPTIONS = [("grpc.max_receive_message_length", -1)]  # embeddings can pass the usual 4 MiB


class Client:
    """A blocking client of the inference service.

    `target` is an address, or a channel of your own, which the client will close. `tls` is True to
    trust the usual authorities, or a PEM file of the certificates to trust.
    """

    def __init__(
        self,
        target: str | grpc.Channel = _DEFAULT_ADDRESS,
        *,
        api_key: str | None = None,
        tls: bool | str | PathLike[str] = False,
    ) -> None:
        key = _key_metadata(api_key)
        channel = _open_channel(target, tls, grpc.insecure_channel, grpc.secure_channel)
        self._channel = channel
        self.generate = _Unary(channel, key, "Generate", pb.GenerateRequest, pb.Answer)
        self.stream_generate = _Stream(channel, key, "StreamGenerate", pb.GenerateRequest, pb.Event)
        self.chat = _Unary(channel, key, "Chat", pb.ChatRequest, pb.Answer)
        self.stream_chat = _Stream(channel, key, "StreamChat", pb.ChatRequest, pb.Event)
        self.embed = _Unary(channel, key, "Embed", pb.EmbedRequest, pb.EmbedResponse)
        self.rerank = _Unary(channel, key, "Rerank", pb.RerankRequest, pb.RerankResponse)
        self.tokenize = _Unary(channel, key, "Tokenize", pb.TokenizeRequest, pb.TokenizeResponse)
        self.detokenize = _Unary(
            channel, key, "Detokenize", pb.DetokenizeRequest, pb.DetokenizeResponse
        )
        self.list_models = _Unary(
            channel, key, "ListModels", pb.ListModelsRequest, pb.ListModelsResponse
        )
        self.describe_model = _Unary(
            channel, key, "DescribeModel", pb.DescribeModelRequest, pb.DescribeModelResponse
        )

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient:
    """The asyncio version of Client. Create it inside the event loop that will use it."""

    def __init__(
        self,
        target: str | grpc.aio.Channel = _DEFAULT_ADDRESS,
        *,
        api_key: str | None = None,
        tls: bool | str | PathLike[str] = False,
    ) -> None:
        key = _key_metadata(api_key)
        channel = _open_channel(target, tls, grpc.aio.insecure_channel, grpc.aio.secure_channel)
        self._channel = channel
        self.generate = _AsyncUnary(channel, key, "Generate", pb.GenerateRequest, pb.Answer)
        self.stream_generate = _AsyncStream(
            channel, key, "StreamGenerate", pb.GenerateRequest, pb.Event
        )
        self.chat = _AsyncUnary(channel, key, "Chat", pb.ChatRequest, pb.Answer)
        self.stream_chat = _AsyncStream(channel, key, "StreamChat", pb.ChatRequest, pb.Event)
        self.embed = _AsyncUnary(channel, key, "Embed", pb.EmbedRequest, pb.EmbedResponse)
        self.rerank = _AsyncUnary(channel, key, "Rerank", pb.RerankRequest, pb.RerankResponse)
        self.tokenize = _AsyncUnary(
            channel, key, "Tokenize", pb.TokenizeRequest, pb.TokenizeResponse
        )
        self.detokenize = _AsyncUnary(
            channel, key, "Detokenize", pb.DetokenizeRequest, pb.DetokenizeResponse
        )
        self.list_models = _AsyncUnary(
            channel, key, "ListModels", pb.ListModelsRequest, pb.ListModelsResponse
        )
        self.describe_model = _AsyncUnary(
            channel, key, "DescribeModel", pb.DescribeModelRequest, pb.DescribeModelResponse
        )

    async def close(self) -> None:
        await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _key_metadata(api_key: str | None) -> _Metadata:
    if not (key := (api_key or "").strip()):
        return ()
    if not (key.isascii() and key.isprintable()):  # grpc's own error would quote the key
        raise ValueError("an API key has only printable ASCII characters")
    return (("authorization", f"Bearer {key}"),)


def _open_channel(
    target: str | _Channel,
    tls: bool | str | PathLike[str],
    plain: Callable[..., _Channel],
    secure: Callable[..., _Channel],
) -> _Channel:
    if not isinstance(target, str):
        if tls is not False:
            raise ValueError("a channel has its own credentials; give tls only with an address")
        return target
    if tls is False:
        return plain(target, _OPTIONS)
    roots = None if tls is True else Path(tls).read_bytes()
    return secure(target, grpc.ssl_channel_credentials(roots), _OPTIONS)


class _Method(Generic[_Request, _Response]):
    """One method of the service, bound to a channel and an API key."""

    def __init__(
        self,
        channel: grpc.Channel | grpc.aio.Channel,
        key: _Metadata,
        name: str,
        request: type[_Request],
        response: type[_Response],
    ) -> None:
        self._key = key
        make_stub: Any = channel.unary_stream if response is pb.Event else channel.unary_unary
        self._stub = make_stub(_PATH + name, request.SerializeToString, response.FromString)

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
