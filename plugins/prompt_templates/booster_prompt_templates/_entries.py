"""Finds the likely mistakes in an entry of the config's `prompts`, and repairs lost newlines."""

import re
from collections.abc import Callable

_CONTROL = r"(?:<\|[\w-]+\|>|</?s>|<(?:start|end)_of_turn>|\[/?INST\]|<</?SYS>>)"
_PLACEHOLDER = r"\{[A-Z]+\}"
_ROLE = r"(?i:system|user|assistant|model)"
# The n's must be all that stands between two landmarks, of which one is a control token or role.
_LOST_NEWLINES = re.compile(
    rf"({_CONTROL}{_ROLE}?|(?<![\w\\]){_ROLE}:?)(n+)(?={_CONTROL}|{_PLACEHOLDER}|$)"
    rf"|(^|{_PLACEHOLDER})(n+)(?={_CONTROL}|(?:#+ )?{_ROLE}:)"
)


def review_entry(entry: dict[str, str], warn: Callable[[str, str], None]) -> dict[str, str]:
    """The entry as the format's options. `warn` gets a key of the entry, and its problem."""
    options = dict(entry)
    if not (entry.get("user") or entry.get("assistant")):
        warn("user", "with no `user` and `assistant` templates, the model gets bare text")
    # `prompt` is free text, in which braces may be meant. Options refuses them in a template.
    prompt = entry.get("prompt", "")
    if "{DATE}" not in prompt and (stray := re.search(r"\{[A-Za-z]+\}", prompt)):
        warn("prompt", f"{stray[0]} is not filled in here; did you mean {{DATE}}?")
    for key in ("prompt", "system", "user", "assistant"):
        written = entry.get(key, "")
        repaired = written if key == "prompt" else repair_newlines(written)
        if repaired != written:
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
    return _LOST_NEWLINES.sub(restore, _LOST_NEWLINES.sub(restore, template))
