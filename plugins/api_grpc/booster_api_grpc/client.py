"""Typed clients of the gRPC API, sync and async.

Each method takes a request of `inference_pb2`, and optionally `timeout_s` and `metadata`. A failed
call raises grpc.RpcError. Closing a stream's generator cancels its call.
"""

from collections.abc import AsyncGenerator, Callable, Generator
from os import PathLike
from pathlib import Path
from typing import Generic, Self, TypeVar

import grpc
from google.protobuf.message import Message

from . import inference_pb2 as pb

__all__ = ["AsyncClient", "Client"]

_Request = TypeVar("_Request", bound=Message)
_Response = TypeVar("_Response", bound=Message)
_Channel = TypeVar("_Channel", grpc.Channel, grpc.aio.Channel)
_Metadata = tuple[tuple[str, str], ...]

_ADDRESS = "127.0.0.1:50051"
_PATH = "/booster.v1.InferenceService/"
_OPTIONS = [("grpc.max_receive_message_length", -1)]  # embeddings can pass the usual 4 MiB


class Client:
    """Give an address, or a channel with credentials or options of your own. It closes either.

    `tls` is True to trust the usual authorities, or a PEM file of the certificates to trust.
    """

    def __init__(
        self,
        target: str | grpc.Channel = _ADDRESS,
        *,
        api_key: str | None = None,
        tls: bool | str | PathLike[str] = False,
    ) -> None:
        key = _key_metadata(api_key)
        channel = _open(target, tls, grpc.insecure_channel, grpc.secure_channel)
        self._channel = channel
        self.generate = _Unary(channel, key, "Generate", pb.GenerateRequest, pb.Answer)
        self.stream_generate = _Stream(channel, key, "StreamGenerate", pb.GenerateRequest)
        self.chat = _Unary(channel, key, "Chat", pb.ChatRequest, pb.Answer)
        self.stream_chat = _Stream(channel, key, "StreamChat", pb.ChatRequest)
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
    """As Client. Make it inside the event loop that uses it."""

    def __init__(
        self,
        target: str | grpc.aio.Channel = _ADDRESS,
        *,
        api_key: str | None = None,
        tls: bool | str | PathLike[str] = False,
    ) -> None:
        key = _key_metadata(api_key)
        channel = _open(target, tls, grpc.aio.insecure_channel, grpc.aio.secure_channel)
        self._channel = channel
        self.generate = _AsyncUnary(channel, key, "Generate", pb.GenerateRequest, pb.Answer)
        self.stream_generate = _AsyncStream(channel, key, "StreamGenerate", pb.GenerateRequest)
        self.chat = _AsyncUnary(channel, key, "Chat", pb.ChatRequest, pb.Answer)
        self.stream_chat = _AsyncStream(channel, key, "StreamChat", pb.ChatRequest)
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
    if not (key.isascii() and key.isprintable()):  # grpc's own error would quote it
        raise ValueError("an API key has only printable ASCII characters")
    return (("authorization", f"Bearer {key}"),)


def _open(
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


class _Unary(Generic[_Request, _Response]):
    def __init__(
        self,
        channel: grpc.Channel,
        key: _Metadata,
        name: str,
        request: type[_Request],
        response: type[_Response],
    ) -> None:
        self._key = key
        self._call = channel.unary_unary(
            _PATH + name, request.SerializeToString, response.FromString
        )

    def __call__(
        self, request: _Request, *, timeout_s: float | None = None, metadata: _Metadata = ()
    ) -> _Response:
        return self._call(request, timeout=timeout_s, metadata=(*metadata, *self._key))


class _Stream(Generic[_Request]):
    def __init__(
        self, channel: grpc.Channel, key: _Metadata, name: str, request: type[_Request]
    ) -> None:
        self._key = key
        self._call = channel.unary_stream(
            _PATH + name, request.SerializeToString, pb.Event.FromString
        )

    def __call__(
        self, request: _Request, *, timeout_s: float | None = None, metadata: _Metadata = ()
    ) -> Generator[pb.Event, None, None]:
        call = self._call(request, timeout=timeout_s, metadata=(*metadata, *self._key))
        try:
            yield from call
        finally:
            call.cancel()


class _AsyncUnary(Generic[_Request, _Response]):
    def __init__(
        self,
        channel: grpc.aio.Channel,
        key: _Metadata,
        name: str,
        request: type[_Request],
        response: type[_Response],
    ) -> None:
        self._key = key
        self._call = channel.unary_unary(
            _PATH + name, request.SerializeToString, response.FromString
        )

    async def __call__(
        self, request: _Request, *, timeout_s: float | None = None, metadata: _Metadata = ()
    ) -> _Response:
        return await self._call(request, timeout=timeout_s, metadata=(*metadata, *self._key))


class _AsyncStream(Generic[_Request]):
    def __init__(
        self, channel: grpc.aio.Channel, key: _Metadata, name: str, request: type[_Request]
    ) -> None:
        self._key = key
        self._call = channel.unary_stream(
            _PATH + name, request.SerializeToString, pb.Event.FromString
        )

    async def __call__(
        self, request: _Request, *, timeout_s: float | None = None, metadata: _Metadata = ()
    ) -> AsyncGenerator[pb.Event, None]:
        call = self._call(request, timeout=timeout_s, metadata=(*metadata, *self._key))
        try:
            async for event in call:
                yield event
        finally:
            call.cancel()
