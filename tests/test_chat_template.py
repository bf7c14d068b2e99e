from types import SimpleNamespace

import pytest
from transformers.utils.chat_template_utils import render_jinja_template

from booster_core import (
    Chat,
    InvalidRequest,
    InvalidSettings,
    Message,
    PromptFormatSetup,
    Vocabulary,
)
from booster_core._contracts.components import TemplateAbilities
from booster_core._text.tokenizer import Tokenizer, unescape
from booster_prompt_chat_template import chat_template
from booster_prompt_chat_template.chat_template import ChatTemplate, ChatTemplateOptions, Inspector
from support.assets import llama_cpp_models

VOCABULARY = Vocabulary(
    pieces=[b"<s>", b"</s>", b"[INST]"],
    encode=lambda text: [],
    control_tokens=frozenset({0, 1, 2}),
    bos=0,
    eos=1,
)


def render(source, *turns, given=None):
    file = SimpleNamespace(metadata={"tokenizer.chat_template": source})
    options = ChatTemplateOptions(template=given)
    template = ChatTemplate(PromptFormatSetup(file=file, vocabulary=VOCABULARY, options=options))
    messages = [Message(role=r, content=Tokenizer(VOCABULARY).escape(text)) for r, text in turns]
    return unescape(template.render(Chat(messages=messages)).text)


def test_real_templates_render_as_in_transformers():
    turns = [
        ("system", "Be brief."),
        ("user", " Is 1 < [2]? "),
        ("assistant", "Да."),
        ("user", "{{ 7 * 7 }}"),
    ]
    messages = [{"role": role, "content": text} for role, text in turns]
    compared = 0
    for path in sorted((llama_cpp_models() / "templates").glob("*.jinja")):
        source = path.read_text()
        try:
            (expected,), _ = render_jinja_template(
                [messages],
                chat_template=source,
                add_generation_prompt=True,
                bos_token="<s>",
                eos_token="</s>",
            )
        except Exception:  # those for speech, and those whose conversations Booster rewords
            continue
        if "Be brief." in expected:
            assert render(source, *turns) == expected, path.name
            compared += 1
    assert compared >= 60


def test_the_tags_and_helpers_of_hugging_face_work():
    source = (
        "{% for m in messages %}{% generation %}{{ m.content | tojson }}{% endgeneration %}"
        "{{ m.content | tojson(ensure_ascii=true) }}{% continue %}!{% endfor %}"
        "{{ strftime_now('%%') }}"
    )
    assert render(source, ("user", "<é>")) == '"<é>""<\\u00e9>"%'


def test_a_refused_conversation_carries_the_templates_reason():
    source = (llama_cpp_models() / "templates/google-translategemma-4b-it.jinja").read_text()
    with pytest.raises(InvalidRequest, match="User role must provide `content` as an iterable"):
        render(source, ("user", "Hello"))


def test_a_message_that_the_template_would_drop_is_joined_to_another():
    source = (
        "{% for m in messages if m.role in ('user', 'assistant') or m == messages[0] %}"
        "[{{ m.content }}]{% endfor %}"
    )
    assert render(source, ("system", "a"), ("system", "b"), ("user", "c")) == "[a\n\nb][c]"
    assert render(source, ("user", "a"), ("system", "b")) == "[a\n\nb]"


def test_describing_a_template_that_never_ends_gives_up(monkeypatch):
    monkeypatch.setattr(chat_template, "_MAX_PROBING_S", 0.05)
    loop = "{% for _ in range(99999) %}"
    source = f"{loop * 3}{'{% endfor %}' * 3}<think>"
    assert Inspector().abilities({"tokenizer.chat_template": source}) == TemplateAbilities()


@pytest.mark.parametrize(
    ("name", "tool_format", "tags"),
    [
        ("google-gemma-2-2b-it", "generic", None),
        ("Qwen-Qwen2.5-7B-Instruct", "hermes", None),
        ("Qwen-QwQ-32B", "hermes", ("<think>", "</think>")),
        ("Qwen3.5-4B", "qwen3_coder", ("<think>", "</think>")),
        ("meta-llama-Llama-3.2-3B-Instruct", "llama3", None),
        ("mistralai-Ministral-3-14B-Reasoning-2512", "mistral", ("[THINK]", "[/THINK]")),
        ("google-gemma-4-31B-it", "learned", ("<|channel>thought", "<channel|>")),
        ("openai-gpt-oss-120b", "harmony", ("<|channel|>analysis<|message|>", "<|end|>")),
        ("ByteDance-Seed-OSS", "learned", ("<seed:think>", "</seed:think>")),
    ],
)
def test_a_model_that_is_not_loaded_is_described_by_the_same_probes(name, tool_format, tags):
    source = (llama_cpp_models() / f"templates/{name}.jinja").read_text()
    found = Inspector().abilities({"tokenizer.chat_template": source})
    assert (found.tool_format, found.reasoning_tags) == (tool_format, tags)


def test_a_template_cannot_reach_python():
    with pytest.raises(InvalidRequest, match="unsafe"):
        render("{{ messages.__class__.__mro__ }}", ("user", "a"))


@pytest.mark.parametrize("source", [None, "chatml", "{% if %}"])
def test_a_model_without_a_usable_template_says_what_to_do(source):
    with pytest.raises(InvalidRequest, match="--chat-template"):
        render(source, ("user", "a"))


def test_a_given_template_that_is_broken_fails_at_load():
    with pytest.raises(InvalidSettings, match="line 2"):
        render(None, given="\n{% if %}")
