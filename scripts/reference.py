"""Prints docs/reference.md from the source of the public names: make reference"""

import sys
from collections.abc import Iterator
from pathlib import Path

import griffe

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support.surface import is_promised  # noqa: E402

_INTRODUCTION = """\
# Reference

Every name that `booster_core` exports, generated from the source by `make reference`. The guides
are [Python API](python.md) and [Plugins](plugins.md). A member marked † is in no guide, and so
is outside [what you can rely on](plugins.md#what-you-can-rely-on).
A later release may change it.
"""


def signature(member: griffe.Object) -> str:
    if isinstance(member, griffe.Function):
        prefix = "async " if "async" in member.labels else ""
        return prefix + member.signature().replace("self, /, ", "").replace("self, ", "").replace(
            "(self)", "()"
        ).replace("cls, ", "")
    assert isinstance(member, griffe.Attribute)
    if str(member.value).startswith("_blocking("):  # SyncEngine's methods follow from the Engine's
        return signature(member.package["Engine"][member.name].final_target).removeprefix("async ")
    annotation = f": {member.annotation}" if member.annotation else ""
    is_set_by_init = "instance-attribute" in member.labels and not member.annotation
    value = f" = {member.value}" if member.value and not is_set_by_init else ""
    return member.name + annotation + value


def text(member: griffe.Object) -> str:
    return member.docstring.value if member.docstring else ""


def section(name: str, thing: griffe.Object) -> Iterator[str]:
    yield f"## {name}"
    if not isinstance(thing, griffe.Class):
        yield f"```python\n{signature(thing)}\n```"
        yield text(thing)
        return
    yield text(thing)
    public = thing.package.members
    if bases := [base.name for base in thing.mro() if base.name in public]:
        yield f"It has the members of [{bases[0]}](#{bases[0].lower()})."
    items = []
    for owner in [*reversed([base for base in thing.mro() if base.name not in public]), thing]:
        for member in owner.members.values():
            is_hidden = member.name.startswith("_") or member.name == "model_config"
            if not is_hidden or (member.name in ("__init__", "__call__") and member.lineno):
                assert isinstance(member, griffe.Object)
                is_stable = member.name.startswith("_") or is_promised(name, member.name)
                mark = "" if is_stable else " †"
                items.append(
                    f"- `{signature(member)}`{mark} {' '.join(text(member).split())}".strip()
                )
    yield "\n".join(items)


def main() -> None:
    core = griffe.load("booster_core", search_paths=[ROOT], allow_inspection=False)
    paragraphs = [_INTRODUCTION.strip()]
    for name, alias in sorted(core.members.items(), key=lambda pair: pair[0].lower()):
        if isinstance(alias, griffe.Alias) and alias.target_path.startswith("booster_core."):
            paragraphs += filter(None, section(name, alias.final_target))
    sys.stdout.buffer.write("\n\n".join(paragraphs).encode() + b"\n")


if __name__ == "__main__":
    main()
