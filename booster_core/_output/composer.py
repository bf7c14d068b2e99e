"""Takes one answer through its phases: reasoning, then text or tool calls.

A grammar holds the answer from the end of any reasoning, if it has a constraint or must be a call.
Otherwise the text is free, and a grammar takes over where a call begins.
"""

import codecs
from collections import deque
from collections.abc import Callable
from enum import Enum, auto

import numpy as np
from llguidance import LLMatcher

from .._contracts.backend import Logits, Vocabulary
from .._contracts.events import Event, Logprob, Reasoning, Text
from .._errors import BoosterError
from .._prompting.conversation import reasoning_gap
from .calls import CallReader
from .form import Form
from .guide import Guide
from .text_stream import TextStream


class _Phase(Enum):
    OPENING = auto()  # the model may yet begin to reason
    REASONING = auto()
    EITHER = auto()  # what has come fits both the constraint and a call
    TEXT = auto()
    CALLS = auto()


class Composer:
    def __init__(
        self, form: Form, vocabulary: Vocabulary, choice: int, emit: Callable[[Event], None]
    ) -> None:
        self._form, self._vocabulary, self._choice, self._emit = form, vocabulary, choice, emit
        # A character that the token limit cuts short stays in the decoder, and is dropped.
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._guide: Guide | None = None
        self._calls = form.toolbox and CallReader(form.toolbox, choice)
        self._is_bound = bool(form.answer or form.must_call)
        self._is_first = True
        self._undecided = ""
        self._skips_space = False
        self._decoded = 0
        # Each waits, with the offset of its first character, until that character is released.
        self._logprobs: deque[tuple[int, Logprob]] = deque()
        self.reasoning_tokens = 0
        self.stop: str | None = None
        """The stop string, or the end token's text, once one has come."""
        if form.opening.reasoning == "open":
            self._begin_reasoning()
        else:
            self._begin_answer()
            if form.opening.reasoning == "possible" and not self._is_bound:
                self._phase = _Phase.OPENING

    @property
    def has_called(self) -> bool:
        return bool(self._calls and self._calls.count)

    @property
    def complete(self) -> bool:
        return self.stop is not None or bool(self._guide and self._guide.complete)

    def restrict(self, logits: Logits) -> None:
        """Rule out the tokens that may not come next."""
        form = self._form
        if self._guide:
            may_reason = self._is_first and form.opening.reasoning == "possible"
            self._guide.restrict(
                logits,
                never=() if form.toolbox else form.markers,
                also=form.reasoning_token if may_reason else None,
            )
        elif self._is_bound:  # the answer is still to come
            logits[list(form.end_tokens)] = -np.inf
        elif form.banned:
            logits[form.banned] = -np.inf

    def forced(self) -> list[int]:
        """The tokens that the grammar leaves no choice in. Each must still be taken."""
        return self._guide.forced() if self._guide else []

    def take(self, token: int, logprob: Logprob | None = None) -> list[int]:
        """Read a token. Returns those to append for it, which differ where a phase ends."""
        form, piece = self._form, self._vocabulary.pieces[token]
        is_first, self._is_first = self._is_first, False
        if token in form.end_tokens:
            self.stop = piece.decode(errors="replace")
            return [token]
        if is_first and token == form.reasoning_token and form.opening.reasoning == "possible":
            self._begin_reasoning()
            self.reasoning_tokens += 1
            return [token]
        if self._guide:
            self._guide.take(token, piece)
        elif token in self._vocabulary.control_tokens and not self._shows(token):
            piece = b""
        if is_first and form.drops_first_space:
            piece = piece.removeprefix(b" ")
        if logprob and piece:
            self._logprobs.append((self._decoded, logprob))
        self._decoded += len(text := self._decoder.decode(piece))
        return self._read(text, token)

    def close(self) -> None:
        """Release what was held back."""
        if self._phase is _Phase.REASONING:
            self._reason(self._stream.feed("", last=True))
        elif self._phase is not _Phase.CALLS and self._stream.stop is None:
            text, self._undecided = self._undecided, ""
            self._write(self._stream.feed(text, last=True))

    def _shows(self, token: int) -> bool:
        form = self._form
        if self._phase is _Phase.REASONING:
            return self._vocabulary.pieces[token] == form.reasoning_tags[1].encode()
        return bool(form.toolbox) and token in form.markers

    def _read(self, text: str, token: int) -> list[int]:
        match self._phase:
            case _Phase.OPENING:
                return self._read_opening(text, token)
            case _Phase.REASONING:
                return self._read_reasoning(text, token)
            case _Phase.EITHER:
                self._read_either(text, token)
            case _Phase.TEXT:
                return self._read_text(text, token)
            case _Phase.CALLS:
                self._read_calls(text)
        return [token]

    def _read_opening(self, text: str, token: int) -> list[int]:
        self._undecided += text
        begun, tag = self._undecided.lstrip(), self._form.reasoning_tags[0]
        if begun.startswith(tag):
            self._undecided = ""
            self._begin_reasoning()
            return self._read_reasoning(begun.removeprefix(tag), token)
        if tag.startswith(begun) and len(self._undecided) - len(begun) < 4:
            return [token]
        text, self._undecided, self._phase = self._undecided, "", _Phase.TEXT
        return self._read_text(text, token)

    def _begin_reasoning(self) -> None:
        tag = self._form.reasoning_tags[1]
        self._phase, self._stream, self._guide = (
            _Phase.REASONING,
            TextStream([tag, f"\n{tag}"]),
            None,
        )
        self._skips_space = not self._form.opening.has_reasoned

    def _read_reasoning(self, text: str, token: int) -> list[int]:
        form, stream = self._form, self._stream
        tag, gap = form.reasoning_tags[1], reasoning_gap(form.reasoning_tags)
        self.reasoning_tokens += 1
        spent = self.reasoning_tokens >= (form.max_reasoning_tokens or np.inf)
        self._reason(stream.feed(text, last=spent))
        if stream.stop is None and not spent:
            return [token]
        self._begin_answer()
        self._skips_space = not self._is_bound
        if stream.stop is None:
            self._decoder.reset()
            return [token, *form.grammars.encode(f"{gap[:1]}{tag}{gap}")]
        if self._is_bound:
            return self._cut(token, tag) + form.grammars.encode(gap)
        return self._read_text(stream.rest, token)

    def _reason(self, text: str) -> None:
        self._logprobs.clear()
        if text := self._unspaced(text):
            self._emit(Reasoning(choice=self._choice, text=text))

    def _begin_answer(self) -> None:
        form, matchers = self._form, {}
        if form.answer and not form.must_call:
            matchers["answer"] = form.answer.deep_copy()
        if form.calls and (form.must_call or (form.answer and not form.opening.text)):
            matchers["calls"] = form.calls.deep_copy()
        self._guide = self._follow(matchers) if matchers else None
        self._phase = _Phase.CALLS if form.must_call else _Phase.TEXT
        if len(matchers) > 1:
            self._phase = _Phase.EITHER
        triggers = form.toolbox.triggers if form.toolbox and not matchers else []
        # The line breaks before a call belong to it: templates write them again.
        self._triggers = {lead + t: t for t in triggers for lead in ("", "\n", "\n\n")}
        self._stream = TextStream([*form.stops, *self._triggers])

    def _follow(self, matchers: dict[str, LLMatcher]) -> Guide:
        form = self._form
        is_json = form.answer_is_json or "answer" not in matchers
        return Guide(form.grammars, matchers, form.end_tokens, is_json=is_json)

    def _read_either(self, text: str, token: int) -> None:
        assert self._guide
        assert self._form.toolbox
        self._undecided += text
        matchers = self._guide.matchers
        if "calls" in matchers and self._form.toolbox.first_head.match(self._undecided):
            matchers.pop("answer", None)
        if len(matchers) == 1:
            self._phase = _Phase.TEXT if "answer" in matchers else _Phase.CALLS
            text, self._undecided = self._undecided, ""
            self._read(text, token)

    def _read_text(self, text: str, token: int) -> list[int]:
        form, stream = self._form, self._stream
        self._write(stream.feed(self._unspaced(text)))
        if self._skips_space:
            self._logprobs.clear()
        if stream.stop is None or stream.stop in form.stops:
            self.stop = stream.stop
            return [token]
        assert form.calls
        trigger = self._triggers[stream.stop]
        if (matcher := form.grammars.after(form.calls, trigger)) is None:
            raise BoosterError(f"the prompt format's trigger {trigger!r} cannot begin a call")
        self._phase, self._guide = _Phase.CALLS, self._follow({"calls": matcher})
        self._read_calls(trigger)
        return self._cut(token, trigger)

    def _write(self, text: str) -> None:
        if text:
            stream, logprobs = self._stream, []
            released = self._decoded - len(stream.held + (stream.stop or "") + stream.rest)
            while self._logprobs and self._logprobs[0][0] < released:
                logprobs.append(self._logprobs.popleft()[1])
            self._emit(Text(choice=self._choice, text=text, logprobs=tuple(logprobs)))

    def _read_calls(self, text: str) -> None:
        assert self._calls
        self._logprobs.clear()
        for part in self._calls.feed(text):
            self._emit(part)

    def _unspaced(self, text: str) -> str:
        if self._skips_space:
            text = text.lstrip()
            self._skips_space = not text
        return text

    def _cut(self, token: int, marker: str) -> list[int]:
        """The token that ended a marker, less what it adds after that and no grammar has seen."""
        piece, wanted = self._vocabulary.pieces[token], marker.encode()
        self._decoder.reset()
        if wanted in piece:
            end = piece.index(wanted) + len(wanted)
        else:
            end = max(n for n in range(len(piece) + 1) if wanted.endswith(piece[:n]))
        if end == len(piece):
            return [token]
        return self._form.grammars.encode(piece[:end].decode(errors="ignore")) or [token]
