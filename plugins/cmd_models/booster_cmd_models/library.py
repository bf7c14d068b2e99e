"""The store as a server's clients may change it."""

import asyncio
import copy
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from functools import partial

from booster_cache_prefixes.upkeep import erase_model
from booster_core._contracts.errors import ModelNotFound
from booster_core._contracts.importer import Progress
from booster_core._contracts.library import Library
from booster_core._contracts.request import Preset
from booster_core._models.names import bare_name, fold_name
from booster_core._models.store import Store, StoredModel, not_ours

from .create import Order, create
from .owners import Writer
from .relay import relay
from .source import CHUNK_BYTES, Report
from .uploads import Upload


async def _nothing() -> None:
    pass


class LocalLibrary(Library):
    """Its callbacks run on the event loop.

    `find` looks up a base by name, and `check_name` may refuse a new one. `changed` follows each
    change, even one whose caller has gone. `catch_up` is awaited before `find`, and before a
    change is reported as done.
    """

    def __init__(
        self,
        store: Store,
        find: Callable[[str], StoredModel],
        changed: Callable[[], None],
        check_name: Callable[[str], None] = lambda _: None,
        catch_up: Callable[[], Awaitable[None]] = _nothing,
    ) -> None:
        self._store, self._find, self._changed = store, find, changed
        self._check_name, self._catch_up = check_name, catch_up

    def for_owner(self, owner: str, *, only_own: bool) -> Library:
        library = copy.copy(self)
        library._store = self._store.for_writer(Writer(owner, only_own))
        return library

    def pull(self, reference: str, *, name: str | None = None) -> AsyncGenerator[Progress, None]:
        def work(progress: Report) -> None:
            from .pull import pull  # the HTTP libraries take long to import

            pull(reference, self._store.plugins, self._store, progress, name=name, local=False)

        self._check_free(name or "")
        return self._change(work)

    async def create(
        self,
        name: str,
        *,
        base: str | None = None,
        files: Mapping[str, str] | None = None,
        quant: str | None = None,
        adapters: Sequence[str] | None = None,
        preset: Preset | None = None,
    ) -> AsyncGenerator[Progress, None]:
        self._check_free(name)
        await self._catch_up()
        order = Order(
            name=name,
            base=self._find(base) if base else None,
            files=files or {},
            quant=quant,
            adapters=adapters,
            preset=preset,
        )
        async with aclosing(self._change(partial(create, order, self._store))) as events:
            async for event in events:
                yield event

    async def remove(self, name: str) -> None:
        try:
            async for _ in self._change(
                lambda _: erase_model(self._store.remove(name, short=False))
            ):
                pass
        except ModelNotFound:
            await self._catch_up()
            with suppress(ModelNotFound):
                model = self._find(name)  # a file that the server was started with
                if model.read_only and fold_name(model.name) == fold_name(name):
                    raise not_ours(model) from None
            raise

    async def has_upload(self, digest: str) -> bool:
        return await asyncio.to_thread(self._store.file, digest) is not None

    async def upload(self, digest: str, chunks: AsyncIterable[bytes]) -> None:
        upload, block = Upload(self._store.uploads, digest), bytearray()
        await asyncio.to_thread(self._store.uploads.sweep)
        try:
            async for chunk in chunks:
                block += chunk
                if len(block) >= CHUNK_BYTES:
                    await asyncio.to_thread(upload.write, bytes(block))
                    block.clear()
            await asyncio.to_thread(upload.write, bytes(block), last=True)
        finally:
            await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, upload.close))

    async def _change(self, work: Callable[[Report], object]) -> AsyncGenerator[Progress, None]:
        async with aclosing(relay(work, self._changed)) as events:
            async for event in events:
                yield event
        await self._catch_up()

    def _check_free(self, name: str) -> None:
        self._check_name(name)
        if not self._store.writer.may_change(""):
            # A model `m.gguf` would get the requests that name the operator's file `m` that way.
            self._check_name(bare_name(name))
