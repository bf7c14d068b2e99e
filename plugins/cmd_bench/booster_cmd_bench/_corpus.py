"""Supplies text that no server has cached, from the docstrings and code of Python's own library."""

import ast
import itertools
import random
import re
import secrets
import sysconfig
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from booster_core import BoosterError

_PACKAGES = """asyncio collections concurrent/futures email html http importlib json logging
    multiprocessing tkinter unittest urllib wsgiref xml/dom xml/etree xml/sax xmlrpc"""
_PLAIN_SENTENCE = re.compile(r"[A-Z][A-Za-z ,.;:'()-]{50,400}\.")

_TASKS = (
    "Write a long story about {} in {}.",
    "Write a detailed essay on the life of {} in {}.",
    "Write a long magazine article about {} in {}.",
    "Describe in detail a whole year in the life of {} in {}.",
    "Write a detailed guide, in ten steps, to becoming {} in {}.",
    "Explain at length the ten hardest problems of {} in {}.",
    "Write a long biography of {} in {}.",
    "Write the first chapter of a novel about {} in {}.",
)
_PEOPLE = """beekeeper sailor judge baker nurse miner painter farmer pilot teacher weaver doctor
    shepherd chemist dancer fisherman gardener historian jeweller librarian merchant musician
    photographer potter reporter soldier tailor translator watchmaker blacksmith carpenter
    detective geologist hunter mapmaker midwife poet priest sculptor firefighter banker cook"""
_PLACES = """Iceland Peru Kenya Venice Siberia Japan Morocco Alaska Nepal Brazil Egypt Scotland
    Vietnam Chile Greece Mongolia Texas Portugal Tasmania Cuba Norway India Mexico Paris Ghana
    Korea Sicily Finland Hawaii Turkey Quebec Madagascar Poland Bolivia Ireland Singapore Wales"""


class Corpus:
    """A seeded source of prompts, which never gives the same sentence or function twice."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self._seen: set[str] = set()
        self._sentences = self._from_library(_sentences_in)
        self._functions = self._from_library(_functions_in)
        self._tasks = self._shuffled_forever(_TASKS)
        self._people = self._shuffled_forever(_PEOPLE.split())
        self._places = self._shuffled_forever(_PLACES.split())

    def nonce(self) -> str:
        """Return a random opening that defeats prefix caches. It does not depend on the seed."""
        return f"{secrets.randbelow(900_000) + 100_000}."

    def task(self) -> str:
        """Return a short request for a long answer."""
        return next(self._tasks).format(f"a {next(self._people)}", next(self._places))

    def prose(self, characters: int) -> str:
        text = ""
        while len(text) < characters:
            text += f"{self._next_unseen(self._sentences)} "
        return text[:characters].rpartition(" ")[0]

    def snippets(self, count: int) -> list[str]:
        """Return texts of 6 to 18 words, which is the size of queries and titles."""
        words = (
            word for _ in itertools.count() for word in self._next_unseen(self._sentences).split()
        )
        return [" ".join(itertools.islice(words, self.random.randint(6, 18))) for _ in range(count)]

    def code(self, characters: int) -> str:
        """Return whole functions that add up to this length, or up to a quarter more."""
        text = ""
        while len(text) < characters:
            function = self._next_unseen(self._functions)
            if len(text) + len(function) <= characters * 1.25 or len(function) < 200:
                text += f"{function}\n\n"
        return text.strip()

    def _next_unseen(self, source: Iterator[str]) -> str:
        for text in source:
            if text not in self._seen:
                self._seen.add(text)
                return text
        raise BoosterError("the standard library's source has no fresh text left; use fewer rounds")

    def _shuffled_forever(self, items: Sequence[str]) -> Iterator[str]:
        while True:
            yield from self.random.sample(items, len(items))

    def _from_library(self, extract: Callable[[str, ast.Module], Iterator[str]]) -> Iterator[str]:
        """Shuffle the texts of 30 modules at a time, which mixes styles without parsing all."""
        root = Path(sysconfig.get_path("stdlib"))
        packages = _PACKAGES.split()
        paths = sorted([*root.glob("*.py"), *(p for n in packages for p in root.glob(f"{n}/*.py"))])
        self.random.shuffle(paths)
        for start in range(0, len(paths), 30):
            modules = filter(None, map(_parse, paths[start : start + 30]))
            found = [text for source, tree in modules for text in extract(source, tree)]
            yield from self.random.sample(found, len(found))


def _sentences_in(source: str, tree: ast.Module) -> Iterator[str]:
    for node in _definitions(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            text = " ".join((ast.get_docstring(node) or "").split())
            yield from filter(_PLAIN_SENTENCE.fullmatch, re.split(r"(?<=\.) ", text))


def _functions_in(source: str, tree: ast.Module) -> Iterator[str]:
    lines = source.split("\n")
    for node in _definitions(tree):
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("__"):
            text = textwrap.dedent("\n".join(lines[node.lineno - 1 : node.end_lineno]))
            if 150 < len(text) < 1500 and text.startswith("def ") and text.isascii():
                yield text


def _parse(path: Path) -> tuple[str, ast.Module] | None:
    """Return the module's source and syntax tree, or None if it cannot be parsed."""
    try:
        source = path.read_text(encoding="utf-8")
        with warnings.catch_warnings(action="ignore"):
            return source, ast.parse(source)
    except (OSError, ValueError, SyntaxError):
        return None


def _definitions(parent: ast.Module | ast.ClassDef) -> Iterator[ast.AST]:
    yield parent
    for node in parent.body:
        yield from _definitions(node) if isinstance(node, ast.ClassDef) else [node]
