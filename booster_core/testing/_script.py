"""A model that writes a given text, with which to check how its output is read."""

import numpy as np

from .._contracts.conversation import Message, ToolCall
from .._contracts.events import Event, Reasoning, Text, ToolCallPart
from .._text.structured_output import RequestGrammars, StructuredOutputParser

_LONGEST_PIECE = 128


def read_back(script: str, grammars: RequestGrammars) -> Message:
    """The turn that a caller would get. It ends where no allowed token goes on with the script."""
    events: list[Event] = []
    vocabulary = grammars.spec.format.vocabulary
    parser = StructuredOutputParser(grammars, 0, events.append)
    ids = {piece: token for token, piece in enumerate(vocabulary.pieces)}
    left = script.encode()
    while not parser.finish_reason():
        logits = np.zeros(len(vocabulary.pieces), np.float32)
        parser.mask_logits(logits)
        heads = (left[:size] for size in range(min(len(left), _LONGEST_PIECE), 0, -1))
        choices = [*(ids[head] for head in heads if head in ids), *grammars.spec.end_tokens]
        token = next((token for token in choices if logits[token] == 0), None)
        if token is None:
            break
        written = b"".join(vocabulary.pieces[one] for one in parser.feed(token))
        left = left.removeprefix(written)
    parser.flush()

    parts = [event for event in events if isinstance(event, ToolCallPart)]
    calls = [
        ToolCall(name=name, arguments="".join(p.arguments for p in parts if p.index == index))
        for index, name in {part.index: part.name for part in parts}.items()
    ]
    return Message(
        role="assistant",
        content="".join(event.text for event in events if isinstance(event, Text)),
        reasoning="".join(event.text for event in events if isinstance(event, Reasoning)),
        tool_calls=tuple(calls),
    )
