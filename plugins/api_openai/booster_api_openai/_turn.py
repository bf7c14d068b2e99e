"""One message for the Engine, put together from a client's parts."""

from ._bodies import Json, Names, invalid

MAX_PARTS = 20_000


class Turn:
    """Each piece keeps the place in the body that it came from, so that an error can name it."""

    def __init__(self, role: object, where: str) -> None:
        self.role = role
        self.reasoning: list[str] = []
        self.more: Json = {}
        self._where = where
        self._texts: list[str] = []
        self._length = 0
        self._after_text = False
        self._images: list[tuple[Json, str]] = []
        self._calls: list[tuple[Json, str]] = []

    def add_text(self, text: str, separator: str = "\n") -> None:
        self._texts.append(separator + text if self._after_text else text)
        self._length += len(self._texts[-1])
        self._after_text = True

    def add_parts(self, parts: list[Json], where: str, separator: str = "\n") -> None:
        """`parts` come from `read_parts`. The separator goes between them and earlier text."""
        for at, part in enumerate(parts):
            if "text" in part:
                self.add_text(part["text"], "\n" if at else separator)
            else:
                image = {"url": part["image_url"], "at": self._length}
                self._images.append((image, f"{where}.{at}.image_url"))
                self._after_text = False

    def add_call(self, call_id: str, name: str, arguments: str, where: str) -> None:
        self._calls.append(({"id": call_id, "name": name, "arguments": arguments or "{}"}, where))

    def message(self, index: int, names: Names) -> Json:
        """The fields of the Engine's message at `index`."""
        ours = f"messages.{index}"
        names[ours] = self._where
        if self._images:
            names[f"{ours}.images"] = self._images[0][1]
        for at, (_, where) in enumerate(self._images):
            for inside in ("", ".url", ".data"):
                names[f"{ours}.images.{at}{inside}"] = where
        for at, (_, where) in enumerate(self._calls):
            names[f"{ours}.tool_calls.{at}"] = where
        return {
            "role": self.role,
            "content": "".join(self._texts),
            "reasoning": "\n".join(self.reasoning),
            "images": [image for image, _ in self._images],
            "tool_calls": [call for call, _ in self._calls],
            **self.more,
        }


def read_parts(content: object, where: str) -> list[Json]:
    """Content in either API's spelling, as the Responses API's input parts."""
    if isinstance(content, str):
        return [{"type": "input_text", "text": content}]
    if not isinstance(content, list):
        problem = "is required" if content is None else "should be a string or a list of parts"
        raise invalid(where, problem)
    if len(content) > MAX_PARTS:
        raise invalid(where, f"may have at most {MAX_PARTS} parts")
    return [_part(part, f"{where}.{at}") for at, part in enumerate(content)]


def _part(part: object, where: str) -> Json:
    match part:
        case {"type": "text" | "input_text" | "output_text", "text": str(text)} | {
            "type": "refusal",
            "refusal": str(text),
        }:
            return {"type": "input_text", "text": text}
        case {"type": "image_url" | "input_image", "image_url": str(url) | {"url": str(url)}}:
            return {"type": "input_image", "image_url": url, "detail": "auto"}
        case {"type": "image_url" | "input_image"}:
            problem = "should hold a URL such as data:image/png;base64,...; there are no file ids"
            raise invalid(f"{where}.image_url", problem)
        case {"type": str(kind)} if kind not in ("text", "input_text", "output_text"):
            raise invalid(where, f"only text and images are supported, not {kind[:40]!r}")
    raise invalid(where, 'should look like {"type": "text", "text": "..."}')
