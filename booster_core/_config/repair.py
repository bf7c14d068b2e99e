"""Repairs templates copied from a sample whose backslashes were lost, so that `\\n` became `n`."""

import re

_CONTROL = r"(?:<\|[\w-]+\|>|</?s>|<(?:start|end)_of_turn>|\[/?INST\]|<</?SYS>>)"
_PLACEHOLDER = r"\{[A-Z]+\}"
_ROLE = r"(?:system|user|assistant|model)"
# The n's must be all that stands between two landmarks, of which one is a control token or role.
_LOST = re.compile(
    rf"({_CONTROL}{_ROLE}?|(?<![\w\\]){_ROLE})(n+)(?={_CONTROL}|{_PLACEHOLDER}|$)"
    rf"|(^|{_PLACEHOLDER})(n+)(?={_CONTROL})"
)


def repair_newlines(template: str) -> str:
    if "\n" in template.rstrip("\n"):  # it has kept its backslashes
        return template

    def restore(found: re.Match[str]) -> str:
        return (found[1] or found[3] or "") + "\n" * len(found[2] or found[4])

    return _LOST.sub(restore, template)
