"""Every chat template in the pinned llama.cpp: a scripted model for it, and the turns it writes.

The turns are rendered by Jinja alone, so that they owe nothing to what Booster learns.
"""

import json
import os
import re
from functools import cache, lru_cache

from booster_prompt_chat_template.jinja import compile_template
from support.assets import llama_cpp_models
from support.scripted import Scripted, template, with_controls
from support.vocabularies import vocabulary

QUESTION = "What now?"
EOS = "<|endoftext|>"
# The tokens with which these models end a turn. Their vocabularies are not at hand.
_ENDS = """<|im_end|> <|eot_id|> <|eom_id|> <seed:eos> <|END_OF_TURN_TOKEN|> <|ifm|im_end|>
    <|end_of_msg|> <end_of_sentence> [e~[ <SPECIAL_12> <sep> <｜end▁of▁sentence｜> <turn|>
    <|tool_response> <|end_of_text|> <|role_end|> <|return|> <|call|> <|eot|> </assistant>
    <|content_model_end_sampling|> <|calls|> <end_of_turn> <|assistant_end|>
    <｜hy_eos:opensource｜>""".split()  # noqa: SIM905
_ENDS_OF_ONE = {"<|end|>": "Apriel|Phi", "<|message_sep|>": r"GigaChat3\.1"}
_CONTROL = re.compile(
    r"<[|｜][^<>\s]+>|<[^<>\s]+\|>|\[/?[A-Z_]+\]|\]<\]minimax\[>\[|</?[\w:]*think>"
)
_REASONING_FIELDS = ("reasoning_content", "thinking", "reasoning", "thought", "tool_plan")
_THINKING = {"enable_thinking": True, "thinking": True, "reasoning_effort": "high"}
_THINKING["thinking_mode"] = "enabled"


def names():
    return sorted(path.stem for path in (llama_cpp_models() / "templates").glob("*.jinja"))


def end_tokens(name):
    return [*_ENDS, *(end for end, whose in _ENDS_OF_ONE.items() if re.search(whose, name))]


@lru_cache(4)
def model(name):
    """Gemma 4 has its own vocabulary. The others get GPT-2's, with their control tokens."""
    if "gemma-4" in name:
        return Scripted(vocabulary("gemma-4"), template(name))
    ends = tuple(end_tokens(name))
    return Scripted(with_controls("gpt-2", *controls(name), *ends, ends=ends), template(name))


def controls(name):
    """The control tokens that its vocabulary is taken to have, without the end tokens."""
    shown = template(name) + (written_turn(name, calls=[("f", {"a": "b"})]) or "")
    found = set(_CONTROL.findall(shown)) - {EOS, *end_tokens(name)}
    return sorted(found, key=lambda text: (-len(text), text))


@cache
def _compiled(name):
    return compile_template(template(name))


def _after_question(name, turn, tools):
    messages = [{"role": "user", "content": QUESTION}, *filter(None, [turn])]
    described = [
        {"type": "function", "function": tool.model_dump(exclude={"strict", "free_form"})}
        for tool in tools
    ]
    variables = {"tools": described, "functions": "", "datetime": "", "eos_token": EOS, **_THINKING}
    try:
        text = _compiled(name).render(
            messages=messages, add_generation_prompt=not turn, **variables
        )
    except Exception:
        return ""
    return text.partition(QUESTION)[2]


def _spellings(text, reasoning, calls):
    """The ways in which templates want a turn handed to them."""
    fields = dict.fromkeys(_REASONING_FIELDS, reasoning)
    parts = [{"type": "thinking", "thinking": reasoning}, {"type": "text", "text": text}]
    blocks = [{"type": "thoughts", "text": reasoning}, {"type": "response", "text": text}]
    for write in (dict, json.dumps):
        made = [
            {
                "id": f"abcdefgh{at}",
                "type": "function",
                "function": {"name": name, "arguments": write(arguments)},
            }
            for at, (name, arguments) in enumerate(calls)
        ]
        for content in (text or None, text, *([parts, {"blocks": blocks}] if reasoning else [])):
            yield {"role": "assistant", "content": content, **fields} | (
                {"tool_calls": made} if made else {}
            )


def written_turn(name, text="", reasoning="", calls=(), tools=()):
    """What a model writes after its prompt, to make this turn. None if it would show no call.

    The template may leave out the text, the reasoning, or calls after the first.
    """
    turns = [_after_question(name, turn, tools) for turn in _spellings(text, reasoning, calls)]
    keys = [key for _, arguments in calls[:1] for key in list(arguments)[:1]]
    printed = ["{'type'", "{'blocks'", '{"blocks"', '"type": "thinking"', ">None", "\nNone"]
    turns = [
        turn
        for turn in turns
        if turn
        and all(key in turn and f"{{'{key}'" not in turn for key in keys)
        and not any(sign in turn for sign in printed)
    ]
    if not turns:
        return None
    turn = max(turns, key=lambda turn: (reasoning in turn, text in turn))
    return own_words(name, _after_question(name, None, tools), turn, reasoning)


def own_words(name, prompt, turn, reasoning):
    """What a rendered turn has after the prompt, up to its end token."""
    shared = re.sub(r"<[^<>]*\Z", "", os.path.commonprefix([prompt, turn]))  # noqa: RUF071
    turn = turn.removeprefix(shared)
    if prompt.rstrip().endswith("<think>") and "</think>" not in turn:
        turn = f"{reasoning}\n</think>\n\n{turn}"  # these write reasoning into no history
    elif shared != prompt:  # Command R+ has instructions before the role's last tag
        turn = turn.removeprefix(prompt[prompt.rfind("<|") :])
    turn = re.sub(r"<\|message_sep\|>\s*\Z", "", turn)  # GigaChat 3 also has it before a call
    return re.split("|".join(map(re.escape, [EOS, "<eos>", *end_tokens(name)])), turn)[0]
