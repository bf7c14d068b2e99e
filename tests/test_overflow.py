import random
from itertools import pairwise

import pytest

from booster_core import (
    Chat,
    ContextExceeded,
    GenerateRequest,
    Message,
    ModelSettings,
    Prompt,
    PromptFormat,
    Sampling,
    SyncEngine,
)
from booster_core._text.chat_renderer import ChatRenderer
from booster_core._text.output_format import OutputFormat
from booster_core._text.prompts import PromptBuilder
from booster_core._text.tokenizer import Tokenizer
from support.fake_backend import VOCABULARY

SYSTEM = Message(role="system", content="THE SYSTEM TEXT")


class Lines(PromptFormat):
    def render(self, chat):
        return Prompt(text="".join(f"{m.role[0]}:{m.content}\n" for m in chat.messages) + "a:")


def fit(messages, overflow, context=1000, ceiling=3000, configured=None, **more):
    settings = ModelSettings(model="m", context=context, overflow=configured)
    request = GenerateRequest(messages=messages, overflow=overflow, **more)
    tokenizer = Tokenizer(VOCABULARY)
    renderer = ChatRenderer(Lines(), OutputFormat(Lines(), VOCABULARY), tokenizer)
    return PromptBuilder(settings, ceiling, tokenizer, renderer).build(request)


def conversation(turns, seed=0):
    rng, messages = random.Random(seed), [SYSTEM]
    for turn in range(turns):
        for role in ("user", "assistant"):
            messages.append(Message(role=role, content=f"{turn}." + "x" * rng.randint(0, 40)))
    return messages[:-1]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("policy", "limit"), [("trim", 1000), ("expand", 3000)])
@pytest.mark.parametrize("forgets", [False, True], ids=["sends-all", "sends-what-was-kept"])
def test_a_long_conversation_keeps_its_system_text_and_mostly_its_prefix(
    policy, limit, forgets, seed
):
    messages, texts, gone = conversation(200, seed), [], 0
    for end in range(2, len(messages) + 1, 2):
        prompt, room = fit([SYSTEM, *messages[1 + gone : end]], policy)
        kept = messages[1 + gone + prompt.dropped_messages : end]
        assert kept[0].role == "user"
        assert prompt.text == Lines().render(Chat(messages=[SYSTEM, *kept])).text
        assert room >= 240
        assert len(prompt.tokens) + room <= limit
        gone += prompt.dropped_messages * forgets
        texts.append(prompt.text)
    assert max(map(len, texts)) > 0.7 * limit
    cuts = sum(not later.startswith(earlier) for earlier, later in pairwise(texts))
    assert 0 < cuts <= len(Lines().render(Chat(messages=messages)).text) / (0.35 * limit)


def test_the_default_is_an_error():
    with pytest.raises(ContextExceeded, match="context of 1000"):
        fit(conversation(30), None)


def test_the_request_wins_over_the_settings():
    assert fit(conversation(30), None, configured="trim")[0].dropped_messages
    with pytest.raises(ContextExceeded):
        fit(conversation(30), "error", configured="trim")


def test_expand_drops_nothing_below_its_ceiling():
    prompt, room = fit(conversation(30), "expand")
    assert (len(prompt.tokens) > 1000, prompt.dropped_messages, room) == (True, 0, 500)


def test_trimming_leaves_room_for_the_tokens_asked_for():
    assert all(fit(conversation(n), "trim", max_tokens=450)[1] == 450 for n in range(1, 40))


def test_a_long_system_text_leaves_room_for_earlier_turns():
    messages = [Message(role="system", content="s" * 600), *conversation(2)[1:]]
    assert fit(messages, "trim", max_tokens=500)[0].dropped_messages == 0


def test_a_later_system_message_is_kept_and_a_tool_result_goes_with_its_turn():
    messages = conversation(40)
    messages[3:3] = [Message(role="tool", content="RESULT"), Message(role="system", content="RULE")]
    text = fit(messages, "trim")[0].text
    assert text.startswith("s:THE SYSTEM TEXT\ns:RULE\nu:")
    assert "RESULT" not in text


def test_a_last_turn_that_cannot_fit_is_an_error():
    messages = [*conversation(3)[:-1], Message(role="user", content="x" * 2000)]
    with pytest.raises(ContextExceeded, match="without its earlier turns"):
        fit(messages, "trim")


def test_an_old_turn_far_past_the_context_is_dropped():
    messages = conversation(3)
    messages[1] = Message(role="user", content="x" * 500_000)
    assert fit(messages, "trim")[0].dropped_messages == 2


def test_a_real_model_expands_past_its_context_and_then_trims(smollm2):
    settings = ModelSettings(
        model=smollm2,
        context=64,
        cache_tokens=256,
        overflow="expand",
        sampling=Sampling(temperature=0),
    )
    messages, answers = [Message(role="system", content="Be brief.")], []
    with SyncEngine(settings) as engine:
        for turn in range(16):
            messages.append(Message(role="user", content=f"What is {turn} plus one?"))
            answers.append(engine.answer(GenerateRequest(messages=messages, max_tokens=6)))
            messages.append(Message(role="assistant", content=answers[-1].text))
    assert max(answer.usage.prompt_tokens for answer in answers) > 200
    assert answers[-1].dropped_messages
    assert sum(a.usage.prompt_tokens - a.usage.cached_tokens > 40 for a in answers) <= 2
