"""Reads a job's `messages`, which are written as in OpenAI's chat API, for the Engine."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from booster_core import InvalidRequest, parse_request


class PostedMessage(BaseModel):
    """A message as a client posts it. A job has no tools, so there are no calls and no results."""

    model_config = ConfigDict(extra="forbid")

    role: Literal["system", "developer", "user", "assistant"]
    content: Any
    name: str | None = None


def engine_messages(posted: list[Any]) -> list[dict[str, Any]]:
    """Return the fields of a Message for each posted message."""
    messages = []
    for index, data in enumerate(posted):
        if isinstance(data, dict):
            data = {key: value for key, value in data.items() if value is not None}
        message = parse_request(PostedMessage, data, f"messages.{index}")
        role = "system" if message.role == "developer" else message.role
        content = _read_content(message.content, f"messages.{index}.content")
        messages.append({"role": role, "name": message.name, **content})
    return messages


def _read_content(content: object, path: str) -> dict[str, Any]:
    """Join a message's parts into one text, and note where in that text each image stands."""
    if isinstance(content, str):
        return {"content": content}
    if not isinstance(content, list):
        raise InvalidRequest(f"{path}: should be a string or a list of parts", path)
    texts: list[str] = []
    images = []
    length = 0
    follows_text = False
    for index, part in enumerate(content):
        match part:
            case {"type": "text", "text": str(text)}:
                texts.append(f"\n{text}" if follows_text else text)
                length += len(texts[-1])
                follows_text = True
            case {"type": "image_url", "image_url": str(url) | {"url": str(url)}}:
                images.append({"url": url, "at": length})
                follows_text = False
            case _:
                raise InvalidRequest(
                    f'{path}.{index}: should look like {{"type": "text", "text": "..."}} or '
                    '{"type": "image_url", "image_url": {"url": "..."}}',
                    f"{path}.{index}",
                )
    return {"content": "".join(texts), "images": images}
