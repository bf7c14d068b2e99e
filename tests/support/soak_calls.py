"""One client of the soak: how it asks in each protocol, hangs up, and judges what comes back."""

import http.client
import json
import socket
import struct
import time
from collections.abc import Callable
from dataclasses import dataclass

import grpc

from booster_api_grpc import inference_pb2 as pb

MOMENTS = ("while sending", "at once", "after a while", "at the first bytes")
PATIENCE_S = 200
"""A request that takes longer has hung."""
_DEATH = "ended unexpectedly"
_GRPC_REFUSALS = {"UNAUTHENTICATED": 401, "RESOURCE_EXHAUSTED": 429, "UNAVAILABLE": 503}


@dataclass(frozen=True)
class Ask:
    protocol: str
    streams: bool
    key: str
    text: str
    max_tokens: int
    leaves: str | None
    """One of MOMENTS, or None to stay to the end."""
    pause_s: float
    job_id: str
    session: str | None


class Refused(Exception):
    """A well-formed error. Anything else that is raised is a fault."""

    def __init__(self, status, message, *, had_begun=False, retry_after=None):
        super().__init__(message)
        assert isinstance(message, str), message
        assert message
        self.status, self.had_begun = status, had_begun
        self.by_kill = _DEATH in message
        self.wait_s = int(retry_after) if status == 429 else 0


@dataclass(frozen=True)
class _Protocol:
    path: str
    body: Callable[[Ask], dict]
    output_tokens: Callable[[dict], int]
    """Of a whole answer."""
    is_last: Callable[[dict], bool]
    """Of an event."""
    error: Callable[[dict], str]


def _chat(ask):
    return {"messages": [{"role": "user", "content": ask.text}]}


def _openai(path, prompt):
    return _Protocol(
        path,
        lambda ask: prompt(ask) | {"max_tokens": ask.max_tokens},
        lambda answer: answer["usage"]["completion_tokens"],
        lambda event: event == {"type": "[DONE]"},
        _typed_error,
    )


def _ollama(path, prompt):
    return _Protocol(
        path,
        lambda ask: prompt(ask) | {"options": {"num_predict": ask.max_tokens}},
        lambda answer: answer["eval_count"],
        lambda event: event["done"],
        lambda data: data["error"],
    )


def _typed_error(data):
    assert data["error"].get("type") or data["error"]["code"]
    return data["error"]["message"]


_HTTP = {
    "openai chat": _openai("/v1/chat/completions", _chat),
    "openai completions": _openai("/v1/completions", lambda ask: {"prompt": ask.text}),
    "openai responses": _Protocol(
        "/v1/responses",
        lambda ask: {"input": ask.text, "max_output_tokens": ask.max_tokens},
        lambda answer: answer["usage"]["output_tokens"],
        lambda event: event["type"] in ("response.completed", "response.incomplete"),
        _typed_error,
    ),
    "anthropic": _Protocol(
        "/v1/messages",
        lambda ask: _chat(ask) | {"max_tokens": ask.max_tokens},
        lambda answer: answer["usage"]["output_tokens"],
        lambda event: event["type"] == "message_stop",
        _typed_error,
    ),
    "ollama chat": _ollama("/api/chat", _chat),
    "ollama generate": _ollama("/api/generate", lambda ask: {"prompt": ask.text}),
}
PROTOCOLS = (*_HTTP, "jobs", "grpc")


class Client:
    """Keeps a connection to each port, as real clients do, until it hangs up."""

    def __init__(self, port, grpc_address):
        self._http = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)
        self._grpc_address, self._channel = grpc_address, None

    def close(self):
        self._http.close()
        self._close_channel()

    def ask(self, ask):
        """Return once it is answered or has hung up. A job's answer is its acknowledgement."""
        if ask.protocol == "grpc":
            self._over_grpc(ask)
        elif ask.protocol == "jobs":
            body = {"id": ask.job_id, "prompt": ask.text, "max_tokens": ask.max_tokens}
            if response := self._post("/jobs", body | {"session": ask.session}, ask):
                assert _whole(response, lambda data: data["error"])["status"] == "queued"
        else:
            self._over_http(_HTTP[ask.protocol], ask)

    def get(self, path, key):
        self._http.request("GET", path, headers={"x-api-key": key})
        response = self._http.getresponse()
        return response.status, response.read().decode()

    def _over_http(self, protocol, ask):
        body = protocol.body(ask) | {"model": "default", "stream": ask.streams}
        if not (response := self._post(protocol.path, body, ask)):
            return
        if response.status != 200 or not ask.streams:
            assert 0 <= protocol.output_tokens(_whole(response, protocol.error)) <= ask.max_tokens
            return
        events = list(_events(response.read()))  # which raises if the stream was cut
        for event in events:
            data = event["response"] if event.get("type") == "response.failed" else event
            if data.get("error"):
                raise Refused(503, protocol.error(data), had_begun=True)
        assert protocol.is_last(events[-1]), events[-1]

    def _post(self, path, body, ask):
        data = json.dumps(body).encode()
        headers = {"authorization": f"Bearer {ask.key}", "content-length": len(data)}
        self._http.request("POST", path, data[:-9] if ask.leaves == MOMENTS[0] else data, headers)
        if not ask.leaves:
            return self._http.getresponse()
        if ask.leaves == "at the first bytes":
            self._http.sock.recv(100)
        elif ask.leaves != "at once":
            time.sleep(ask.pause_s)
        if ask.max_tokens % 2:  # a reset, in place of an orderly close
            self._http.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._http.close()
        return None

    def _over_grpc(self, ask):
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        self._channel = self._channel or grpc.insecure_channel(self._grpc_address, options)
        message = pb.Message(role=pb.ROLE_USER, content=ask.text)
        data = pb.ChatRequest(messages=[message], max_tokens=ask.max_tokens).SerializeToString()

        def requests():
            time.sleep(2 * ask.pause_s if ask.leaves == "while sending" else 0)
            yield data

        name, kind = ("StreamChat", pb.Event) if ask.streams else ("Chat", pb.Answer)
        method = self._channel.stream_stream(
            f"/booster.v1.InferenceService/{name}", None, kind.FromString
        )
        call = method(requests(), PATIENCE_S, [("x-api-key", ask.key)])
        if ask.leaves:
            self._leave(call, ask)
            return
        replies = []
        try:
            for reply in call:
                replies += [reply]
        except grpc.RpcError as error:
            trailers = dict(error.trailing_metadata())
            if error.code().name not in _GRPC_REFUSALS or "x-request-id" not in trailers:
                raise
            status, wait = _GRPC_REFUSALS[error.code().name], trailers.get("retry-after")
            raise Refused(
                status, error.details(), had_begun=bool(replies), retry_after=wait
            ) from None
        last = replies[-1].finished if ask.streams else replies[-1]
        assert last.usage.prompt_tokens, replies[-1]

    def _leave(self, call, ask):
        if ask.leaves == "at the first bytes":
            call.initial_metadata()
        elif ask.leaves != "at once":
            time.sleep(ask.pause_s)
        if ask.max_tokens % 2:
            self._close_channel()
        else:
            call.cancel()

    def _close_channel(self):
        channel, self._channel = self._channel, None
        if channel:
            channel.close()


def _whole(response, read_error):
    data = json.loads(response.read())
    if response.status == 200:
        return data
    assert response.status in (401, 429, 503), (response.status, data)
    raise Refused(response.status, read_error(data), retry_after=response.getheader("retry-after"))


def _events(body):
    """Of server-sent events, or of JSON lines."""
    for line in body.splitlines():
        if (line := line.removeprefix(b"data: ")) == b"[DONE]":
            yield {"type": "[DONE]"}
        elif line.startswith(b"{"):
            yield json.loads(line)
