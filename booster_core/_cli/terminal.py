"""The conversation in the terminal."""

import os
import re
import sys
from contextlib import closing

import click
from prompt_toolkit import PromptSession
from prompt_toolkit.history import FileHistory, History, InMemoryHistory

from .._contracts.events import Finished, Started, Text
from .._contracts.request import GenerateRequest, Message
from .._engine.sync import SyncEngine
from .._errors import BoosterError, ContextExceeded, InvalidRequest
from .._home import home

_HELP = "Ctrl-C stops an answer, /clear starts anew, and /exit or Ctrl-D leaves."
# A model's output must not be able to drive the terminal.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Terminal:
    def __init__(self, engine: SyncEngine, system: str | None, *, silent: bool) -> None:
        self._silent = silent
        self._engine = engine
        self._opening = [Message(role="system", content=system)] if system else []
        self._turns: list[Message] = []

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
                _note("The conversation is cleared.")
            case word if re.fullmatch(r"/[a-z?]+", word):
                _note(_HELP)
            case text if text:
                self.answer(text)
        return True

    def answer(self, text: str) -> None:
        question = Message(role="user", content=text)
        request = GenerateRequest(messages=(*self._opening, *self._turns, question))
        parts: list[str] = []
        ending = None
        try:
            with closing(self._engine.generate(request)) as events:
                for event in events:
                    if isinstance(event, Started) and event.dropped_messages:
                        del self._turns[: event.dropped_messages]
                        if not self._silent:
                            _note(f"[the oldest {event.dropped_messages} messages no longer fit]")
                    elif isinstance(event, Text):
                        parts.append(event.text)
                        click.echo(_CONTROLS.sub("", event.text), nl=False)
                    elif isinstance(event, Finished) and event.reason == "length":
                        ending = "[the answer reached the token limit]"
        except KeyboardInterrupt:
            if not sys.stdin.isatty():
                raise
            ending = "[stopped]"
        finally:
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
