"""A `prompts` entry as options of the `templates` format, with its likely mistakes reported."""

import re
from collections.abc import Callable

from .schema import Prompt

_CONTROL = r"(?:<\|[\w-]+\|>|</?s>|<(?:start|end)_of_turn>|\[/?INST\]|<</?SYS>>)"
_PLACEHOLDER = r"\{[A-Z]+\}"
_ROLE = r"(?i:system|user|assistant|model)"
# The n's must be all that stands between two landmarks, of which one is a control token or role.
_LOST = re.compile(
    rf"({_CONTROL}{_ROLE}?|(?<![\w\\]){_ROLE}:?)(n+)(?={_CONTROL}|{_PLACEHOLDER}|$)"
    rf"|(^|{_PLACEHOLDER})(n+)(?={_CONTROL}|(?:#+ )?{_ROLE}:)"
)


def to_options(entry: Prompt, warn: Callable[[str, str], None]) -> dict[str, str]:
    """`warn` gets a key of the entry, and what is amiss with it."""
    options = entry.model_dump(exclude_none=True)
    if not (entry.user or entry.assistant):
        warn("user", "with no `user` and `assistant` templates, the model gets bare text")
    # `prompt` is free text, in which braces may be meant. The format refuses them in a template.
    prompt = entry.prompt or ""
    if "{DATE}" not in prompt and (stray := re.search(r"\{[A-Za-z]+\}", prompt)):
        warn("prompt", f"{stray[0]} is not filled in here; did you mean {{DATE}}?")
    for key in ("prompt", "system", "user", "assistant"):
        written = options.get(key, "")
        if key != "prompt" and (repaired := repair_newlines(written)) != written:
            warn(key, f"its backslashes were lost, so it is read as {repaired!r}")
            options[key] = repaired
        elif "\\n" in written:
            warn(key, "it holds a backslash and an n; a newline needs double quotes")
    return options


def repair_newlines(template: str) -> str:
    """A widely copied sample lost its backslashes, so that each newline became an `n`."""
    if "\n" in template.rstrip("\n"):
        return template

    def restore(found: re.Match[str]) -> str:
        return (found[1] or found[3] or "") + "\n" * len(found[2] or found[4])

    # Twice, since a role's name is a landmark only once the `n` before it is gone.
    return _LOST.sub(restore, _LOST.sub(restore, template))
