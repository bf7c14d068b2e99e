"""The routes through which clients upload files for create."""

import re

from starlette.requests import Request
from starlette.responses import Response

from booster_core import Engine, InvalidRequest, NotFound


def read_digest(text: str) -> str:
    if not (match := re.fullmatch(r"sha256[:-]([0-9a-fA-F]{64})", text)):
        raise InvalidRequest(f"invalid digest {text[:100]!r}; it is sha256: and 64 hex digits")
    return match[1].lower()


async def has_blob(engine: Engine, request: Request) -> Response:
    digest = read_digest(request.path_params["digest"])
    if not await engine.library.has_upload(digest):
        raise NotFound(f"blob sha256:{digest} not found")
    return Response()


async def upload_blob(engine: Engine, request: Request) -> Response:
    digest = read_digest(request.path_params["digest"])
    if await engine.library.has_upload(digest):
        return Response()
    await engine.library.upload(digest, request.stream())
    return Response(status_code=201)
