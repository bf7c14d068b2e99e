"""A cluster's models are those of its config, so its clients cannot change them."""

from collections.abc import AsyncGenerator, AsyncIterable
from typing import Any

from booster_core import Forbidden, Library, Progress


def _refusal() -> Forbidden:
    return Forbidden("a cluster serves its config's models; change that and deploy it again")


async def _refuse_when_read() -> AsyncGenerator[Progress, None]:
    raise _refusal()
    yield


class FixedLibrary(Library):
    def pull(self, reference: str, *, name: str | None = None) -> AsyncGenerator[Progress, None]:
        return _refuse_when_read()

    def create(self, name: str, **parts: Any) -> AsyncGenerator[Progress, None]:
        return _refuse_when_read()

    async def remove(self, name: str) -> None:
        raise _refusal()

    async def has_upload(self, digest: str) -> bool:
        return False

    async def upload(self, digest: str, chunks: AsyncIterable[bytes]) -> None:
        raise _refusal()
