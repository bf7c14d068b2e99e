"""The methods of booster.v1.InferenceService."""

import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import Message

from booster_core import Engine, InvalidRequest, offload

from . import _replies as replies
from . import _requests as requests
from . import inference_pb2 as pb
from ._context import Context
from ._fields import decode
from ._requests import Call
from ._streams import stream

SERVICE = pb.DESCRIPTOR.services_by_name["InferenceService"]

Method = Callable[[Call], Awaitable[Message | None]]


class Service:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def handler(self) -> grpc.GenericRpcHandler:
        methods: dict[str, Method] = {
            "Generate": self._generate,
            "StreamGenerate": self._stream_generate,
            "Chat": self._chat,
            "StreamChat": self._stream_chat,
            "Embed": self._embed,
            "Rerank": self._rerank,
            "Tokenize": self._tokenize,
            "Detokenize": self._detokenize,
            "ListModels": self._list_models,
            "DescribeModel": self._describe_model,
        }
        handlers: dict[str, grpc.RpcMethodHandler[Any, Any]] = {}
        for rpc in SERVICE.methods:
            serve = partial(_serve, methods[rpc.name], getattr(pb, rpc.input_type.name))
            kind = grpc.unary_unary_rpc_method_handler
            if rpc.server_streaming:
                kind = grpc.unary_stream_rpc_method_handler
            handlers[rpc.name] = kind(serve, response_serializer=_encode)
        return grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)

    async def _generate(self, call: Call) -> pb.Answer:
        request = await offload(requests.generate_request, call)
        return await replies.answer(self._engine.generate(request))

    async def _stream_generate(self, call: Call) -> None:
        request = await offload(requests.generate_request, call)
        await stream(self._engine.generate(request), call)

    async def _chat(self, call: Call) -> pb.Answer:
        request = await offload(requests.chat_request, call)
        return await replies.answer(self._engine.generate(request))

    async def _stream_chat(self, call: Call) -> None:
        request = await offload(requests.chat_request, call)
        await stream(self._engine.generate(request), call)

    async def _embed(self, call: Call) -> pb.EmbedResponse:
        request = await offload(requests.embed_request, call)
        result = await self._engine.embed(request)
        return await offload(replies.embeddings, result, size_bytes=result.vectors.nbytes)

    async def _rerank(self, call: Call) -> pb.RerankResponse:
        request = await offload(requests.rerank_request, call)
        result = await self._engine.rerank(request)
        return pb.RerankResponse(
            model=result.model, scores=result.scores, prompt_tokens=result.prompt_tokens
        )

    async def _tokenize(self, call: Call) -> pb.TokenizeResponse:
        get = call.fields.get
        tokens = await self._engine.tokenize(
            get("text", ""), get("model"), framed=get("framed", False)
        )
        return await offload(replies.tokens, tokens, size_bytes=len(tokens))

    async def _detokenize(self, call: Call) -> pb.DetokenizeResponse:
        text = await self._engine.detokenize(
            call.fields.get("tokens", ()), call.fields.get("model")
        )
        return pb.DetokenizeResponse(text=text)

    async def _list_models(self, call: Call) -> pb.ListModelsResponse:
        return pb.ListModelsResponse(models=map(replies.model, await self._engine.models()))

    async def _describe_model(self, call: Call) -> pb.DescribeModelResponse:
        return replies.description(await self._engine.describe(call.fields.get("model")))


async def _serve(
    method: Method, request_type: type[Message], data: bytes, context: Context
) -> Message | None:
    left_s = context.time_remaining()
    terms = {"deadline": None if left_s is None else time.time() + left_s}
    fields = await offload(decode, request_type, data, size_bytes=len(data))
    call = Call(fields, terms, context.write)
    try:
        return await method(call)
    except InvalidRequest as error:
        raise requests.in_our_words(error, embeds=request_type is pb.EmbedRequest) from None


def _encode(message: Message) -> bytes:
    return message.SerializeToString()
