"""Keeps changes of the stored models to the admin keys or, without any, to each model's owner."""

from collections.abc import AsyncGenerator, AsyncIterable, Callable, Mapping, Sequence

from .._contracts.errors import Forbidden
from .._contracts.importer import Progress
from .._contracts.library import Library
from .._contracts.request import Preset
from .request_context import Visit


class GuardedLibrary(Library):
    def __init__(self, library: Library, visit: Callable[[], Visit]) -> None:
        self._library, self._visit = library, visit

    def pull(self, reference: str, *, name: str | None = None) -> AsyncGenerator[Progress, None]:
        return self._for_caller().pull(reference, name=name)

    def create(
        self,
        name: str,
        *,
        base: str | None = None,
        files: Mapping[str, str] | None = None,
        quant: str | None = None,
        adapters: Sequence[str] | None = None,
        preset: Preset | None = None,
    ) -> AsyncGenerator[Progress, None]:
        return self._for_caller().create(
            name, base=base, files=files, quant=quant, adapters=adapters, preset=preset
        )

    async def remove(self, name: str) -> None:
        await self._for_caller().remove(name)

    async def has_upload(self, digest: str) -> bool:
        return await self._for_caller().has_upload(digest)

    async def upload(self, digest: str, chunks: AsyncIterable[bytes]) -> None:
        await self._for_caller().upload(digest, chunks)

    def _for_caller(self) -> Library:
        visit = self._visit()
        if not visit.is_admin:
            raise Forbidden("this key may use models but not change them; send an admin key")
        return self._library.for_owner(visit.tenant, only_own=visit.changes_only_own)
