"""The tool formats that are declared by hand, because probing cannot find all of their details.

Models use spellings that their templates never write, and some templates write no calls at all.
A format is recognised by what its template renders or by its tokens, never by a model's name.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from booster_core import ArgumentSyntax, CallSyntax, ToolCall, TurnSyntax

_ID = "[A-Za-z0-9]{9}"
_LLAMA_HEADS = [
    '{"name": "{name}", ',
    '{"name":"{name}",',
    '{"type": "function", "name": "{name}", ',
]

HERMES = CallSyntax(
    name="hermes",
    triggers=["<tool_call>"],
    opening=r'<tool_call>\n\{"name": "',
    before_arguments='", "arguments": ',
    separator=r'\}\n</tool_call>\n<tool_call>\n\{"name": "',
    closing=r"\}\n</tool_call>",
)
_NAMED = [
    HERMES,
    CallSyntax(
        name="qwen3_coder",
        triggers=["<tool_call>", "<function={name}>"],  # the model often omits the outer tag
        opening=r"(?:<tool_call>\n)?<function=",
        before_arguments=r">\n",
        separator=r"</function>\n</tool_call>\n<tool_call>\n<function=",
        closing=r"</function>\n</tool_call>",
        arguments="tags",
    ),
    CallSyntax(
        name="llama3",
        triggers=["<|python_tag|>", *_LLAMA_HEADS],
        opening=r'(?:<\|python_tag\|>)?\{(?:"type": "function", )?"name": ?"',
        before_arguments='", "(?:parameters|arguments)": |","(?:parameters|arguments)":',
        separator=None,
        closing=r"\}",
    ),
    CallSyntax(
        name="mistral",
        triggers=["[TOOL_CALLS]"],
        opening=r"\[TOOL_CALLS\]",
        before_arguments=rf"(?:\[CALL_ID\]{_ID})?\[ARGS\]",
        separator=r"\[TOOL_CALLS\]",
        closing="",
    ),
    CallSyntax(
        name="mistral_nemo",
        triggers=["[TOOL_CALLS]"],
        opening=r'\[TOOL_CALLS\] ?\[\{"name": "',
        before_arguments='", "arguments": ',
        separator=rf'(?:, "id": "{_ID}")?\}}, \{{"name": "',
        closing=rf'(?:, "id": "{_ID}")?\}}\]',
    ),
]
SYNTAXES = {syntax.name: syntax for syntax in _NAMED}
"""The formats that `--tool-syntax` can name."""

# In Harmony a call's recipient may come before its channel or after it, and text that goes with
# calls has a channel of its own. Templates write one order, and models mostly the other. A model
# whose tokenizer is SentencePiece writes a space after each special token.
HARMONY_FINAL, HARMONY_PREAMBLE = "<|channel|>final<|message|>", "<|channel|>commentary<|message|>"
_CHANNEL = r"<\|channel\|> ?(?:commentary|analysis)"
_RECIPIENT = rf"(?:{_CHANNEL} | ?)to=functions\."
HARMONY_REASONING = ("<|channel|>analysis<|message|>", "<|end|>")
HARMONY_TURN = TurnSyntax(
    answer_headers=[
        f"<|channel|>{space}{channel}<|message|>"
        for space in ("", " ")
        for channel in ("final", "commentary", "final <|constrain|>json")
    ],
    separators=["<|end|><|start|>assistant", "<|end|>", "<|start|> assistant"],
    after_reasoning="<|start|>assistant",
    more_reasoning_tags=[("<|channel|> analysis<|message|>", "<|end|>")],
)
HARMONY = CallSyntax(
    name="harmony",
    triggers=[
        "to=functions.",
        *(
            f"<|channel|>{space}{one} to="
            for space in ("", " ")
            for one in ("commentary", "analysis")
        ),
    ],
    opening=_RECIPIENT,
    before_arguments=rf"(?:{_CHANNEL})?(?: ?<\|constrain\|> {{0,2}}json| json)?<\|message\|>",
    separator=None,
    closing="",
    free_spacing=True,
)
HARMONY_SEPARATOR = rf"<\|end\|><\|start\|> ?assistant{_RECIPIENT}"
"""The separator for Harmony models that make several calls in a turn. gpt-oss makes only one."""


@dataclass(frozen=True)
class UnrenderedFormat:
    """A format whose templates show tools, but leave it to the caller to write calls as text."""

    sign: str
    """Text that identifies the format, in a prompt with tools or as a token of the vocabulary."""
    syntax: CallSyntax
    write: Callable[[Sequence[ToolCall]], str]


def _as_json(call: ToolCall) -> str:
    return f'{{"name": {json.dumps(call.name, ensure_ascii=False)}, "arguments": {call.arguments}}}'


def _as_python(call: ToolCall) -> str:
    arguments = json.loads(call.arguments).items()
    return f"{call.name}({', '.join(f'{key}={_literal(value)}' for key, value in arguments)})"


def _literal(value: object) -> str:
    is_word = value is None or isinstance(value, bool)
    return repr(value) if is_word else json.dumps(value, ensure_ascii=False)


UNRENDERED_FORMATS = [
    UnrenderedFormat(
        "<|tool_call_start|>",
        CallSyntax(
            name="python",
            triggers=["<|tool_call_start|>"],
            opening=r"<\|tool_call_start\|>\[",
            before_arguments=r"\(",
            separator=r"\), ",
            closing=r"\)\]<\|tool_call_end\|>",
            arguments=ArgumentSyntax(before_value="=", separator=", ", quote='"'),
        ),
        lambda calls: f"<|tool_call_start|>[{', '.join(map(_as_python, calls))}]<|tool_call_end|>",
    ),
    UnrenderedFormat(
        "<|tool_call|>",
        CallSyntax(
            name="json_list",
            # Granite 3.1 writes the second, though its template asks for the first.
            triggers=["<|tool_call|>", "<tool_call>", '[{"name": "{name}", '],
            opening=r'(?:<\|tool_call\|>|<tool_call>)?\[\{"name": "',
            before_arguments='", "arguments": ',
            separator=r'\}, \{"name": "',
            closing=r"\}\]",
        ),
        lambda calls: f"<|tool_call|>[{', '.join(map(_as_json, calls))}]",
    ),
    UnrenderedFormat(
        "<tool_call>",
        HERMES,
        lambda calls: "\n".join(f"<tool_call>\n{_as_json(one)}\n</tool_call>" for one in calls),
    ),
]
