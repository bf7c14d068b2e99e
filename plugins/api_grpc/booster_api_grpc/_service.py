"""The methods of booster.v1.InferenceService, each of which translates a call to the Engine."""

import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import Message

from booster_core import Engine, Event, InvalidRequest, offload, read_ahead

from . import _replies as replies
from . import _requests as requests
from . import inference_pb2 as pb
from ._interceptor import Context
from ._requests import Fields, decode

SERVICE = pb.DESCRIPTOR.services_by_name["InferenceService"]

Method = Callable[[Fields], Awaitable[Message | AsyncGenerator[Event, None]]]
"""A method takes a decoded request, and returns the response or the events to stream."""


class Service:
    """The implementation of InferenceService on an Engine. Its methods have the schema's names."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def handler(self) -> grpc.GenericRpcHandler:
        handlers: dict[str, grpc.RpcMethodHandler[Any, Any]] = {}
        for rpc in SERVICE.methods:
            serve = partial(_serve, getattr(self, rpc.name), getattr(pb, rpc.input_type.name))
            make_handler = grpc.unary_unary_rpc_method_handler
            if rpc.server_streaming:
                make_handler = grpc.unary_stream_rpc_method_handler
            serialize = getattr(pb, rpc.output_type.name).SerializeToString
            handlers[rpc.name] = make_handler(serve, response_serializer=serialize)
        return grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)

    async def Generate(self, fields: Fields) -> pb.Answer:
        return await replies.answer(await self.StreamGenerate(fields))

    async def StreamGenerate(self, fields: Fields) -> AsyncGenerator[Event, None]:
        return self._engine.generate(await offload(requests.generate_request, fields))

    async def Chat(self, fields: Fields) -> pb.Answer:
        return await replies.answer(await self.StreamChat(fields))

    async def StreamChat(self, fields: Fields) -> AsyncGenerator[Event, None]:
        return self._engine.generate(await offload(requests.chat_request, fields))

    async def Embed(self, fields: Fields) -> pb.EmbedResponse:
        result = await self._engine.embed(await offload(requests.embed_request, fields))
        return await offload(replies.embeddings, result, size_bytes=result.vectors.nbytes)

    async def Rerank(self, fields: Fields) -> pb.RerankResponse:
        result = await self._engine.rerank(await offload(requests.rerank_request, fields))
        return replies.convert(pb.RerankResponse, result)

    async def Tokenize(self, fields: Fields) -> pb.TokenizeResponse:
        tokens = await self._engine.tokenize(
            fields.get("text", ""), fields.get("model"), framed=fields.get("framed", False)
        )
        return await offload(replies.tokens, tokens, size_bytes=len(tokens))

    async def Detokenize(self, fields: Fields) -> pb.DetokenizeResponse:
        text = await self._engine.detokenize(fields.get("tokens", ()), fields.get("model"))
        return pb.DetokenizeResponse(text=text)

    async def ListModels(self, fields: Fields) -> pb.ListModelsResponse:
        return pb.ListModelsResponse(models=map(replies.model, await self._engine.models()))

    async def DescribeModel(self, fields: Fields) -> pb.DescribeModelResponse:
        return replies.description(await self._engine.describe(fields.get("model")))


async def _serve(
    method: Method, request_type: type[Message], data: bytes, context: Context
) -> Message | None:
    remaining_s = context.time_remaining()
    deadline = None if remaining_s is None else time.time() + remaining_s
    fields = await offload(decode, request_type, data, size_bytes=len(data))
    try:
        result = await method(fields | {"deadline": deadline})
        if isinstance(result, Message):
            return result
        # A write waits for flow control. Meanwhile events gather here, and then in the Engine.
        async with aclosing(read_ahead(result)) as batches:
            async for batch in batches:
                for message in replies.events(batch):
                    await context.write(message)
        return None
    except InvalidRequest as error:
        raise requests.with_proto_names(error, is_embed=request_type is pb.EmbedRequest) from None
