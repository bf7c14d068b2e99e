"""Reads the Containerfile and its ignore file, as far as they use the syntax."""

import json
import shlex
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath


@dataclass
class Stage:
    """A FROM line's name, and the instructions after it, each as its keyword and the rest."""

    name: str
    steps: list[tuple[str, str]] = field(default_factory=list)

    def value(self, keyword: str) -> str:
        (text,) = [text for each, text in self.steps if each == keyword]
        return text

    def command(self, keyword: str) -> list[str]:
        """The words of ENTRYPOINT, CMD or HEALTHCHECK."""
        text = self.value(keyword)
        words: list[str] = json.loads(text[text.index("[") :])
        return words


def read_stages(path: Path) -> list[Stage]:
    lines = [line for line in path.read_text().splitlines() if not line.startswith("#")]
    stages: list[Stage] = []
    for line in "\n".join(lines).replace("\\\n", "").splitlines():
        keyword, _, text = line.partition(" ")
        if keyword == "FROM":
            stages.append(Stage(text.partition(" AS ")[2] or "image"))
        elif keyword and stages:
            stages[-1].steps.append((keyword, text))
    return stages


def variables(text: str) -> dict[str, str]:
    """The NAME=VALUE pairs of ARG or ENV."""
    return dict(pair.split("=", 1) for pair in shlex.split(text))


def is_ignored(path: str, ignore_file: Path) -> bool:
    """The last pattern that matches the path, or a folder above it, decides."""
    parts = PurePosixPath(path).parts
    ignored = False
    for line in ignore_file.read_text().splitlines():
        if line and not line.startswith("#") and _matches(parts, line.lstrip("!").split("/")):
            ignored = not line.startswith("!")
    return ignored


def _matches(parts: tuple[str, ...], pattern: list[str]) -> bool:
    if pattern[0] == "**":
        return any(_matches(parts[start:], pattern[1:]) for start in range(len(parts)))
    return len(parts) >= len(pattern) and all(map(fnmatchcase, parts, pattern))
