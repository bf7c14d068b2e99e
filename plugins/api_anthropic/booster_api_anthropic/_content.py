"""Content blocks, as the text and images of one message."""

from collections.abc import Collection, Iterator
from typing import Any, Literal

from pydantic import Field

from booster_core import Image

from ._fields import Fields, Json, read, refusal

Block = tuple[str, Json, str]
"""Its type, its fields and its path in the request."""

TEXT = ("text",)
SHOWN = ("text", "image", "document", "search_result")


class _Typed(Fields):
    type: str


class _Text(Fields):
    text: str


class _Image(Fields):
    source: Json
    transformations: Json = Field(default_factory=dict)


class ImageSource(Fields):
    type: Literal["base64", "url"]
    data: str | None = None
    url: str | None = None


class _Quoted(Fields):
    """A document, whose source is an object, or a search result, whose source is its address."""

    source: Any
    content: Any = None
    title: str = ""
    context: str = ""
    citations: Json = Field(default_factory=dict)


class _DocumentSource(Fields):
    type: str
    data: str = ""
    content: Any = ""


class _ToolReference(Fields):
    tool_name: str


def blocks(content: object, where: str, allowed: Collection[str]) -> Iterator[Block]:
    if isinstance(content, str):
        yield "text", {"text": content}, where
        return
    if not isinstance(content, list):
        raise refusal(where, "should be a string or a list of content blocks")
    for at, block in enumerate(content):
        path = f"{where}.{at}"
        if (kind := read(_Typed, block, path).type) not in allowed:
            raise refusal(
                f"{path}.type",
                f"this server takes no {kind[:60]!r} block here; use {', '.join(allowed)}",
            )
        yield kind, block, path


def text_of(block: Json, where: str) -> str:
    return read(_Text, block, where).text


class Content:
    """Texts are joined by an empty line, and each image keeps its place among them."""

    def __init__(self) -> None:
        self.images: dict[str, Image] = {}
        """By their paths in the request."""
        self.referenced: list[str] = []
        """The tools that a search found."""
        self._texts: list[str] = []
        self._length = 0

    @property
    def text(self) -> str:
        return "".join(self._texts)

    def write(self, text: str) -> None:
        if text:
            self._texts.append(f"\n\n{text}" if self._texts else text)
            self._length += len(self._texts[-1])

    def add_all(self, content: object, where: str, allowed: Collection[str]) -> None:
        for block in blocks(content, where, allowed):
            self.add(*block)

    def add(self, kind: str, block: Json, where: str) -> None:
        match kind:
            case "text":
                self.write(text_of(block, where))
            case "image":
                self._add_image(read(_Image, block, where), where)
            case "tool_reference":
                self.referenced.append(read(_ToolReference, block, where).tool_name)
                self.write(f"You can now call {self.referenced[-1]}.")
            case _:
                self._add_quoted(kind, read(_Quoted, block, where), where)

    def _add_image(self, image: _Image, where: str) -> None:
        if image.transformations.get("oversized_image") not in (None, "downsize"):
            problem = "images are always scaled to fit the model; leave it out"
            raise refusal(f"{where}.transformations", problem)
        where += ".source"
        source = read(ImageSource, image.source, where)
        fields = {"data": source.data, "url": source.url, "at": self._length}
        self.images[where] = read(Image, fields, where)

    def _add_quoted(self, kind: str, quoted: _Quoted, where: str) -> None:
        if quoted.citations.get("enabled"):
            raise refusal(f"{where}.citations", "this server makes no citations; leave it out")
        address = quoted.source if isinstance(quoted.source, str) else ""
        head = {"Title": quoted.title, "Source": address, "Context": quoted.context}
        self.write("\n".join(f"{label}: {text}" for label, text in head.items() if text))
        if kind == "search_result":
            self.add_all(quoted.content, f"{where}.content", TEXT)
            return
        source = read(_DocumentSource, quoted.source, f"{where}.source")
        if source.type == "text":
            self.write(source.data)
        elif source.type == "content":
            self.add_all(source.content, f"{where}.source.content", ("text", "image"))
        else:
            problem = "this server reads no PDF or stored file; send its text, or images of it"
            raise refusal(f"{where}.source", problem)
