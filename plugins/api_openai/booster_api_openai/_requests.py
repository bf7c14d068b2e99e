"""OpenAI's request bodies, as Engine requests. Each field is honoured, harmless or refused."""

from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import BaseModel, Field

from booster_core import GenerateRequest, InvalidRequest, Sampling, parse_request

_MAX_CHOICES = 128
_MAX_MESSAGES = 20_000

_SAMPLING = {name: name for name in Sampling.model_fields if name != "options"} | {
    "sampler_options": "options",
    # llama-server's spellings
    "repeat_penalty": "repetition_penalty",
    "repeat_last_n": "repetition_window",
}
# They cannot change the answer.
_HARMLESS = {
    *("user", "metadata", "store", "service_tier", "safety_identifier", "prediction"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "cache_prompt"),
    *("parallel_tool_calls", "keep_alive"),
}
# Features that are not there, with the values that do not ask for them.
_UNSUPPORTED: dict[str, list[object]] = {
    "tools": [[]],
    "functions": [[]],
    "tool_choice": ["none", "auto"],
    "function_call": ["none", "auto"],
    "response_format": [{"type": "text"}],
    "modalities": [["text"]],
    "reasoning_effort": [],
    "verbosity": ["medium"],
    "audio": [],
    "moderation": [],
    "web_search_options": [],
    "chat_template_kwargs": [{}],
    "suffix": [""],
}


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class _Body(BaseModel):
    """The fields that this frontend reads itself. The Engine's request checks the others."""

    model: Any = None
    n: Any = 1
    overflow: Any = None
    stop: Any = ()
    max_tokens: Any = None
    max_completion_tokens: Any = None
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()


Body = TypeVar("Body", bound=_Body)


class _ChatBody(_Body):
    messages: list[dict[str, Any]] = Field(max_length=_MAX_MESSAGES, fail_fast=True)
    logprobs: bool = False
    top_logprobs: Any = None


class _CompletionBody(_Body):
    prompt: Any
    logprobs: Any = None
    echo: bool = False
    best_of: int | None = None


@dataclass(frozen=True)
class Call:
    """One HTTP request. It holds several Engine requests when `prompt` is a list."""

    requests: list[GenerateRequest]
    stream: bool
    include_usage: bool
    echo: bool = False


def parse_chat(data: dict[str, Any]) -> Call:
    body = _read(_ChatBody, data)
    if body.top_logprobs and not body.logprobs:
        raise InvalidRequest("top_logprobs needs logprobs to be true", "top_logprobs")
    fields = {
        "messages": [_message(m, f"messages.{at}") for at, m in enumerate(body.messages)],
        "logprobs": (body.top_logprobs or 0) if body.logprobs else None,
    }
    return Call(
        [_request(data, body, fields)], body.stream, bool(body.stream_options.include_usage)
    )


def parse_completion(data: dict[str, Any]) -> Call:
    body = _read(_CompletionBody, data)
    logprobs = None if body.logprobs is False else body.logprobs
    if body.echo and logprobs is not None:
        raise InvalidRequest("logprobs of the prompt are not supported; leave out echo", "echo")
    several = isinstance(body.prompt, list) and body.prompt and not isinstance(body.prompt[0], int)
    prompts = body.prompt if several else [body.prompt]
    requests: list[GenerateRequest] = []
    for prompt in prompts:
        field = "prompt_tokens" if isinstance(prompt, list) else "prompt"
        requests.append(
            _request(data, body, {field: "" if prompt is None else prompt, "logprobs": logprobs})
        )
        if len(prompts) * requests[0].n > _MAX_CHOICES:
            raise InvalidRequest(f"prompts times n may be at most {_MAX_CHOICES}", "prompt")
    if body.best_of not in (None, 1, requests[0].n):
        raise InvalidRequest("best_of is not supported; ask for n choices and pick one", "best_of")
    return Call(requests, body.stream, bool(body.stream_options.include_usage), body.echo)


def in_callers_words(error: InvalidRequest, data: dict[str, Any]) -> InvalidRequest:
    """The error, with the Engine's name for the field replaced by the one that the caller used."""
    if not error.field:
        return error
    spellings = {f"sampling.{ours}": theirs for theirs, ours in _SAMPLING.items() if theirs in data}
    spellings["prompt_tokens"] = "prompt"
    if "max_completion_tokens" in data:
        spellings["max_tokens"] = "max_completion_tokens"
    if data.get("logprobs") is True and "top_logprobs" in data:
        spellings["logprobs"] = "top_logprobs"
    for ours, theirs in spellings.items():
        if f"{error.field}.".startswith(f"{ours}."):
            message = str(error)
            message = theirs + message.removeprefix(ours) if message.startswith(ours) else message
            return type(error)(message, theirs + error.field.removeprefix(ours))
    return error


def _read(body: type[Body], data: dict[str, Any]) -> Body:
    for key, unasked in _UNSUPPORTED.items():
        if key in data and data[key] not in unasked:
            raise InvalidRequest(f"{key} is not supported by this server; leave it out", key)
    elsewhere = _SAMPLING.keys() | _HARMLESS | _UNSUPPORTED.keys()
    for key in data:
        if key not in elsewhere and key not in body.model_fields:
            close = get_close_matches(key[:100], [*_SAMPLING, *body.model_fields], n=1, cutoff=0.75)
            advice = f"did you mean {close[0]!r}?" if close else "leave it out"
            raise InvalidRequest(
                f"this server does not know the field {key[:100]!r}; {advice}", key[:100]
            )
    return parse_request(body, {key: value for key, value in data.items() if key not in elsewhere})


def _request(data: dict[str, Any], body: _Body, fields: dict[str, Any]) -> GenerateRequest:
    stop = [body.stop] if isinstance(body.stop, str) else body.stop
    limit = body.max_tokens if body.max_completion_tokens is None else body.max_completion_tokens
    common = {
        "model": body.model,
        "n": body.n,
        "overflow": body.overflow,
        "stop": [s for s in stop if s not in ("", None)] if isinstance(stop, list) else stop,
        "max_tokens": None if limit == -1 else limit,  # llama-server's clients say -1 for no limit
        "sampling": {ours: data[theirs] for theirs, ours in _SAMPLING.items() if theirs in data},
    }
    return parse_request(GenerateRequest, common | fields)


def _message(message: dict[str, Any], where: str) -> dict[str, Any]:
    for key in ("tool_calls", "function_call", "audio"):
        if message.get(key):
            raise InvalidRequest(f"{where}.{key} is not supported by this server", f"{where}.{key}")
    role, content = message.get("role"), message.get("content")
    if isinstance(content, list):
        content = "\n".join(_part(part, f"{where}.content.{at}") for at, part in enumerate(content))
    elif content is None and role == "assistant":
        content = message.get("refusal") or ""
    fields = {
        "role": "system" if role == "developer" else role,
        "content": content,
        "name": message.get("name"),
    }
    return {key: value for key, value in fields.items() if value is not None}


def _part(part: object, where: str) -> str:
    match part:
        case {"type": "text", "text": str(text)} | {"type": "refusal", "refusal": str(text)}:
            return text
        case {"type": str(kind)} if kind != "text":
            raise InvalidRequest(f"{where}: only text is supported, not {kind[:40]!r}", where)
    raise InvalidRequest(f'{where}: should look like {{"type": "text", "text": "..."}}', where)
