"""Typed clients of the gRPC API, sync and async.

Each method takes a request of `inference_pb2`, and optionally `timeout_s` and `metadata`. A failed
call raises grpc.RpcError. Closing a stream's generator cancels its call.
"""

from collections.abc import AsyncGenerator, Generator
from typing import Generic, Self, TypeVar

import grpc
from google.protobuf.message import Message

from . import inference_pb2 as pb

__all__ = ["AsyncClient", "Client"]

_Request = TypeVar("_Request", bound=Message)
_Response = TypeVar("_Response", bound=Message)
_Metadata = tuple[tuple[str, str], ...]

_ADDRESS = "127.0.0.1:50051"
_PATH = "/booster.v1.InferenceService/"
_OPTIONS = [("grpc.max_receive_message_length", -1)]  # embeddings can pass the usual 4 MiB


class Client:
    """Give an address, or a channel with credentials or options of your own. It closes either."""

    def __init__(self, target: str | grpc.Channel = _ADDRESS) -> None:
        channel = grpc.insecure_channel(target, _OPTIONS) if isinstance(target, str) else target
        self._channel = channel
        self.generate = _Unary(channel, "Generate", pb.GenerateRequest, pb.Answer)
        self.stream_generate = _Stream(channel, "StreamGenerate", pb.GenerateRequest)
        self.chat = _Unary(channel, "Chat", pb.ChatRequest, pb.Answer)
        self.stream_chat = _Stream(channel, "StreamChat", pb.ChatRequest)
        self.embed = _Unary(channel, "Embed", pb.EmbedRequest, pb.EmbedResponse)
        self.rerank = _Unary(channel, "Rerank", pb.RerankRequest, pb.RerankResponse)
        self.tokenize = _Unary(channel, "Tokenize", pb.TokenizeRequest, pb.TokenizeResponse)
        self.detokenize = _Unary(channel, "Detokenize", pb.DetokenizeRequest, pb.DetokenizeResponse)
        self.list_models = _Unary(
            channel, "ListModels", pb.ListModelsRequest, pb.ListModelsResponse
        )
        self.describe_model = _Unary(
            channel, "DescribeModel", pb.DescribeModelRequest, pb.DescribeModelResponse
        )

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient:
    """As Client. Make it inside the event loop that uses it."""

    def __init__(self, target: str | grpc.aio.Channel = _ADDRESS) -> None:
        channel = grpc.aio.insecure_channel(target, _OPTIONS) if isinstance(target, str) else target
        self._channel = channel
        self.generate = _AsyncUnary(channel, "Generate", pb.GenerateRequest, pb.Answer)
        self.stream_generate = _AsyncStream(channel, "StreamGenerate", pb.GenerateRequest)
        self.chat = _AsyncUnary(channel, "Chat", pb.ChatRequest, pb.Answer)
        self.stream_chat = _AsyncStream(channel, "StreamChat", pb.ChatRequest)
        self.embed = _AsyncUnary(channel, "Embed", pb.EmbedRequest, pb.EmbedResponse)
        self.rerank = _AsyncUnary(channel, "Rerank", pb.RerankRequest, pb.RerankResponse)
        self.tokenize = _AsyncUnary(channel, "Tokenize", pb.TokenizeRequest, pb.TokenizeResponse)
        self.detokenize = _AsyncUnary(
            channel, "Detokenize", pb.DetokenizeRequest, pb.DetokenizeResponse
        )
        self.list_models = _AsyncUnary(
            channel, "ListModels", pb.ListModelsRequest, pb.ListModelsResponse
        )
        self.describe_model = _AsyncUnary(
            channel, "DescribeModel", pb.DescribeModelRequest, pb.DescribeModelResponse
        )

    async def close(self) -> None:
        await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class _Unary(Generic[_Request, _Response]):
    def __init__(
        self, channel: grpc.Channel, name: str, request: type[_Request], response: type[_Response]
    ) -> None:
        self._call = channel.unary_unary(
            _PATH + name, request.SerializeToString, response.FromString
        )

    def __call__(
        self, request: _Request, *, timeout_s: float | None = None, metadata: _Metadata = ()
    ) -> _Response:
        return self._call(request, timeout=timeout_s, metadata=metadata)


class _Stream(Generic[_Request]):
    def __init__(self, channel: grpc.Channel, name: str, request: type[_Request]) -> None:
        self._call = channel.unary_stream(
            _PATH + name, request.SerializeToString, pb.Event.FromString
        )

    def __call__(
        self, request: _Request, *, timeout_s: float | None = None, metadata: _Metadata = ()
    ) -> Generator[pb.Event, None, None]:
        call = self._call(request, timeout=timeout_s, metadata=metadata)
        try:
            yield from call
        finally:
            call.cancel()


class _AsyncUnary(Generic[_Request, _Response]):
    def __init__(
        self,
        channel: grpc.aio.Channel,
        name: str,
        request: type[_Request],
        response: type[_Response],
    ) -> None:
        self._call = channel.unary_unary(
            _PATH + name, request.SerializeToString, response.FromString
        )

    async def __call__(
        self, request: _Request, *, timeout_s: float | None = None, metadata: _Metadata = ()
    ) -> _Response:
        return await self._call(request, timeout=timeout_s, metadata=metadata)


class _AsyncStream(Generic[_Request]):
    def __init__(self, channel: grpc.aio.Channel, name: str, request: type[_Request]) -> None:
        self._call = channel.unary_stream(
            _PATH + name, request.SerializeToString, pb.Event.FromString
        )

    async def __call__(
        self, request: _Request, *, timeout_s: float | None = None, metadata: _Metadata = ()
    ) -> AsyncGenerator[pb.Event, None]:
        call = self._call(request, timeout=timeout_s, metadata=metadata)
        try:
            async for event in call:
                yield event
        finally:
            call.cancel()
