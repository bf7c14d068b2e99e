"""The conversation in the terminal."""

import os
import re
import sys
from contextlib import closing
from pathlib import Path

import click
from prompt_toolkit import PromptSession
from prompt_toolkit.history import FileHistory, History, InMemoryHistory

from .._contracts.conversation import MAX_IMAGE_BYTES, Image, Message
from .._contracts.events import Finished, Reasoning, Started, Text
from .._contracts.request import GenerateRequest
from .._engine.sync import SyncEngine
from .._errors import BoosterError, ContextExceeded, InvalidRequest
from .._home import home
from .._validation import parse_request

_HELP = (
    "Ctrl-C stops an answer, /image FILE adds a picture, /clear starts anew, "
    "and /exit or Ctrl-D leaves."
)
# A model's output must not be able to drive the terminal.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Terminal:
    def __init__(self, engine: SyncEngine, system: str | None, *, silent: bool) -> None:
        self._silent = silent
        self._engine = engine
        self._opening = [Message(role="system", content=system)] if system else []
        self._turns: list[Message] = []
        self._images: list[Image] = []

    def run(self) -> None:
        if not sys.stdin.isatty():  # each line is a turn, and an error ends the run
            for line in sys.stdin.buffer:
                try:
                    text = line.decode("utf-8-sig")
                except UnicodeDecodeError:
                    raise InvalidRequest("the input is not UTF-8; convert it first") from None
                if not self._handle(text):
                    break
            return
        if not self._silent:
            _note(f"{_CONTROLS.sub('', self._engine.model().title)}. {_HELP}")
        session: PromptSession[str] = PromptSession(history=_history())
        while True:
            try:
                if not self._handle(session.prompt(">>> ")):
                    return
            except KeyboardInterrupt:
                continue
            except EOFError:
                return
            except ContextExceeded as error:
                _note(f"Error: {error}" + ". /clear starts a new conversation." * bool(self._turns))
            except BoosterError as error:
                _note(f"Error: {error}")

    def _handle(self, line: str) -> bool:
        """Act on one line. False means leave."""
        match line.strip():
            case "/exit":
                return False
            case "/clear":
                self._turns.clear()
                self._images.clear()
                _note("The conversation is cleared.")
            case text if text.startswith("/image "):
                self.attach(text.removeprefix("/image "))
                if not self._silent:
                    _note("The image goes with your next message.")
            case word if re.fullmatch(r"/[a-z?]+", word):
                _note(_HELP)
            case text if text:
                self.answer(text)
        return True

    def attach(self, typed: str) -> None:
        """Add an image to the next message. A path dragged into a terminal is quoted or escaped."""
        spellings = (typed, typed.strip().strip("'\""), re.sub(r"\\(.)", r"\1", typed.strip()))
        path = next(filter(os.path.isfile, map(os.path.expanduser, spellings)), typed)
        try:
            with Path(path).open("rb") as file:
                image = parse_request(Image, {"data": file.read(MAX_IMAGE_BYTES + 1)})
            self._engine.check(
                GenerateRequest(messages=(Message(role="user", content="", images=(image,)),))
            )
        except OSError as error:
            raise InvalidRequest(f"{path} cannot be read: {error.strerror}") from None
        except InvalidRequest as error:
            raise InvalidRequest(f"{path}: {error.problem}") from None
        self._images.append(image)

    def answer(self, text: str) -> None:
        question = Message(role="user", content=text, images=tuple(self._images))
        self._images.clear()
        messages = (*self._opening, *self._turns, question)
        request = parse_request(GenerateRequest, {"messages": messages})
        parts: list[str] = []
        thoughts: list[str] = []
        ending = None
        try:
            with closing(self._engine.generate(request)) as events:
                for event in events:
                    if isinstance(event, Started) and event.dropped_messages:
                        del self._turns[: event.dropped_messages]
                        if not self._silent:
                            _note(f"[the oldest {event.dropped_messages} messages no longer fit]")
                    elif isinstance(event, Reasoning) and not self._silent:
                        thoughts.append(event.text)
                        click.secho(_CONTROLS.sub("", event.text), nl=False, dim=True, err=True)
                    elif isinstance(event, Text):
                        if thoughts and not parts:
                            _note("\n")
                        parts.append(event.text)
                        click.echo(_CONTROLS.sub("", event.text), nl=False)
                    elif isinstance(event, Finished) and event.reason == "length":
                        ending = "[the answer reached the token limit]"
        except KeyboardInterrupt:
            if not sys.stdin.isatty():
                raise
            ending = "[stopped]"
        finally:
            if thoughts and not parts:
                _note("")
            if parts:
                click.echo()
                self._turns += [question, Message(role="assistant", content="".join(parts))]
        if ending and not self._silent:
            _note(ending)


def _note(text: str) -> None:
    click.secho(text, dim=True, err=True)


def _history() -> History:
    """What was typed before, in a file that only its owner can read."""
    path = home() / "chat-history"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    except OSError as error:
        _note(f"Typed lines will not be remembered: {path}: {error.strerror}")
        return InMemoryHistory()
    return FileHistory(path)
