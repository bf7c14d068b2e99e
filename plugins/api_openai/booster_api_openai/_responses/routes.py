"""The routes under /responses."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Literal

from pydantic import Field
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from booster_core import (
    BoosterError,
    Engine,
    GenerateRequest,
    NotFound,
    Unavailable,
    current_caller,
    large_json_response,
    offload,
    parse_request,
    read_json,
)

from .._bodies import Json, Names, Wire, callers_words, invalid
from .._errors import UnknownPrevious
from .ids import item_id, record_of
from .items import read_items
from .requests import Body, Call, read_response_body, translate
from .response import Draft
from .store import Conversation, Store
from .stream import response_stream


class Page(Wire):
    after: str | None = None
    limit: int = Field(default=20, ge=1, le=100)
    order: Literal["asc", "desc"] = "desc"


class Responses:
    def __init__(self, engine: Engine, store: Store) -> None:
        self._engine = engine
        self._store = store

    async def create(self, request: Request) -> Response:
        with callers_words() as names:
            body, earlier, items, call = await self._read(request, names)
            if body.store:  # asked for in so many words, so not to be given up quietly
                if not self._store.enabled:
                    raise invalid("store", "this server's `store_mb` is 0; leave it out")
                await self._store.check()
            stores = self._store.enabled and body.store is not False
            # A turn that is not stored has a record too, if it repeats the text of stored ones.
            has_record = stores or bool(earlier.response_ids)
            record = record_of(current_caller().tenant, earlier.id) if has_record else ""
            asked = call.request.model_copy(update={"store": stores, "record": record})
            draft = Draft(call, earlier.id, store=stores)
            batches = self._run(asked, draft, earlier, items, streams=body.stream)
            if body.stream:
                return await response_stream(draft, batches)
            async with aclosing(batches):
                async for _ in batches:
                    pass
            return await large_json_response(draft.response())

    async def count(self, request: Request) -> Response:
        with callers_words() as names:
            *_, call = await self._read(request, names)
            count = await self._engine.count_tokens(call.request)
        return JSONResponse({"object": "response.input_tokens", "input_tokens": count})

    async def get(self, request: Request) -> Response:
        if request.query_params.get("stream", "false").lower() != "false":
            raise invalid("stream", "a stored response cannot be streamed again; leave it out")
        return await large_json_response(await self._store.response(request.path_params["id"]))

    async def delete(self, request: Request) -> Response:
        await self._store.delete(response_id := request.path_params["id"])
        return JSONResponse({"id": response_id, "object": "response.deleted", "deleted": True})

    async def input_items(self, request: Request) -> Response:
        page = parse_request(Page, dict(request.query_params))
        items = (await self._store.conversation(request.path_params["id"])).inputs
        if page.order == "desc":
            items.reverse()
        ids = [None, *(item["id"] for item in items)]
        if page.after not in ids:
            raise invalid("after", "is not the id of one of this response's input items")
        rest = items[ids.index(page.after) :]
        data = rest[: page.limit]
        return await large_json_response(
            {
                "object": "list",
                "data": data,
                "first_id": data[0]["id"] if data else "",
                "last_id": data[-1]["id"] if data else "",
                "has_more": len(rest) > len(data),
            }
        )

    async def _read(
        self, request: Request, names: Names
    ) -> tuple[Body, Conversation, list[Json], Call]:
        data = await read_json(request)
        body = await offload(read_response_body, data)
        items = await offload(read_items, body.input)
        has_references = any(item["type"] == "item_reference" for item in items)
        items = await self._resolve(items)
        earlier = Conversation()
        if body.previous_response_id:
            try:
                earlier = await self._store.conversation(body.previous_response_id)
            except NotFound as error:
                field = "previous_response_id"
                message = f"{field}: {error}; send the whole conversation as input"
                raise UnknownPrevious(message, field) from None
        said = earlier.inputs + earlier.output
        # A stored conversation, images and all, can be far larger than any body.
        size_bytes = 2**20 if said or has_references else 0
        call = await offload(translate, data, body, said, items, names, size_bytes=size_bytes)
        return body, earlier, items, call

    async def _resolve(self, items: list[Json]) -> list[Json]:
        """The items, with the stored one in place of each reference."""
        wanted = {
            at: item["id"] for at, item in enumerate(items) if item["type"] == "item_reference"
        }
        found = await self._store.items(set(wanted.values())) if wanted else {}
        for at, key in wanted.items():
            if key not in found:
                problem = "names no stored item, or one that came before; send the item itself"
                raise invalid(f"input.{at}.id", problem)
            items[at] = found.pop(key)
        return items

    async def _run(
        self,
        asked: GenerateRequest,
        draft: Draft,
        earlier: Conversation,
        items: list[Json],
        *,
        streams: bool,
    ) -> AsyncGenerator[list[Json], None]:
        begun, tenant = False, current_caller().tenant
        try:
            async with aclosing(self._engine.generate(asked)) as events:
                async for event in events:
                    begun = True
                    yield draft.take(event)
        except BoosterError as error:
            if not (streams and begun):
                raise
            draft.fail(error)
        finally:
            self._store.turn_ended(tenant, earlier)
        # A client may continue from it as soon as it hears of the end.
        if draft.fields["store"]:
            draft.fields["store"] = await self._save(draft, items)
        yield [draft.state()]

    async def _save(self, draft: Draft, items: list[Json]) -> bool:
        """An answer is worth sending even if it cannot be kept. The log says why it was not."""
        named = [
            item | {"id": item_id(draft.id, item["type"], f"in{at}")}
            for at, item in enumerate(items)
        ]
        try:
            return await self._store.save(draft.response(), named)
        except Unavailable:
            return False
