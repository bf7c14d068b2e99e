"""The errors that users see. Each message names the cause and, where there is one, the fix."""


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


class ContextExceeded(InvalidRequest):
    """The prompt leaves no room for an answer in the context."""


class RequestTooLarge(InvalidRequest):
    """The request is past a stated size limit."""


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
