"""This module serves the routes under `/v1/responses`.

A request is one turn of a conversation. Its earlier turns are loaded from the store, the Engine
answers, and the new turn is saved before the client learns that it has ended.
"""

import itertools
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Literal

from pydantic import Field
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from booster_core import (
    BoosterError,
    Engine,
    NotFound,
    current_caller,
    large_json_response,
    offload,
    read_json,
    server_sent,
    stream_response,
)

from .._parsing import FieldPaths, Json, OpenObject, client_paths, invalid
from .._replies import PreviousResponseNotFound
from .ids import cache_record
from .items import parse_items
from .output import ResponseBuilder
from .request import ResponseBody, Turn, parse_turn
from .store import Conversation, ResponseStore


class PageQuery(OpenObject):
    """The query string of `GET /v1/responses/ID/input_items`."""

    after: str | None = None
    limit: int = Field(default=20, ge=1, le=100)
    order: Literal["asc", "desc"] = "desc"


class ResponseRoutes:
    """The handlers of the Responses API."""

    def __init__(self, engine: Engine, store: ResponseStore) -> None:
        self._engine = engine
        self._store = store

    async def create(self, request: Request) -> Response:
        with client_paths() as paths:
            turn = await self._read_turn(request, paths)
            if turn.body.store:  # an explicit `store: true` fails if it cannot be honoured
                if not self._store.enabled:
                    raise invalid("store", "this server's `store_mb` is 0; leave it out")
                await self._store.check_writable()
            store = self._store.enabled and turn.body.store is not False
            builder = ResponseBuilder(turn, store=store)
            batches = self._generate(turn, builder)
            if turn.body.stream:
                return await _sse_response(builder, batches)
            async with aclosing(batches):
                async for _ in batches:
                    pass
            return await large_json_response(builder.response())

    async def count_tokens(self, request: Request) -> Response:
        with client_paths() as paths:
            turn = await self._read_turn(request, paths)
            count = await self._engine.count_tokens(turn.request)
        return JSONResponse({"object": "response.input_tokens", "input_tokens": count})

    async def get(self, request: Request) -> Response:
        if request.query_params.get("stream", "false").lower() != "false":
            raise invalid("stream", "a stored response cannot be streamed again; leave it out")
        return await large_json_response(await self._store.response(request.path_params["id"]))

    async def delete(self, request: Request) -> Response:
        response_id = request.path_params["id"]
        await self._store.delete(response_id)
        return JSONResponse({"id": response_id, "object": "response.deleted", "deleted": True})

    async def input_items(self, request: Request) -> Response:
        query = PageQuery.parse(dict(request.query_params))
        items = (await self._store.conversation(request.path_params["id"])).inputs
        if query.order == "desc":
            items.reverse()
        if query.after is not None:
            ids = [item["id"] for item in items]
            if query.after not in ids:
                raise invalid("after", "is not the id of one of this response's input items")
            items = items[ids.index(query.after) + 1 :]
        page = items[: query.limit]
        return await large_json_response(
            {
                "object": "list",
                "data": page,
                "first_id": page[0]["id"] if page else "",
                "last_id": page[-1]["id"] if page else "",
                "has_more": len(items) > len(page),
            }
        )

    async def _read_turn(self, request: Request, paths: FieldPaths) -> Turn:
        data = await read_json(request)
        if "messages" in data:
            raise invalid("messages", "belongs to /v1/chat/completions; here it is called input")
        body = await offload(ResponseBody.parse, data)
        items = await offload(parse_items, body.input)
        # Each reference is replaced with the stored item that it names.
        references = [index for index, item in enumerate(items) if item["type"] == "item_reference"]
        stored = await self._store.items({items[i]["id"] for i in references}) if references else {}
        for index in references:
            if items[index]["id"] not in stored:
                problem = "names no stored item, or one that came before; send the item itself"
                raise invalid(f"input.{index}.id", problem)
            items[index] = stored.pop(items[index]["id"])
        conversation = Conversation()
        if body.previous_response_id:
            try:
                conversation = await self._store.conversation(body.previous_response_id)
            except NotFound as error:
                message = f"previous_response_id: {error}; send the whole conversation as input"
                raise PreviousResponseNotFound(message, "previous_response_id") from None
        # Stored items can be far larger than any body, so they are always parsed on a thread.
        size = 2**20 if conversation.response_ids or references else 0
        return await offload(parse_turn, data, body, items, conversation, paths, size_bytes=size)

    async def _generate(
        self, turn: Turn, builder: ResponseBuilder
    ) -> AsyncGenerator[list[Json], None]:
        """Run the turn, and yield the stream events for each of the Engine's events."""
        tenant = current_caller().tenant
        store = builder.fields["store"]
        # Deleting a response purges its conversation from the prefix cache. That must include a
        # turn that is not stored, if its prompt repeats the text of stored turns.
        needs_record = store or turn.conversation.response_ids
        record = cache_record(tenant, turn.conversation.id) if needs_record else ""
        request = turn.request.model_copy(update={"store": store, "record": record})
        is_streaming = False
        try:
            async with aclosing(self._engine.generate(request)) as events:
                async for event in events:
                    is_streaming = turn.body.stream
                    yield builder.add(event)
        except BoosterError as error:
            if not is_streaming:
                raise
            builder.fail(error)
        finally:
            self._store.turn_ended(tenant, turn.conversation)
        # Saving comes first, since a client may continue the response as soon as it has ended.
        if store:
            builder.fields["store"] = await self._store.save(builder.response(), turn.items)
        yield [builder.status_event()]


async def _sse_response(
    builder: ResponseBuilder, batches: AsyncGenerator[list[Json], None]
) -> Response:
    sequence_numbers = itertools.count()

    def encode(event: Json) -> bytes:
        return server_sent(event | {"sequence_number": next(sequence_numbers)}, event["type"])

    async def chunks() -> AsyncGenerator[bytes, None]:
        async with aclosing(batches):
            async for events in batches:
                yield b"".join(map(encode, events))

    def heartbeat() -> bytes:
        # Codex ignores comments, so only an event resets its idle timer.
        return encode(builder.status_event()) if builder.fields["status"] == "in_progress" else b""

    return await stream_response(chunks(), "text/event-stream", filler=heartbeat)
