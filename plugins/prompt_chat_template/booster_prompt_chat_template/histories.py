"""Rewords a conversation for a template that would refuse it, or leave some of its text out.

Each repair is used only for a template that fails one of that repair's probes. None of them
loses any text, or adds any but a label for a result.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile

from booster_core import Message
from booster_core._text.generic_tools import result_as_text

from . import probes
from .renderer import Renderer

Repair = Callable[[list[Message]], list[Message]]


def needed_repairs(renderer: Renderer, *, renders_calls: bool) -> list[Repair]:
    """The repairs that a template needs, in the order in which to apply them."""
    needed: list[Repair] = []
    for repair, *histories in _REPAIRS:
        for history in histories:
            messages = _history(history)
            uses_tools = any(message.tool_calls or message.role == "tool" for message in messages)
            if uses_tools and not renders_calls:
                continue
            text = renderer.probe(messages, probes.TOOLS if uses_tools else (), None)
            calls = max(len(message.tool_calls) for message in messages)
            words = [*(message.content for message in messages), *probes.VALUES[:calls]]
            if not (text and all(word in text for word in words)):
                needed.append(repair)
                break
    return needed


def _history(words: str) -> list[Message]:
    """The probe that a line of `_REPAIRS` describes.

    Each word is a role or one of these: `empty` is an answer with no text, `call` is a call with no
    result, `loop` is a call with its result, and `parallel` is two calls with their results.
    """
    messages = []
    for at, word in enumerate(words.split()):
        if word == "call":
            messages.append(probes.calling())
        elif word in ("loop", "parallel"):
            arguments: list[dict[str, object]] = [{probes.KEYS[0]: one} for one in probes.VALUES]
            messages += probes.loop(probes.calling(*arguments[: 1 if word == "loop" else 2]))[1:]
        elif word == "empty":
            messages.append(Message(role="assistant", content=""))
        else:
            messages.append(Message.model_validate({"role": word, "content": f"probe{at}"}))
    return messages


def _joined(group: Sequence[Message]) -> Message:
    """The first message, with all that the others say added to it."""
    if len(group) == 1:
        return group[0]
    fields = {
        "content": "\n\n".join(message.content for message in group if message.content),
        "reasoning": "\n\n".join(message.reasoning for message in group if message.reasoning),
        "images": tuple(image for message in group for image in message.images),
        "tool_calls": tuple(call for message in group for call in message.tool_calls),
    }
    return group[0].model_copy(update=fields)


def _join_runs(first_roles: str, role: str, messages: list[Message]) -> list[Message]:
    """Join the messages by `role` to the message before them, if that has one of `first_roles`."""
    groups: list[list[Message]] = []
    for message in messages:
        if groups and message.role == role and groups[-1][0].role in first_roles.split():
            groups[-1].append(message)
        else:
            groups.append([message])
    return [_joined(group) for group in groups]


def _leading_systems(messages: Sequence[Message]) -> int:
    return len(list(takewhile(lambda message: message.role == "system", messages)))


def _as_user(message: Message) -> Message:
    return Message(role="user", content=message.content, images=message.images)


def _stray_results_as_text(messages: list[Message]) -> list[Message]:
    """A result that answers no call becomes a user's message."""
    repaired = []
    waiting: set[str] = set()
    for message in messages:
        if message.role != "tool":
            waiting = {call.id for call in message.tool_calls}
        elif message.tool_call_id in waiting:
            waiting.remove(message.tool_call_id)
        else:
            message = Message(role="user", content=result_as_text(message), images=message.images)
        repaired.append(message)
    return repaired


def _every_call_answered(messages: list[Message]) -> list[Message]:
    """Calls that got no result at all get empty ones."""
    repaired = []
    for at, message in enumerate(messages):
        repaired.append(message)
        if not any(following.role == "tool" for following in messages[at + 1 : at + 2]):
            repaired += [
                Message(role="tool", content="", name=call.name, tool_call_id=call.id)
                for call in message.tool_calls
            ]
    return repaired


def _without_empty_answers(messages: list[Message]) -> list[Message]:
    return [m for m in messages if m.role != "assistant" or m.content.strip() or m.tool_calls]


def _later_systems_as_text(messages: list[Message]) -> list[Message]:
    """A later system message joins the result before it, or else a user's message beside it.

    As a user's message of its own it would end a tool loop, whose reasoning templates then drop.
    """
    count = _leading_systems(messages)
    later = _join_runs("system user tool", "system", messages[count:])
    later = _join_runs("system", "user", later)
    return messages[:count] + [_as_user(m) if m.role == "system" else m for m in later]


def _one_leading_system(messages: list[Message]) -> list[Message]:
    count = _leading_systems(messages)
    return [_joined(messages[:count]), *messages[count:]] if count else messages


def _system_in_first_question(messages: list[Message]) -> list[Message]:
    if not (count := _leading_systems(messages)):
        return messages
    if messages[count:] and messages[count].role == "user":
        count += 1
    return [_as_user(_joined(messages[:count])), *messages[count:]]


def _user_first(messages: list[Message]) -> list[Message]:
    """Where the assistant speaks first, or nobody does, an empty question goes before that."""
    count = _leading_systems(messages)
    if messages[count:] and messages[count].role == "user":
        return messages
    return [*messages[:count], Message(role="user", content=""), *messages[count:]]


def _one_call_at_a_time(messages: list[Message]) -> list[Message]:
    """Parallel calls become turns that each have one call and its result."""
    turns: list[Message] = []
    waiting: dict[str, Message] = {}
    for message in messages:
        if message.role != "tool":
            turns += waiting.values()
            waiting = {
                call.id: Message(role="assistant", content="", tool_calls=(call,))
                for call in message.tool_calls[1:]
            }
            message = message.model_copy(update={"tool_calls": message.tool_calls[:1]})
        elif message.tool_call_id in waiting:
            turns.append(waiting.pop(message.tool_call_id))
        turns.append(message)
    return [*turns, *waiting.values()]


def _system_in_last_question(messages: list[Message]) -> list[Message]:
    """Mistral's older templates put the system's text there only while that question is last."""
    asked = [at for at, message in enumerate(messages) if message.role == "user"]
    if not asked or messages[0].role != "system" or messages[-1].role == "user":
        return messages
    question = _joined([messages[0], messages[asked[-1]]]).model_copy(update={"role": "user"})
    return [*messages[1 : asked[-1]], question, *messages[asked[-1] + 1 :]]


# Each repair, and the probes that show whether a template needs it.
_REPAIRS: list[tuple[Repair, *tuple[str, ...]]] = [
    (_stray_results_as_text, "user tool", "user assistant tool", "user loop tool"),
    (_without_empty_answers, "user empty user"),
    (_one_call_at_a_time, "user parallel"),
    (_every_call_answered, "user call user", "user call assistant user", "user call"),
    (
        _later_systems_as_text,
        *("system user assistant system user", "user assistant system user"),
        *("user system user", "user system", "user loop system"),
    ),
    (_one_leading_system, "system system user"),
    (_system_in_first_question, "system user", "system user assistant user"),
    (_user_first, "assistant user", "system assistant user", "system", "loop"),
    (
        partial(_join_runs, "assistant", "assistant"),
        "user assistant assistant user",
        "user assistant loop",
    ),
    (partial(_join_runs, "tool", "user"), "user loop user"),
    (partial(_join_runs, "user", "user"), "user user"),
    (_system_in_last_question, "system user assistant", "system user loop"),
]
