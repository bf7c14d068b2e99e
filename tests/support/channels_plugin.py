"""A third party's prompt format with headers of several tokens, made of public names alone."""

import json

from booster_core import ArgumentSyntax, CallSyntax, Prompt, PromptFormat, TurnSyntax, hookimpl

BOOSTER_API = 2
NEXT = "<|end|><|start|>assistant"


class Channels(PromptFormat):
    reasoning_tags = ("<|channel|>analysis<|message|>", "<|end|>")
    turn = TurnSyntax(
        answer_headers=["<|channel|>final<|message|>"], after_reasoning="<|start|>assistant"
    )
    calls = CallSyntax(
        name="channels",
        triggers=["<|channel|>call "],
        opening=r"<\|channel\|>call ",
        before_arguments=r"<\|message\|>",
        separator=r"<\|end\|><\|start\|>assistant<\|channel\|>call ",
        closing=r"<\|end\|>",
        arguments=ArgumentSyntax(before_value="=", separator=", ", quote='"'),
    )

    def __init__(self, setup):
        pass

    def render(self, chat):
        text = "".join(f"<|start|>tool {t.name}: {t.description}<|end|>" for t in chat.tools)
        for message in chat.messages:
            text += f"<|start|>{message.role}{NEXT.join(parts(message))}<|end|>"
        return Prompt(text=f"{text}<|start|>assistant")


def parts(message):
    if message.reasoning:
        yield f"<|channel|>analysis<|message|>{message.reasoning}"
    if message.content:
        yield f"<|channel|>final<|message|>{message.content}"
    for call in message.tool_calls:
        pairs = json.loads(call.arguments).items()
        arguments = ", ".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in pairs)
        yield f"<|channel|>call {call.name}<|message|>{arguments}"


@hookimpl
def register_prompt_formats(register):
    register("channels", Channels)
