"""The small conversations with which templates are probed, and how the results are compared.

Every text in a probe is a word of its own, so that it can be found in what a template renders.
Rendered texts are compared by atoms, so that nothing is cut in two. An atom is a word, a single
other character, or a tag with any lower-case word right after it, as in `<|channel|>final`.
"""

import json
import re
from itertools import takewhile

from booster_core import Message, Tool, ToolCall

TAG = re.compile(r"<[^<>\s]+>|\[/?[A-Z][A-Z_ ]*\]")
_ATOM = re.compile(rf"(?:{TAG.pattern})[a-z]*|\w+|.", re.DOTALL)
QUESTION, ANSWER, REASONING = "probequestion", "probeanswer", "probereasoning"
DESCRIPTION, RESULT = "probedescription", "proberesult"
# Some templates sort keys, so each pair is in alphabetical order.
NAMES = ("probetoola", "probetoolb")
KEYS = ("probekeya", "probekeyb")
VALUES = ("probevaluea", "probevalueb")
IDS = ("probeidxa", "probeidxb")
"""Call ids have nine letters, which is the only length that Mistral's templates take."""

TOOLS = tuple(
    Tool(
        name=name,
        description=DESCRIPTION,
        parameters={
            "type": "object",
            "properties": {key: {"type": "string", "description": "Any."} for key in KEYS},
            "required": [KEYS[0]],
        },
    )
    for name in NAMES
)
USER_TURN = Message(role="user", content=QUESTION)
SECOND_USER_TURN = Message(role="user", content="probeagain")


def answering(reasoning: str = "") -> Message:
    return Message(role="assistant", content=ANSWER, reasoning=reasoning)


def calling(*arguments: dict[str, object], text: str = "", reasoning: str = "") -> Message:
    """A turn with one call for each of `arguments`, or by default with one plain call."""
    calls = tuple(
        ToolCall(name=NAMES[at], arguments=json.dumps(one), id=IDS[at])
        for at, one in enumerate(arguments or [{KEYS[0]: VALUES[0]}])
    )
    return Message(role="assistant", content=text, reasoning=reasoning, tool_calls=calls)


def loop(turn: Message) -> list[Message]:
    """A question, the turn, and a result for each of its calls."""
    results = [
        Message(role="tool", content=f"{RESULT}{call.id[-1]}", name=call.name, tool_call_id=call.id)
        for call in turn.tool_calls
    ]
    return [USER_TURN, turn, *results]


def atoms(text: str) -> list[str]:
    return _ATOM.findall(text)


def common_prefix(*texts: str) -> str:
    return "".join(_shared([atoms(text) for text in texts]))


def common_suffix(*texts: str) -> str:
    return "".join(reversed(_shared([atoms(text)[::-1] for text in texts])))


def after(word: str, text: str) -> str:
    """The text after the last `word`, which is empty if there is no such word."""
    _, found, rest = text.rpartition(word)
    return rest if found else ""


def before(word: str, text: str) -> str | None:
    """The text before the first `word`, or None if there is no such word."""
    lead, found, _ = text.partition(word)
    return lead if found else None


def leading_space(text: str) -> str:
    return text.removesuffix(text.lstrip())


def _shared(sequences: list[list[str]]) -> list[str]:
    columns = zip(*sequences, strict=False)
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]
