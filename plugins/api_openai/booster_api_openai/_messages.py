"""Chat and Responses send a message as a list of parts. The Engine takes one text with images."""

from collections.abc import Sequence

from booster_core import InvalidRequest, report_ignored

from ._parsing import FieldPaths, Json, invalid

MAX_PARTS = 20_000
_TEXT_PARTS = ("text", "input_text", "output_text")
_UNREADABLE_PART = "[An attachment was here, which you cannot see.]"
# Clients replay these from other providers' answers. Calls and reasoning have fields of their own.
_MODELS_OWN_PARTS = ("thinking", "redacted_thinking", "reasoning", "tool_use", "tool_call")


class MessageBuilder:
    """Collects one Engine message, and remembers the path of each piece for error messages."""

    def __init__(self, role: str, path: str) -> None:
        self.role = role
        self.reasoning: list[str] = []
        self.extra: Json = {}
        self._path = path
        self._texts: list[str] = []
        self._length = 0
        self._ends_with_text = False
        self._images: list[tuple[Json, str]] = []
        self._calls: list[tuple[Json, str]] = []

    def add_text(self, text: str, separator: str = "\n") -> None:
        self._texts.append(separator + text if self._ends_with_text else text)
        self._length += len(self._texts[-1])
        self._ends_with_text = True

    def add_parts(self, parts: list[Json], path: str, separator: str = "\n") -> None:
        """Add the result of `parse_content`, with `separator` between it and earlier text."""
        for index, part in enumerate(parts):
            if "text" in part:
                self.add_text(part["text"], separator if index == 0 else "\n")
            else:
                image = {"url": part["image_url"], "at": self._length}
                self._images.append((image, f"{path}.{index}.image_url"))
                self._ends_with_text = False

    def add_call(self, call_id: str, name: str, arguments: str, path: str) -> None:
        self._calls.append(({"id": call_id, "name": name, "arguments": arguments or "{}"}, path))

    def build(self, index: int, paths: FieldPaths) -> Json:
        """Return the fields of the Engine's message number `index`."""
        engine_path = f"messages.{index}"
        paths[engine_path] = self._path
        for number, (_, path) in enumerate(self._images):
            paths.setdefault(f"{engine_path}.images", path)
            for suffix in ("", ".url", ".data"):
                paths[f"{engine_path}.images.{number}{suffix}"] = path
        for number, (_, path) in enumerate(self._calls):
            paths[f"{engine_path}.tool_calls.{number}"] = path
        return {
            "role": self.role,
            "content": "".join(self._texts),
            "reasoning": "\n".join(self.reasoning),
            "images": [image for image, _ in self._images],
            "tool_calls": [call for call, _ in self._calls],
            **self.extra,
        }


def last_question(messages: Sequence[object]) -> int:
    """The index of the user's last message. The client only replays or relays the others."""
    asked = (
        at for at, one in enumerate(messages) if isinstance(one, dict) and one.get("role") == "user"
    )
    return max(asked, default=-1)


def parse_content(content: object, path: str, *, is_replayed: bool) -> list[Json]:
    """Parse a `content` in either API's spelling, and return it as the Responses API's parts.

    Refusing a part that `is_replayed` would block the conversation for ever. So a note takes the
    place of one that the model cannot read, such as a file.
    """
    if isinstance(content, str):
        return [{"type": "input_text", "text": content}]
    if not isinstance(content, list):
        problem = "is required" if content is None else "should be a string or a list of parts"
        raise invalid(path, problem)
    if len(content) > MAX_PARTS:
        raise invalid(path, f"may have at most {MAX_PARTS} parts")
    parts = []
    for index, part in enumerate(content):
        try:
            parts.append(_parse_part(part, f"{path}.{index}"))
        except InvalidRequest:
            kind = part.get("type") if isinstance(part, dict) else None
            if not is_replayed or not isinstance(kind, str) or kind in _TEXT_PARTS:
                raise
            report_ignored([f"{path}.{index}"])
            if kind not in _MODELS_OWN_PARTS:
                parts.append({"type": "input_text", "text": _UNREADABLE_PART})
    return parts


def _parse_part(part: object, path: str) -> Json:
    match part:
        case {"type": kind, "text": str(text)} if kind in _TEXT_PARTS:
            return {"type": "input_text", "text": text}
        case {"type": "refusal", "refusal": str(text)}:
            return {"type": "input_text", "text": text}
        case {"type": "image_url" | "input_image", "image_url": str(url) | {"url": str(url)}}:
            return {"type": "input_image", "image_url": url, "detail": "auto"}
        case {"type": "image_url" | "input_image"}:
            problem = "should hold a URL such as data:image/png;base64,...; there are no file ids"
            raise invalid(f"{path}.image_url", problem)
        case {"type": str(kind)} if kind not in _TEXT_PARTS:
            raise invalid(path, f"only text and images are supported, not {kind[:40]!r}")
    raise invalid(path, 'should look like {"type": "text", "text": "..."}')
