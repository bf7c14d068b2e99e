"""The errors that users see. Each message names the cause and, where there is one, the fix."""

from collections.abc import Mapping
from typing import Self


class BoosterError(Exception):
    """Base of every error whose message is meant for the user, without a traceback."""


class InvalidRequest(BoosterError):
    """The request cannot be served as written. `field` is the dotted path at fault, if known."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field

    @property
    def problem(self) -> str:
        """The message, without the field's name before it."""
        return str(self).removeprefix(f"{self.field}: ")

    def renamed(self, names: Mapping[str, str]) -> Self:
        """The error in a protocol's words. `names` has those for fields, or their leading parts."""
        for ours in sorted(names, key=len, reverse=True):
            if self.field and f"{self.field}.".startswith(f"{ours}."):
                field = names[ours] + self.field.removeprefix(ours)
                named = self.problem != str(self)
                return type(self)(f"{field}: {self.problem}" if named else str(self), field)
        return self


class ContextExceeded(InvalidRequest):
    """The prompt leaves no room for an answer in the context."""


class RequestTooLarge(InvalidRequest):
    """The request is past a stated size limit."""


class RequestTooSlow(InvalidRequest):
    """The client took too long to send it."""


class Unauthorized(BoosterError):
    """The server needs a key, and got none or a wrong one."""


class Forbidden(BoosterError):
    """The caller may not do this."""


class NotFound(BoosterError):
    """The thing named does not exist."""


class ModelNotFound(NotFound):
    """No model has this name or path."""


class InvalidModel(BoosterError):
    """A model's files are damaged, or of a kind that nothing installed can use."""


class InvalidSettings(BoosterError):
    """A flag or setting has a value that cannot work."""


class DeadlineExceeded(BoosterError):
    """The request's deadline passed before it finished."""


class Unavailable(BoosterError):
    """The work could not be done now. Trying again may succeed."""


class TooManyRequests(Unavailable):
    """A queue or a key's quota is full."""

    def __init__(self, message: str, retry_after_s: int = 1) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s
