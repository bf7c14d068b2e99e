"""The small conversations with which templates are probed.

Every text in them is a word of its own, so that it can be found in what a template renders.
"""

import json

from booster_core._contracts.conversation import Message, Tool, ToolCall

QUESTION, ANSWER, REASONING = "probequestion", "probeanswer", "probereasoning"
DESCRIPTION, RESULT = "probedescription", "proberesult"
# Some templates sort keys, so each pair is in alphabetical order.
NAMES = ("probetoola", "probetoolb")
KEYS = ("probekeya", "probekeyb")
VALUES = ("probevaluea", "probevalueb")
IDS = ("probeidxa", "probeidxb")
"""They have nine letters, which is the only length that Mistral's templates take."""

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
ASKING = Message(role="user", content=QUESTION)
ASKING_AGAIN = Message(role="user", content="probeagain")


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
    return [ASKING, turn, *results]
