"""The Library through which a server's clients change the store.

Each change is blocking work on a thread of its own, whose progress is relayed to the event loop.
"""

import asyncio
import copy
import threading
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from functools import partial

from booster_cache_prefixes.upkeep import erase_model
from booster_core import Library, ModelNotFound, Preset, Progress, UnfinishedPull
from booster_core._models.manifest import StoredModel
from booster_core._models.names import bare_name, fold_name
from booster_core._models.store import Store

from .create import create
from .disk import CHUNK_BYTES, Report
from .owners import OPERATOR, Writer
from .store import WritableStore, not_ours
from .uploads import Upload

_RELAY_INTERVAL_S = 0.1
_MAX_QUEUED_STAGES = 256
_STOP_TIMEOUT_S = 1.0  # work that waits on a socket or a child process notices a stop only later


class LocalLibrary(Library):
    """The Library of an Engine. The Engine gives it callbacks, which run on the event loop.

    `find` looks up a base by name, and `check_name` may refuse a new one. A pull calls that on its
    own thread too. `changed` follows each change, even one whose caller has gone. `catch_up` is
    awaited before `find`, and before a change is reported as done.
    """

    def __init__(
        self,
        store: Store,
        find: Callable[[str], StoredModel],
        changed: Callable[[], None],
        check_name: Callable[[str], None],
        catch_up: Callable[[], Awaitable[None]],
    ) -> None:
        self._store = WritableStore(store.root, plugins=store.plugins)
        self._find = find
        self._changed = changed
        self._check_name = check_name
        self._catch_up = catch_up

    def for_owner(self, owner: str, *, only_own: bool) -> Library:
        library = copy.copy(self)
        library._store = copy.copy(self._store)
        library._store.writer = Writer(owner, only_own)
        return library

    def pull(self, reference: str, *, name: str | None = None) -> AsyncGenerator[Progress, None]:
        def work(progress: Report) -> None:
            from .pull import pull  # the HTTP libraries take long to import

            def on_name(chosen: str) -> None:
                if name is None:
                    self._check_free(chosen)
                    progress(Progress(stage=f"found {chosen}", model=chosen, is_brief=True))

            pull(reference, self._store, progress, name=name, local=False, on_name=on_name)

        self._check_free(name or "")
        return self._change(work)

    async def unfinished(self) -> Sequence[UnfinishedPull]:
        return await asyncio.to_thread(self._store.unfinished_pulls)

    async def discard(self, name: str) -> None:
        await asyncio.to_thread(self._store.discard, name)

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
        found = self._find(base) if base else None
        work = partial(create, self._store, name, found, files or {}, quant, adapters, preset)
        async with aclosing(self._change(work)) as events:
            async for event in events:
                yield event

    async def remove(self, name: str) -> None:
        steps = self._change(lambda _: erase_model(self._store.remove(name, short=False)))
        try:
            async for _ in steps:
                pass
        except ModelNotFound:
            await self._catch_up()
            with suppress(ModelNotFound):
                model = self._find(name)  # a file that the server was started with
                if model.read_only and fold_name(model.name) == fold_name(name):
                    raise not_ours(model) from None
            raise

    async def has_upload(self, digest: str) -> bool:
        return await asyncio.to_thread(self._store.find_file, digest) is not None

    async def upload(self, digest: str, chunks: AsyncIterable[bytes]) -> None:
        upload = Upload(self._store.uploads.folder, digest)
        block = bytearray()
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
        if not self._store.writer.may_change(OPERATOR):
            # A model `m.gguf` would get the requests that name the operator's file `m` that way.
            self._check_name(bare_name(name))


class _Stopped(BaseException):
    """Ends work that nobody waits for. It is not an Exception, which a plugin might catch."""


async def relay(
    work: Callable[[Report], object], succeeded: Callable[[], None]
) -> AsyncGenerator[Progress, None]:
    """Run `work` on a thread, and yield the latest progress of each of its stages.

    Closing the generator stops the work at its next report. `succeeded` runs on the loop if the
    work ends well, even when nobody is listening any more.
    """
    loop = asyncio.get_running_loop()
    ended: asyncio.Future[BaseException | None] = loop.create_future()
    queued: deque[Progress] = deque(maxlen=_MAX_QUEUED_STAGES)
    lock = threading.Lock()
    is_closed = False

    def report(event: Progress) -> None:
        if is_closed:
            raise _Stopped
        with lock:
            if queued and queued[-1].stage == event.stage and queued[-1].digest == event.digest:
                queued.pop()
            queued.append(event)

    def run() -> None:
        failure = None
        try:
            work(report)
        except BaseException as error:
            failure = error
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(end, failure)

    def end(failure: BaseException | None) -> None:
        ended.set_result(failure)
        if failure is None:
            succeeded()

    # Hours of downloads would fill the loop's thread pool, and would hold up an exit.
    threading.Thread(target=run, name="booster-library", daemon=True).start()
    try:
        finished = False
        while not finished:
            await asyncio.wait([ended], timeout=_RELAY_INTERVAL_S)
            finished = ended.done()
            with lock:
                events = list(queued)
                queued.clear()
            for event in events:
                yield event
    finally:
        is_closed = True
        if not ended.done():
            await asyncio.wait([ended], timeout=_STOP_TIMEOUT_S)
    if failure := ended.result():
        raise failure
