"""A client of the OpenAI protocol that takes as little CPU as it can from the servers."""

import contextlib
import http.client
import json
import socket
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit

from ._client import NotReady, Reply, Request, ServerError, Watcher, check_vectors, error_text

_READ_TIMEOUT_S = 600
_CONNECT_TIMEOUT_S = 10


class OpenAIClient:
    """A Client for an `http://` or `https://` URL."""

    def __init__(self, url: str, model: str | None = None, api_key: str | None = None) -> None:
        self._url = urlsplit(url)
        self._base = self._url.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        self._model = model
        self._api_key = api_key
        self._open_sockets: set[socket.socket] = set()

    def model(self) -> str:
        if self._model is None:
            with self._call("/models") as (_, response):
                data = response.read()
            try:
                self._model = str(json.loads(data)["data"][0]["id"])
            except (ValueError, LookupError, TypeError):
                raise ServerError(
                    f"{self._base}/models lists no model; load one, or name one with --model"
                ) from None
        return self._model

    def chat(self, request: Request, watcher: Watcher | None = None) -> Reply:
        turns = (("system", request.system), ("user", request.user))
        body: dict[str, Any] = {
            "model": self.model(),
            "messages": [{"role": role, "content": text} for role, text in turns if text],
            "max_tokens": request.max_tokens,
            **request.sampling,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if request.schema:
            described = {"name": "form", "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": described}
        with self._call("/chat/completions", json.dumps(body).encode()) as (sent, response):
            reply = Reply(request, sent)
            blocks = _blocks(response)
            # Without a watcher, read everything before parsing, to leave the cores to the server.
            for at, data in _events(blocks if watcher else list(blocks)):
                if self._add_event(reply, at, data) and watcher and not watcher(at):
                    reply.ended = at
                    return reply
        if not reply.ended:
            raise ServerError("it sent no stream, or one that broke off before its finish_reason")
        if not reply.prompt_tokens:
            raise ServerError("it sent no token counts; it must support stream_options")
        return reply

    def embed(self, texts: Sequence[str]) -> Reply:
        body = {"model": self.model(), "input": texts, "encoding_format": "float"}
        with self._call("/embeddings", json.dumps(body).encode()) as (sent, response):
            data = response.read()
            reply = Reply(Request(" ".join(texts), max_tokens=0), sent, time.perf_counter())
        try:
            answer = json.loads(data)
            reply.prompt_tokens = int(answer["usage"]["prompt_tokens"])
            check_vectors([item["embedding"] for item in answer["data"]], len(texts))
        except (ValueError, LookupError, TypeError):
            raise ServerError(f"these are not embeddings: {self._message(data)}") from None
        return reply

    def close(self) -> None:
        """Hang up on requests that other threads still read, or a server would wait to finish."""
        for each in self._open_sockets.copy():
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _add_event(self, reply: Reply, at: float, data: bytes) -> bool:
        """Add an event to the reply, and say whether it held output."""
        text = ""
        try:
            event = json.loads(data)
            if event.get("error"):
                raise ServerError(f"its stream ended with an error: {self._message(data)}")
            for choice in event.get("choices") or ():
                delta = choice.get("delta") or {}
                text += delta.get("reasoning_content") or delta.get("reasoning") or ""
                text += delta.get("content") or ""
                reply.answer += delta.get("content") or ""
                if choice.get("finish_reason"):
                    reply.ended = reply.ended or at
            if usage := event.get("usage"):
                reply.prompt_tokens = int(usage["prompt_tokens"])
                reply.output_tokens = int(usage["completion_tokens"])
                cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
                reply.cached_tokens = None if cached is None else int(cached)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ServerError(f"this is not a chat chunk: {self._message(data)}") from None
        if text:
            reply.chunks.append((at, text))
        return bool(text)

    @contextlib.contextmanager
    def _call(
        self, path: str, body: bytes | None = None
    ) -> Iterator[tuple[float, http.client.HTTPResponse]]:
        """Yield the time at which the request was sent, and its response. Connecting is untimed."""
        url, path = self._url, self._base + path
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        headers = {"Content-Type": "application/json"}
        if self._api_key:
            headers["Authorization"] = f"Bearer {self._api_key}"
        with contextlib.closing(kind(url.netloc, timeout=_CONNECT_TIMEOUT_S)) as connection:
            try:
                connection.connect()
            except OSError as error:
                raise NotReady(f"cannot connect to {url.netloc}: {_cause(error)}") from None
            connected = connection.sock
            connected.settimeout(_READ_TIMEOUT_S)
            self._open_sockets.add(connected)
            try:
                sent = time.perf_counter()
                connection.request("POST" if body else "GET", path, body, headers)
                with connection.getresponse() as response:
                    if response.status != 200:
                        raise self._status_error(path, response)
                    yield sent, response
            except TimeoutError:
                raise ServerError(f"it was silent for {_READ_TIMEOUT_S} s") from None
            except (OSError, http.client.HTTPException) as error:
                raise ServerError(f"the connection broke: {_cause(error)}") from None
            finally:
                self._open_sockets.discard(connected)

    def _status_error(self, path: str, response: http.client.HTTPResponse) -> ServerError:
        message = f"{path} answered {response.status}: {self._message(response.read(65536))}"
        if response.status in (401, 403):
            message += "; give its key with --api-key-env"
        return NotReady(message) if response.status == 503 else ServerError(message)

    def _message(self, data: bytes) -> str:
        """Return the message in an error's body, or else the body itself."""
        found: Any = data.decode(errors="replace")
        with contextlib.suppress(ValueError, LookupError, TypeError):
            found = json.loads(data)["error"]
            found = found["message"]
        return error_text(str(found), self._api_key)


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or repr(error)


def _blocks(response: http.client.HTTPResponse) -> Iterator[tuple[float, bytes]]:
    while block := response.read1(65536):
        yield time.perf_counter(), block


def _events(blocks: Iterable[tuple[float, bytes]]) -> Iterator[tuple[float, bytes]]:
    """Yield the data of each server-sent event, with the time at which its last byte arrived."""
    rest = b""
    for at, block in blocks:
        *lines, rest = (rest + block).split(b"\n")
        for line in lines:
            data = line.removeprefix(b"data:").strip()
            if line.startswith(b"data:") and data not in (b"", b"[DONE]"):
                yield at, data
