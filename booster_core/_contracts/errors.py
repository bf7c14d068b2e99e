"""The errors that users see. Each message names the cause and, where there is one, the fix."""

from collections.abc import Mapping
from typing import Self


class BoosterError(Exception):
    """Base of every error whose message is meant for the user, without a traceback.

    The message is the `cause`, then a semicolon and the `fix`, if one is given apart.
    """

    def __init__(self, cause: str = "", *, fix: str = "") -> None:
        super().__init__(f"{cause}; {fix}" if fix else cause)
        self.cause = cause
        self.fix = fix


class InvalidRequest(BoosterError):
    """The request cannot be served as written. `field` is the dotted path at fault, if known.

    The message may begin with that path and a colon. `problem` is the message without them.
    """

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field
        self.problem = message.removeprefix(f"{field}: ")

    def renamed(self, names: Mapping[str, str]) -> Self:
        """This error in a protocol's words. `names` maps fields, or their leading parts."""
        parts = self.field.split(".") if self.field else []
        for length in range(len(parts), 0, -1):
            prefix = ".".join(parts[:length])
            if prefix in names:
                field = ".".join([names[prefix], *parts[length:]])
                message = self.problem if self.problem == str(self) else f"{field}: {self.problem}"
                return type(self)(message, field)
        return self


class ContextExceeded(InvalidRequest):
    """The prompt leaves no room for an answer in the context."""


class RequestTooLarge(InvalidRequest):
    """The request is past a stated size limit."""


class RequestTooSlow(InvalidRequest):
    """The client took too long to send its request."""


class Unauthorized(BoosterError):
    """The server needs a key, and got none or a wrong one."""


class Forbidden(BoosterError):
    """The caller may not do this."""


class NotFound(BoosterError):
    """The thing named does not exist."""


class ModelNotFound(NotFound):
    """No model has this name or path or, if `is_ambiguous`, the name fits several."""

    def __init__(self, cause: str = "", *, fix: str = "", is_ambiguous: bool = False) -> None:
        super().__init__(cause, fix=fix)
        self.is_ambiguous = is_ambiguous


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


class WorkerDied(Unavailable):
    """A worker crashed or hung during a call, which may not have been the cause."""


def drop_tracebacks(error: BaseException | None) -> None:
    """Free a failed request at once, even if a frame that raised the error also holds it.

    Such a frame forms a reference cycle with the traceback, which holds the locals of every frame.
    A frontend may have one, and asyncio's TaskGroup does in Python 3.11.
    """
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        error.__traceback__ = None
        error = error.__cause__ or error.__context__
