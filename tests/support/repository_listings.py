"""Real listings of hub repositories, with the files that llama.cpp picks from each.

They are read from the table in llama.cpp's own test of its resolver, in the pinned source.
"""

import ast
import re
from dataclasses import dataclass
from functools import cache

from support.assets import llama_cpp_source


@dataclass(frozen=True)
class Pick:
    """What llama.cpp downloads for one request. A file that it does not find is None."""

    tag: str | None
    model: str | None
    parts: int
    projector: str | None
    mtp_head: str | None


@dataclass(frozen=True)
class Listing:
    repository: str
    paths: list[str]
    picks: list[Pick]
    tags: list[str]
    """The tags under which llama.cpp lists the repository's models."""


@cache
def repository_listings():
    source = (llama_cpp_source() / "tests/test-model-resolution.cpp").read_text(encoding="utf-8")
    table = re.search(r"real_repos\[\] = (\{.*?\n\});", source, re.DOTALL)[1]
    table = re.sub(r"(?m)^ *//.*", "", table)
    # With square brackets for its braces, the C++ initializer is a Python literal.
    rows = ast.literal_eval(table.replace("{", "[").replace("}", "]"))
    return [_listing(*row) for row in rows]


def _listing(repository, files, plans, tags):
    paths = [path for file in files for path in _paths(*file)]
    picks = [
        Pick(tag or None, model or None, parts, projector or None, head or None)
        for tag, model, parts, projector, head, *_drafts in plans
    ]
    return Listing(repository, paths, picks, tags)


def _paths(name, parts=0):
    """The table gives a split model as its stem and the number of its parts."""
    if not parts:
        return [name]
    return [f"{name}-{part:05}-of-{parts:05}.gguf" for part in range(1, parts + 1)]
