"""The routes under /responses."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Literal

from pydantic import Field
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from booster_core import BoosterError, Engine, NotFound, Unavailable, parse_request, read_json

from .._bodies import Json, Names, Wire, callers_words, invalid
from .._errors import UnknownPrevious
from .ids import item_id
from .items import read_items
from .requests import Body, Call, read_response_body, translate
from .response import Draft
from .store import Store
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
            body, items, call = await self._read(request, names)
            if body.store:  # asked for in so many words, so not to be given up quietly
                if not self._store.enabled:
                    raise invalid("store", "this server's `store_mb` is 0; leave it out")
                await self._store.check()
            draft = Draft(call, store=self._store.enabled and body.store is not False)
            batches = self._run(call, draft, items, streams=body.stream)
            if body.stream:
                return await response_stream(draft, batches)
            async with aclosing(batches):
                async for _ in batches:
                    pass
            return JSONResponse(draft.response())

    async def count(self, request: Request) -> Response:
        with callers_words() as names:
            _, _, call = await self._read(request, names)
            count = await self._engine.count_tokens(call.request)
        return JSONResponse({"object": "response.input_tokens", "input_tokens": count})

    async def get(self, request: Request) -> Response:
        if request.query_params.get("stream", "false").lower() != "false":
            raise invalid("stream", "a stored response cannot be streamed again; leave it out")
        return JSONResponse(await self._store.response(request.path_params["id"]))

    async def delete(self, request: Request) -> Response:
        await self._store.delete(response_id := request.path_params["id"])
        return JSONResponse({"id": response_id, "object": "response.deleted", "deleted": True})

    async def input_items(self, request: Request) -> Response:
        page = parse_request(Page, dict(request.query_params))
        items, _ = await self._store.conversation(request.path_params["id"])
        if page.order == "desc":
            items.reverse()
        ids = [None, *(item["id"] for item in items)]
        if page.after not in ids:
            raise invalid("after", "is not the id of one of this response's input items")
        rest = items[ids.index(page.after) :]
        data = rest[: page.limit]
        return JSONResponse(
            {
                "object": "list",
                "data": data,
                "first_id": data[0]["id"] if data else "",
                "last_id": data[-1]["id"] if data else "",
                "has_more": len(rest) > len(data),
            }
        )

    async def _read(self, request: Request, names: Names) -> tuple[Body, list[Json], Call]:
        data = await read_json(request)
        body = read_response_body(data)
        items = await self._resolve(read_items(body.input))
        earlier: list[Json] = []
        if body.previous_response_id:
            try:
                inputs, output = await self._store.conversation(body.previous_response_id)
            except NotFound as error:
                field = "previous_response_id"
                message = f"{field}: {error}; send the whole conversation as input"
                raise UnknownPrevious(message, field) from None
            earlier = inputs + output
        # A stored conversation, images and all, can be far larger than any body.
        return body, items, await asyncio.to_thread(translate, data, body, earlier, items, names)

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
        self, call: Call, draft: Draft, items: list[Json], *, streams: bool
    ) -> AsyncGenerator[list[Json], None]:
        begun = False
        try:
            async with aclosing(self._engine.generate(call.request)) as events:
                async for event in events:
                    begun = True
                    yield draft.take(event)
        except BoosterError as error:
            if not (streams and begun):
                raise
            draft.fail(error)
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
