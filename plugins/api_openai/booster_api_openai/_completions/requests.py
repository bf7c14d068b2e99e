"""The bodies of chat completions and completions, as Engine requests."""

from dataclasses import dataclass
from typing import Any

from pydantic import Field
from pydantic_core import to_json

from booster_core import GenerateRequest, InvalidRequest, current_caller, parse_request

from .._bodies import Form, Json, Names, Unsupported, Wire, invalid, read_part
from .._constraints import CONSTRAINT_FIELDS, constraint
from .._settings import GENERATION_FIELDS, TEMPLATE_FIELDS, generation, template
from .._tools import MAX_TOOLS, Function, tool_choice
from .messages import read_message

_LIMITS = ("max_completion_tokens", "max_tokens")
_ELSEWHERE = {*GENERATION_FIELDS, *CONSTRAINT_FIELDS, *_LIMITS}
_NOWHERE: Unsupported = {
    "modalities": [["text"]],
    "verbosity": ["medium"],
    "audio": [],
    "moderation": [],
    "web_search_options": [],
    "reasoning_format": ["auto", "deepseek"],
}
_NOT_IN_CHAT: Unsupported = {**_NOWHERE, "suffix": [""]}
_NOT_IN_COMPLETIONS: Unsupported = {
    **_NOWHERE,
    "tools": [[]],
    "functions": [[]],
    "tool_choice": ["none", "auto"],
    "function_call": ["none", "auto"],
    "chat_template_kwargs": [{}],
}


class _StreamOptions(Wire):
    include_usage: bool = False


class _Body(Wire):
    n: Any = 1
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()
    response_format: Any = None
    parallel_tool_calls: bool = True


class _ChatBody(_Body):
    messages: list[Json] = Field(fail_fast=True)
    logprobs: bool = False
    top_logprobs: Any = None
    tools: list[Json] = Field(default=[], max_length=MAX_TOOLS, fail_fast=True)
    tool_choice: Any = None
    functions: list[Function] = Field(default=[], max_length=MAX_TOOLS, fail_fast=True)
    function_call: Any = None
    reasoning_effort: Any = None
    continue_final_message: bool | None = None
    add_generation_prompt: bool | None = None


class _CompletionBody(_Body):
    prompt: Any
    suffix: str = ""
    logprobs: Any = None
    echo: bool = False
    best_of: int | None = None


CHAT = Form(_ChatBody, _ELSEWHERE | TEMPLATE_FIELDS, _NOT_IN_CHAT)
COMPLETION = Form(_CompletionBody, _ELSEWHERE, _NOT_IN_COMPLETIONS)


@dataclass(frozen=True)
class Call:
    """One HTTP request. It holds several Engine requests when `prompt` is a list."""

    requests: list[GenerateRequest]
    stream: bool
    include_usage: bool
    echo: bool = False
    functions: bool = False
    """The tools came as the older `functions`, whose answers have a shape of their own."""


def parse_chat(data: Json, names: Names) -> Call:
    if isinstance(data.get("messages"), list):
        current_caller().limits.check("messages", len(data["messages"]), "messages")
    body = CHAT.read(data)
    if body.top_logprobs and not body.logprobs:
        raise invalid("top_logprobs", "needs logprobs to be true")
    names["logprobs"] = "top_logprobs"
    messages = [read_message(given, at, names) for at, given in enumerate(body.messages)]
    fields = {
        "messages": messages,
        "continue_turn": _continues(body, messages),
        "logprobs": (body.top_logprobs or 0) if body.logprobs else None,
        **_common(data, body, names),
        **_tools(body, names),
        **template(data, body.reasoning_effort, names),
    }
    request, usage = parse_request(GenerateRequest, fields), body.stream_options.include_usage
    return Call([request], body.stream, usage, functions=bool(body.functions))


def parse_completion(data: Json, names: Names) -> Call:
    body = COMPLETION.read(data)
    logprobs = None if body.logprobs is False else body.logprobs
    if body.echo and logprobs is not None:
        raise invalid("echo", "logprobs of the prompt are not supported; leave out echo")
    names["prompt_tokens"] = "prompt"
    # Clients send an empty suffix unasked, also to models that cannot fill in the middle.
    fields = _common(data, body, names) | {"logprobs": logprobs, "suffix": body.suffix or None}
    several = isinstance(body.prompt, list) and body.prompt and not isinstance(body.prompt[0], int)
    prompts = body.prompt if several else [body.prompt]
    if len(prompts) > 1:
        _check_copies(fields, len(prompts))
    requests: list[GenerateRequest] = []
    for prompt in prompts:
        if isinstance(prompt, list) and body.suffix:
            raise invalid("suffix", "goes with a prompt of text, not of token ids")
        field = "prompt_tokens" if isinstance(prompt, list) else "prompt"
        own = {field: "" if prompt is None else prompt}
        requests.append(parse_request(GenerateRequest, fields | own))
        if several:
            current_caller().limits.check("choices", len(prompts) * requests[0].n, "prompt")
    if body.best_of not in (None, 1, requests[0].n):
        raise invalid("best_of", "is not supported; ask for n choices and pick one")
    return Call(requests, body.stream, body.stream_options.include_usage, body.echo)


def _check_copies(fields: Json, count: int) -> None:
    """Each prompt is a request with its own copy of the settings, so the limits count them all."""
    limits = current_caller().limits
    limits.check("choices", count, "prompt")
    settings = to_json(fields)
    try:
        limits.check_body(len(settings) * count)
        limits.check_json([settings.decode()] * count)
    except InvalidRequest as error:
        raise invalid("prompt", f"with the settings once for each prompt, {error}") from None


def _common(data: Json, body: _Body, names: Names) -> Json:
    if isinstance(body.n, int):
        current_caller().limits.check("choices", body.n, "n")
    form = constraint(data, body.response_format, "response_format", names)
    return generation(data, _LIMITS, names) | {"n": body.n, "constraint": form}


def _continues(body: _ChatBody, messages: list[Json]) -> bool:
    """Unasked, a last turn of the assistant's is continued, as llama-server does."""
    wanted, field = body.continue_final_message, "continue_final_message"
    if body.add_generation_prompt is not None:
        if wanted == body.add_generation_prompt:
            raise invalid(field, "should be the opposite of add_generation_prompt; send only one")
        if wanted is None:
            wanted, field = not body.add_generation_prompt, "add_generation_prompt"
    if wanted and messages and (messages[-1]["role"] != "assistant" or messages[-1]["tool_calls"]):
        raise invalid(field, "only an assistant's message without tool calls can be continued")
    return wanted is not False


def _tools(body: _ChatBody, names: Names) -> Json:
    if body.functions and body.tools:
        raise invalid("functions", "is the older form of tools; send only one of the two")
    if None not in (body.function_call, body.tool_choice):
        raise invalid("function_call", "is the older form of tool_choice; send only one of the two")
    functions = list(body.functions)
    names["tools"] = "functions" if functions else "tools"
    for at, tool in enumerate(body.tools):
        if tool.get("type") not in ("function", None):
            raise invalid(f"tools.{at}.type", "only 'function' is supported; leave this tool out")
        names[f"tools.{at}"] = where = f"tools.{at}.function"
        if tool.get("function") is None:
            raise invalid(where, "is required, and holds the name and the parameters")
        functions.append(read_part(Function, tool["function"], where))
    where = "tool_choice" if body.function_call is None else "function_call"
    choice = getattr(body, where)
    return {
        "tools": [dict(function) for function in functions],
        "parallel_tool_calls": body.parallel_tool_calls and not body.functions,
        **tool_choice("auto" if choice is None else choice, where, names),
    }
