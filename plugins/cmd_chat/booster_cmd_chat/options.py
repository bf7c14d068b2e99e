"""The flags that `booster chat` and `booster run` have beside those of every model."""

from dataclasses import dataclass, fields
from typing import Any, Self


@dataclass(frozen=True)
class ChatOptions:
    """How a conversation begins. `/set` can change all but the images later."""

    system: str | None = None
    images: tuple[str, ...] = ()
    think: bool | None = None
    answer_format: str | None = None
    verbose: bool = False

    @classmethod
    def take_from(cls, flags: dict[str, Any]) -> Self:
        """Remove these from a command's flags, which leaves those of the model."""
        return cls(**{field.name: flags.pop(field.name) for field in fields(cls)})
