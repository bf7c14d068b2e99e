"""Items, as the Engine's messages."""

from .._bodies import Json, Names
from .._tools import flat_name
from .._turn import Turn, read_parts


def messages(instructions: str, earlier: list[Json], items: list[Json], names: Names) -> list[Json]:
    """Neighbouring items of one speaker become one message, as many templates want turns."""
    turns: list[Turn] = []

    def turn_of(role: str, where: str) -> Turn:
        if role == "tool" or not turns or turns[-1].role != role:
            turns.append(Turn(role, where))
        return turns[-1]

    if instructions:
        turn_of("system", "instructions").add_text(instructions)
    placed = [(item, f"previous_response_id.{at}") for at, item in enumerate(earlier)]
    placed += [(item, f"input.{at}") for at, item in enumerate(items)]
    answered = {item["call_id"] for item, _ in placed if item["type"] == "function_call_output"}
    for item, where in placed:
        match item["type"]:
            case "message":
                role = item["role"]
                if role in ("system", "developer"):
                    # Templates refuse a later one, and moving it up would spoil the cached prefix.
                    role = "system" if not turns or turns[-1].role == "system" else "user"
                turn_of(role, where).add_parts(item["content"], f"{where}.content", "\n\n")
            case "reasoning" if parts := item["content"] or item["summary"]:
                turn_of("assistant", where).reasoning += [part["text"] for part in parts]
            # A call that the token limit cut short was never made.
            case "function_call" if item["status"] == "completed" or item["call_id"] in answered:
                name = flat_name(item.get("namespace"), item["name"])
                turn_of("assistant", where).add_call(
                    item["call_id"], name, item["arguments"], where
                )
            case "function_call_output":
                turn, inside = turn_of("tool", where), f"{where}.output"
                turn.add_parts(read_parts(item["output"], inside), inside)
                turn.more["tool_call_id"] = item["call_id"]
                names[f"messages.{len(turns) - 1}.tool_call_id"] = f"{where}.call_id"
    names["messages"] = "input"
    return [turn.message(index, names) for index, turn in enumerate(turns)]
