"""Fetches the images that a request names by URL, from the hosts that the settings allow."""

import asyncio
import ipaddress
import socket
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from .._contracts.conversation import MAX_IMAGE_BYTES, Image
from .._contracts.errors import InvalidRequest
from .._contracts.request import GenerateRequest
from .._contracts.validation import brief

if TYPE_CHECKING:
    import httpx2

_TIMEOUT_S = 30
_MAX_REDIRECTS = 3
_ALL_IMAGES_BYTES = 4 * MAX_IMAGE_BYTES


async def with_fetched_images(request: GenerateRequest, hosts: Sequence[str]) -> GenerateRequest:
    if not any(image.url is not None for m in request.messages or () for image in m.images):
        return request
    import httpx2

    messages, room = [], _ALL_IMAGES_BYTES
    until = asyncio.get_running_loop().time() + _TIMEOUT_S
    for at, message in enumerate(request.messages or ()):
        images = list(message.images)
        for number, image in enumerate(images):
            if image.url is None:
                continue
            try:
                async with asyncio.timeout_at(until):
                    data = await _fetch(image.url, hosts, min(room, MAX_IMAGE_BYTES))
            except (OSError, ValueError, httpx2.HTTPError, httpx2.InvalidURL) as error:
                where = f"messages.{at}.images.{number}"
                cause = str(error) or f"there was no whole answer within {_TIMEOUT_S} s"
                problem = f"{brief(image.url)} was not fetched: {cause}"
                raise InvalidRequest(f"{where}: {problem}", where) from None
            images[number] = Image(data=data, at=image.at)
            room -= len(data)
        messages.append(message.model_copy(update={"images": tuple(images)}))
    return request.model_copy(update={"messages": tuple(messages)})


async def _fetch(address: str, hosts: Sequence[str], most_bytes: int) -> bytes:
    """The bytes at a URL. A ValueError says why it is refused."""
    import httpx2

    url = httpx2.URL(address)
    for _ in range(_MAX_REDIRECTS + 1):
        # Connect to the address that was checked, whatever the name resolves to by then.
        pinned = url.copy_with(host=await _allowed_address(url, hosts))
        headers = {"host": url.netloc.decode(), "accept-encoding": "identity"}
        name = {"sni_hostname": url.raw_host.decode()}
        async with (
            httpx2.AsyncClient(trust_env=False, timeout=None) as client,
            client.stream("GET", pinned, headers=headers, extensions=name) as response,
        ):
            if response.has_redirect_location:
                url = url.join(response.headers["location"])
                continue
            if response.status_code != 200:
                raise ValueError(f"its host answered with status {response.status_code}")
            data = bytearray()
            async for chunk in response.aiter_raw():
                data += chunk
                if len(data) > most_bytes:
                    raise ValueError(f"it is larger than {most_bytes >> 20} MiB; shrink it")
            return bytes(data)
    raise ValueError(f"it redirects more than {_MAX_REDIRECTS} times")


async def _allowed_address(url: "httpx2.URL", hosts: Sequence[str]) -> str:
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError("it is not an HTTP or data URL; send the image as base64 data")
    host, patterns = url.host.lower(), [pattern.lower() for pattern in hosts]
    if not any(fnmatchcase(host, pattern) or host == pattern for pattern in patterns):
        advice = "send the image as data, or start the server with --image-host"
        raise ValueError(f"fetching from {brief(host)} is off; {advice}")
    loop = asyncio.get_running_loop()
    found = await loop.getaddrinfo(url.raw_host, url.port, type=socket.SOCK_STREAM)
    addresses = sorted((ipaddress.ip_address(e[4][0]) for e in found), key=lambda a: a.version)
    if host not in patterns and not all(address.is_global for address in addresses):
        advice = "--image-host must name it in full"
        raise ValueError(f"{brief(host)} is not a public host, so {advice}")
    return str(addresses[0])
