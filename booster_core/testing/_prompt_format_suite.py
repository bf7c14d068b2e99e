"""The contract of a PromptFormat, as tests."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from .. import Answer, Finished, GenerateRequest, InvalidRequest, Message, Tool, ToolCall, Usage
from .._contracts.backend import Vocabulary
from .._contracts.events import Event
from .._contracts.prompt_format import Chat, Prompt, PromptFormat, PromptFormatSetup
from .._hooks.registry import Offer, Plugins
from .._models.files import read_model_file
from .._text.chat_renderer import ChatRenderer
from .._text.output_format import OutputFormat, TurnStart
from .._text.output_parser import OutputSpec
from .._text.structured_output import RequestGrammars, StructuredOutputParser
from .._text.tokenizer import TokenizedPrompt, Tokenizer, unescape
from ._suite import Suite, fail, require, unfailing
from ._vocabulary import read_vocabulary

_REFUSE = "Refuse a conversation with InvalidRequest. Anything else is the server's own fault."
_TOOL = Tool(
    name="find_weather",
    description="Tells the forecast",
    parameters={"type": "object", "properties": {"city": {"type": "string"}}},
)
_CALL = ToolCall(name=_TOOL.name, arguments='{"city": "Timbuktu"}', id="abcdefghi")
_LOOP = (
    Message(role="user", content="Will it rain?"),
    Message(role="assistant", content="", tool_calls=(_CALL,)),
    Message(role="tool", content="Sandstorms", tool_call_id=_CALL.id),
)
_LONGEST_PIECE = 128
_USAGE = Usage(prompt_tokens=0, cached_tokens=0, output_tokens=0, queue_s=0, prompt_s=0, output_s=0)
_ASKING = GenerateRequest(messages=_LOOP[:1], tools=(_TOOL,))
# A tag with any lower-case word after it, a word, or any other character.
_ATOM = re.compile(r"(?:<[^<>\s]+>|\[/?[A-Z][A-Z_ ]*\])[a-z]*|\w+|.", re.DOTALL)


def _turns(roles: str, text: str = "") -> tuple[Message, ...]:
    return tuple(
        Message.model_validate({"role": role, "content": f"Text{at}{text}."})
        for at, role in enumerate(roles.split())
    )


def _after_common_prefix(text: str, other: str) -> str:
    """The rest of `text` from where the two differ, without cutting a tag or a word in two."""
    for ours, theirs in zip(_ATOM.finditer(text), _ATOM.findall(other), strict=False):
        if ours[0] != theirs:
            return text[ours.start() :]
    return text[len(other) :]


class _Renderer:
    """Puts the core's own work around the format, as a worker does."""

    def __init__(
        self, prompt_format: PromptFormat, vocabulary: Vocabulary, plugins: Plugins
    ) -> None:
        self.prompt_format = prompt_format
        self.output = OutputFormat(prompt_format, vocabulary)
        self.tokenizer = Tokenizer(vocabulary, self.output.markup)
        self._engine = plugins.component("grammar_engine", self.tokenizer, self.output)

    def _render(self, request: GenerateRequest) -> tuple[Prompt, TurnStart]:
        renderer = ChatRenderer(self.prompt_format, self.output, self.tokenizer)
        conversation = renderer.prepare(request)
        return renderer.render(conversation, conversation.chat.messages)

    def render(self, messages: tuple[Message, ...], **fields: Any) -> Prompt:
        roles = ", ".join(message.role for message in messages)
        with unfailing(f"render, for messages by {roles},", _REFUSE, InvalidRequest):
            require(
                isinstance(self.prompt_format.render(Chat(messages=_turns("user"))), Prompt),
                "render must return a Prompt: Prompt(text=...).",
            )
            return self._render(GenerateRequest(messages=messages, **fields))[0]

    def accepted(self, messages: tuple[Message, ...], **fields: Any) -> Prompt:
        try:
            return self.render(messages, **fields)
        except InvalidRequest as error:
            fail(f"Every format must render this conversation, but it was refused: {error}")

    def compile(
        self, request: GenerateRequest, start: TurnStart, stop: Sequence[str] = ()
    ) -> RequestGrammars:
        demand = "Write the patterns of `calls` as plain regular expressions, with no lookaround."
        with unfailing("Compiling the CallSyntax", demand):
            prompt = TokenizedPrompt("", [], stop=stop, turn_start=start)
            spec = OutputSpec(self.output, request, prompt)
            return RequestGrammars(self._engine, request, spec, strict_tools=True)

    def turn_as_rendered(self, turn: Message, *later: Message) -> str:
        """What a history with this turn has, after the prompt that the model wrote it for."""
        asked = unescape(self.accepted(_LOOP[:1], tools=(_TOOL,)).text)
        whole = unescape(self.accepted((_LOOP[0], turn, *later), tools=(_TOOL,)).text)
        asked, whole = (text.partition(_LOOP[0].content)[2] for text in (asked, whole))
        return _after_common_prefix(whole, asked).partition(later[0].content)[0]

    def read(self, script: str, **fields: Any) -> Message:
        """The turn that a caller gets if the model writes `script`, as far as it is allowed to."""
        request = _ASKING.model_copy(update=fields)
        prompt, start = self._render(request)
        grammars, pieces = self.compile(request, start, prompt.stop), self.output.vocabulary.pieces
        events: list[Event] = []
        parser = StructuredOutputParser(grammars, 0, events.append)
        ids = {piece: token for token, piece in enumerate(pieces)}
        left = script.encode()
        while not parser.finish_reason():
            logits = np.zeros(len(pieces), np.float32)
            parser.mask_logits(logits)
            heads = (left[:size] for size in range(min(len(left), _LONGEST_PIECE), 0, -1))
            choices = [*(ids[head] for head in heads if head in ids), *grammars.spec.end_tokens]
            token = next((token for token in choices if logits[token] == 0), None)
            if token is None:
                break
            left = left.removeprefix(b"".join(pieces[one] for one in parser.feed(token)))
        parser.flush()
        events.append(Finished(choice=0, reason="stop", usage=_USAGE))
        return Answer.gather(events).choices[0].message


def _summary(turn: Message) -> tuple[str, str, list[tuple[str, object]]]:
    calls: list[tuple[str, object]] = []
    for call in turn.tool_calls:
        try:
            calls.append((call.name, json.loads(call.arguments)))
        except ValueError:
            calls.append((call.name, call.arguments))
    return turn.reasoning, turn.content.strip(), calls


class PromptFormatSuite(Suite):
    """Renders conversations for `model`. All but the plainest may be refused."""

    outputs: Mapping[str, Message] = {}
    """Texts that the model may write after its prompt, and the turn that each must be read as."""
    tools: Sequence[Tool] = (_TOOL,)
    """The tools that `outputs` may call."""
    _kind = "prompt_format"

    @pytest.fixture
    def prompt_format(self, model: Path, _installed: Plugins, _offer: Offer) -> PromptFormat:
        """Newly made, for tests of your own."""
        setup = PromptFormatSetup(
            file=read_model_file(model, _installed),
            vocabulary=read_vocabulary(model, _installed),
            options=_offer.parse_options(self.options),
        )
        made = _offer.factory(setup)
        if not isinstance(made, PromptFormat):
            fail(f"The factory must return a PromptFormat, not {type(made).__name__}.")
        return made

    @pytest.fixture
    def _renderer(self, prompt_format: PromptFormat, model: Path, _installed: Plugins) -> _Renderer:
        return _Renderer(prompt_format, read_vocabulary(model, _installed), _installed)

    def test_turns_come_in_their_order(self, _renderer: _Renderer) -> None:
        text = _renderer.accepted(_turns("user assistant user")).text
        require(
            list(dict.fromkeys(re.findall(r"Text(\d)", text))) == ["0", "1", "2"],
            f"The prompt must have Text0, Text1 and Text2 in that order, but is {text!r}.",
        )

    @pytest.mark.parametrize(
        "roles",
        [
            "system user",
            "system system user",
            "system user assistant user",
            "user user",
            "assistant user",
            "user assistant system user",
            "user assistant",
            "system",
            "assistant",
        ],
    )
    def test_every_message_is_shown_or_all_are_refused(
        self, _renderer: _Renderer, roles: str
    ) -> None:
        with suppress(InvalidRequest):
            text = _renderer.render(messages := _turns(roles)).text
            for at, message in enumerate(messages):
                require(
                    message.content in text,
                    f"Message {at}, by the {message.role}, is missing from {text!r}. Show every "
                    "message, or raise InvalidRequest: one that is dropped misleads its sender.",
                )

    def test_what_users_type_is_not_read_as_a_template(self, _renderer: _Renderer) -> None:
        typed = r' {0} {user} {{ 1 + 1 }} {% if %} %s $x \1 \n "é" <b> & 世界'
        text = unescape(_renderer.accepted(_turns("user assistant user", typed)).text)
        require(
            all(f"Text{at}{typed}." in text for at in range(3)),
            f"Messages that end in {typed!r} became {text!r}. Copy each text as it is: do not "
            "escape it, or format a string that holds it.",
        )

    def test_control_tokens_that_users_type_stay_text(self, _renderer: _Renderer) -> None:
        tokenizer = _renderer.tokenizer
        controls = tokenizer.vocabulary.control_tokens
        require(controls, "This test needs a `model` that has control tokens.")
        pieces = [tokenizer.vocabulary.pieces[token] for token in sorted(controls)[:20]]

        def found(roles: str, typed: str) -> list[int]:
            text = _renderer.render(_turns(roles, typed)).text
            return [token for token in tokenizer.encode_rendered(text) if token in controls]

        for roles in ("user assistant user", "system user"):
            with suppress(InvalidRequest):
                require(
                    found(roles, b" ".join(pieces).decode(errors="ignore")) == found(roles, ""),
                    "Control tokens typed in a message became real ones, so a user could forge "
                    "turns. The core puts invisible marks in the texts to prevent that. Copy them "
                    "as they are, and strip or re-encode no characters.",
                )

    def test_a_conversation_always_gives_the_same_prompt(self, _renderer: _Renderer) -> None:
        first = _renderer.accepted(_turns("user"))
        _renderer.accepted(_turns("user assistant user", " of another chat"))
        require(
            _renderer.accepted(_turns("user")) == first,
            "The same messages gave two prompts, so no prefix would be reused. Keep nothing on "
            "self between calls, which come from several threads, and use no chance or clock time.",
        )

    def test_the_messages_are_left_as_they_were(self, prompt_format: PromptFormat) -> None:
        for roles in ("user assistant user", "system user"):
            with suppress(InvalidRequest):
                prompt_format.render(Chat(messages=(messages := list(_turns(roles)))))
                require(
                    messages == list(_turns(roles)),
                    "The core renders chat.messages again as it trims. Copy them to change them.",
                )

    def test_its_stops_are_texts(self, _renderer: _Renderer) -> None:
        stop = _renderer.accepted(_turns("user")).stop
        require(
            not isinstance(stop, str) and all(isinstance(text, str) and text for text in stop),
            f"Prompt.stop must be a list of texts, none of them empty, not {stop!r}.",
        )

    def test_tools_calls_and_results_are_shown(self, _renderer: _Renderer) -> None:
        text = _renderer.accepted(_LOOP, tools=(_TOOL,)).text
        parts = {"chat.tools": _TOOL.description, "tool_calls": "Timbuktu", "results": "Sandstorms"}
        missing = [name for name, word in parts.items() if word not in text]
        require(
            not missing,
            f"The prompt lacks the {' and '.join(missing)}. A format that has `calls` must render "
            "them all. With calls = None, the core words them as plain messages.",
        )

    def test_its_call_syntax_compiles(self, _renderer: _Renderer) -> None:
        _renderer.compile(_ASKING, TurnStart())
        calls = _renderer.output.calls
        patterns = [calls.opening, calls.before_arguments, calls.separator or ""]
        require(
            not any(re.compile(pattern).groups for pattern in patterns),
            "The patterns of `calls` may have no capturing groups. Write (?:...) for (...).",
        )

    def test_each_trigger_begins_a_call(self, _renderer: _Renderer) -> None:
        tools = _renderer.compile(_ASKING, TurnStart()).tools
        assert tools
        require(tools.triggers, "`calls` needs a trigger, or no call would be noticed.")
        for trigger in tools.triggers:
            require(
                tools.matcher.after(trigger),
                f"No call can begin with the trigger {trigger!r}. Make it a start of what "
                "`opening` matches, and remember that a trigger is plain text.",
            )

    def test_its_own_turns_and_your_outputs_are_read_back(self, _renderer: _Renderer) -> None:
        """A model writes as the history shows it, so that is scripted output too."""
        turn = _LOOP[1].model_copy(update={"reasoning": "Let me look."})
        script = _renderer.turn_as_rendered(turn, _LOOP[2])
        reasoning, _, calls = _summary(_renderer.read(script, parallel_tool_calls=False))
        require(
            calls == _summary(turn)[2],
            f"The format renders a call as {script!r}, which is read as {calls}. Make `calls` "
            "describe what `render` writes.",
        )
        require(
            turn.reasoning not in script or reasoning.strip() == turn.reasoning,
            f"The format renders reasoning as {script!r}, which is read as {reasoning!r}. Make "
            "`reasoning_tags` describe what `render` writes.",
        )
        for script, expected in self.outputs.items():
            found = _summary(_renderer.read(script, tools=tuple(self.tools)))
            require(
                found == _summary(expected),
                f"The output {script!r} is read as the reasoning, text and calls {found}, and not "
                f"as {_summary(expected)}. Check `reasoning_tags`, `turn` and `calls`.",
            )
