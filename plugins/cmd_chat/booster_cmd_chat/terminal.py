"""Holds a conversation in the terminal: reads the turns, and prints answers as they stream."""

import os
import re
import sys
import uuid
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import click
from prompt_toolkit import PromptSession
from prompt_toolkit.input import create_input

from booster_core import BoosterError, GenerateRequest, Image, Message, SyncEngine, parse_request
from booster_core._contracts.conversation import MAX_IMAGE_BYTES
from booster_core._contracts.errors import ContextExceeded, InvalidRequest
from booster_core._contracts.events import Finished, Reasoning, Started, Text, Usage
from booster_core._system.home import home
from booster_core._system.text_file import piped_lines, stdin_is_terminal

from .chat_settings import ChatSettings, split_word
from .entries import read_entry, without_triple_quotes

_GREETING = "/help lists the commands. Ctrl-C stops an answer, and /bye or Ctrl-D leaves."
_HELP = '''\
"""                        begins and ends a message of several lines
/set system TEXT           sets the system message
/set parameter NAME VALUE  sets temperature, top_k, top_p, min_p, seed, num_predict, stop, ...
/set think [LEVEL]         turns reasoning on, and /set nothink turns it off
/set format json           makes answers JSON, and /set noformat ends that
/set verbose               shows each answer's speed, and /set quiet ends that
/unset NAME                goes back to a setting's default
/show                      shows the settings that are in force
/image FILE                adds a picture to the next message
/clear                     starts anew, with the same settings
/bye, /exit or Ctrl-D      leaves'''
# A model's output must not be able to drive the terminal.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Terminal:
    """One conversation. It stays in memory, unless `store` lets the Engine save its prefixes."""

    def __init__(
        self, engine: SyncEngine, settings: ChatSettings, *, silent: bool, store: bool
    ) -> None:
        self._silent = silent
        self._store = store
        self._engine = engine
        self._settings = settings
        self._turns: list[Message] = []
        self._images: list[Image] = []
        self._record = _new_record()
        self._editor: PromptSession[str] | None = None

    def chat(self, *, typed: bool) -> None:
        """Take turns from the keyboard, or else from the piped lines until an error."""
        if not typed:
            read_line = partial(_next_line, piped_lines())
            with suppress(EOFError):
                while self._handle(read_entry(read_line)):
                    pass
            return
        _remove_history_file()
        self._remark(f"{self._engine.model().title}. {_GREETING}")
        while True:
            if self._editor is None:
                # If text was piped in, the keys come from the terminal that shows the answers.
                keys = create_input(sys.stdin if stdin_is_terminal() else sys.stdout)
                self._editor = PromptSession(input=keys)
            try:
                if not self._handle(read_entry(self._editor.prompt)):
                    return
            except KeyboardInterrupt:
                continue
            except EOFError:
                return
            except ContextExceeded as error:
                advice = ". /clear starts a new conversation." if self._turns else ""
                _note(f"Error: {error}{advice}")
            except BoosterError as error:
                _note(f"Error: {error}")

    def _handle(self, entry: str) -> bool:
        """Act on one message or command. False means leave."""
        match split_word(entry):
            case ("/bye" | "/exit", ""):
                return False
            case ("/clear", ""):
                self._clear()
                _note("The conversation is cleared.")
            case ("/image", path) if path:
                self.attach(path)
                self._remark("The image goes with your next message.")
            case ("/set", setting) if setting:
                self._remark(self._settings.set(setting))
            case ("/unset", name) if name:
                self._remark(self._settings.unset(name))
            case ("/show", _):
                _note(self._settings.describe())
            case ("/help" | "/?" | "/load" | "/save", _):  # Ollama has the last two
                _note(_HELP)
            case (word, "") if re.fullmatch(r"/[a-z]+", word):
                _note(_HELP)
            case _:
                text = without_triple_quotes(entry)
                if text.strip():
                    self.answer(text)
        return True

    def _clear(self) -> None:
        self._turns.clear()
        self._images.clear()
        self._editor = None  # the editor holds earlier lines, and any text that was cut from them
        cleared = self._record
        self._record = _new_record()
        self._engine.forget([cleared])

    def _remark(self, text: str) -> None:
        if not self._silent:
            _note(text)

    def attach(self, typed: str) -> None:
        """Add an image to the next message. A path dragged into a terminal is quoted or escaped."""
        spellings = (typed, typed.strip().strip("'\""), re.sub(r"\\(.)", r"\1", typed.strip()))
        path = next(filter(os.path.isfile, map(os.path.expanduser, spellings)), typed)
        try:
            with Path(path).open("rb") as file:
                image = parse_request(Image, {"data": file.read(MAX_IMAGE_BYTES + 1)})
            trial = Message(role="user", content="", images=(image,))
            self._engine.check(GenerateRequest(messages=(trial,)))
        except OSError as error:
            raise InvalidRequest(f"{path} cannot be read: {error.strerror}") from None
        except InvalidRequest as error:
            raise InvalidRequest(f"{path}: {error.problem}") from None
        self._images.append(image)

    def answer(self, text: str) -> None:
        """Send one user message, print the answer, and add both to the conversation."""
        question = Message(role="user", content=text, images=tuple(self._images))
        self._images.clear()
        turns = [*self._turns, question]
        request = self._settings.request(turns, store=self._store, record=self._record)
        parts: list[str] = []
        has_reasoned = has_failed = False
        ending = usage = None
        try:
            with closing(self._engine.generate(request)) as events:
                for event in events:
                    if isinstance(event, Started) and event.dropped_messages:
                        del self._turns[: event.dropped_messages]
                        self._remark(
                            f"[the oldest {event.dropped_messages} messages no longer fit]"
                        )
                    elif isinstance(event, Reasoning) and not self._silent:
                        has_reasoned = True
                        click.secho(_CONTROLS.sub("", event.text), nl=False, dim=True, err=True)
                    elif isinstance(event, Text):
                        if has_reasoned and not parts:
                            _note("\n")
                        parts.append(event.text)
                        click.echo(_CONTROLS.sub("", event.text), nl=False)
                    elif isinstance(event, Finished):
                        usage = event.usage
                        if event.reason == "length":
                            ending = "[the answer reached the token limit]"
        except KeyboardInterrupt:
            if self._editor is None and not stdin_is_terminal():
                raise  # nobody is at the keyboard, so Ctrl-C ends the whole command
            ending = "[stopped]"
        except BoosterError:
            has_failed = True
            raise
        finally:
            if has_reasoned and not parts:
                _note("")
            if parts:
                click.echo()
            # Keep the question even if the answer has no text, as when reasoning hits the limit.
            if parts or not has_failed:
                self._turns += [question, Message(role="assistant", content="".join(parts))]
        if ending:
            self._remark(ending)
        if usage and self._settings.is_verbose:
            _note(_describe_usage(usage))


def _note(text: str) -> None:
    click.secho(_CONTROLS.sub("", text), dim=True, err=True)


def _next_line(lines: Iterator[str], prompt: str) -> str:
    """Read a piped line as the editor reads a typed one, but show no prompt."""
    line = next(lines, None)
    if line is None:
        raise EOFError
    return line.removesuffix("\n")


def _describe_usage(usage: Usage) -> str:
    speed = f", {usage.output_tokens / usage.output_s:.1f} tokens/s" if usage.output_s else ""
    return (
        f"[prompt: {usage.prompt_tokens} tokens, {usage.cached_tokens} of them cached, "
        f"{usage.prompt_s:.2f} s; answer: {usage.output_tokens} tokens{speed}]"
    )


def _new_record() -> str:
    """A name for one conversation, by which `/clear` erases it from the model's cache."""
    return f"terminal/{uuid.uuid4()}"


def _remove_history_file() -> None:
    """Earlier versions wrote every typed line to this file, also those of cleared chats."""
    path = home() / "chat-history"
    try:
        if os.path.lexists(path):
            path.unlink()
    except OSError as error:
        _note(f"{path} holds lines of earlier chats, and cannot be removed: {error.strerror}")
