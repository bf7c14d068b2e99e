"""Fills a request in from the server's settings and the stored model's preset."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile

from .._contracts.conversation import Message
from .._contracts.errors import InvalidRequest
from .._contracts.request import GenerateRequest, Preset, Sampling
from .._contracts.settings import ModelSettings
from .._models.sampling import merge_sampling


def with_defaults(
    request: GenerateRequest, settings: ModelSettings, preset: Preset, suggested: Sampling
) -> GenerateRequest:
    """The request overrides the settings, which override the preset."""
    update: dict[str, object] = {
        "sampling": merge_sampling(request.sampling, settings, preset.sampling, suggested)
    }
    if request.messages is not None:
        system = tuple(takewhile(lambda message: message.role == "system", request.messages))
        turns = request.messages[len(system) :]
        if not system and preset.system:
            system = (Message(role="system", content=preset.system),)
        examples = () if request.history_tokens else preset.messages
        update["messages"] = (*system, *examples, *turns)
    if not request.stop and not request.constraint:
        update["stop"] = preset.stop
    if not request.max_tokens and not settings.max_tokens:
        update["max_tokens"] = preset.max_tokens
    if not request.context and not settings.context:
        update["context"] = preset.context
    return request.model_copy(update=update)


@contextmanager
def numbered_as_asked(asked: GenerateRequest, sent: GenerateRequest) -> Iterator[None]:
    """Make errors number the messages as the caller does, without those that a preset added."""
    try:
        yield
    except InvalidRequest as error:
        match (error.field or "").split("."):
            case ["messages", number, *_] if number.isdecimal():
                added = len(sent.messages or ()) - len(asked.messages or ())
                names = {f"messages.{number}": f"messages.{max(int(number) - added, 0)}"}
                raise error.renamed(names) from None
        raise
