"""The commands of the terminal chat, and messages of several lines."""

import json

import pytest

from booster_cmd_chat import terminal
from booster_cmd_chat.chat_settings import ChatSettings
from booster_cmd_chat.options import ChatOptions
from booster_core import InvalidRequest, ModelSettings, Sampling, SyncEngine


@pytest.fixture(scope="module")
def pod(tiny, tmp_path_factory):
    return ModelSettings(
        model=tiny,
        backend="llamacpp",
        max_tokens=1,
        sampling=Sampling(top_k=7),
        prefix_folder=tmp_path_factory.mktemp("prefixes"),
    )


@pytest.fixture(scope="module")
def engine(pod):
    with SyncEngine(pod) as engine:
        yield engine


@pytest.fixture
def chat(engine, pod, monkeypatch):
    """Pipes lines into one conversation, and returns the requests that it has sent."""
    requests = []
    generate = engine.generate
    monkeypatch.setattr(engine, "generate", lambda each: requests.append(each) or generate(each))
    settings = ChatSettings(engine, pod, ChatOptions())
    conversation = terminal.Terminal(engine, settings, silent=False, store=False)

    def pipe(*lines):
        monkeypatch.setattr(terminal, "piped_lines", lambda: (f"{line}\n" for line in lines))
        conversation.chat(typed=False)
        return requests

    return pipe


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (['"""', "def f():", "", "    pass", '"""'], "def f():\n\n    pass"),
        (['"""One', 'two"""'], "One\ntwo"),
        (['"""One line"""'], "One line"),
        (['"""', "/bye", '"""'], "/bye"),
        (['"""Doc""" is a docstring'], '"""Doc""" is a docstring'),
        (["/etc/hosts is what?"], "/etc/hosts is what?"),
        (["/tmp is full"], "/tmp is full"),
    ],
)
def test_lines_become_one_message(chat, lines, message):
    (request,) = chat(*lines)
    assert request.messages[-1].content == message


def test_quotes_that_are_never_closed_are_an_error(chat):
    with pytest.raises(InvalidRequest, match="was not closed"):
        chat('"""One', "two")


@pytest.mark.parametrize("command", ["/bye", "/exit"])
def test_nothing_is_read_after_leaving(chat, command):
    assert len(chat("One", command, "Two")) == 1


@pytest.mark.parametrize("command", ["/help", "/?", "/set", "/nonesuch", "/load other"])
def test_help_is_not_sent_to_the_model(chat, capsys, command):
    assert chat(command) == []
    assert "/set parameter NAME VALUE" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("lines", "system"),
    [
        (["/set system Be brief."], "Be brief."),
        (['/set system "Be brief."'], "Be brief."),
        (['/set system "Yes" or "no"'], '"Yes" or "no"'),
        (['/set system """Be', 'brief."""'], "Be\nbrief."),
    ],
)
def test_a_new_system_message_goes_before_the_conversation_so_far(chat, lines, system):
    messages = chat("/set system Old", "One", *lines, "Two")[-1].messages
    assert [message.role for message in messages] == ["system", "user", "assistant", "user"]
    assert messages[0].content == system


def test_parameters_take_ollamas_names_and_boosters(chat):
    (request,) = chat(
        "/set parameter temperature 0",
        "/set parameter repeat_penalty 1.2",
        "/set repetition_window 8",
        "/set parameter num_predict 2",
        "/set parameter num_ctx 256",
        "/set parameter stop User:",
        r'/set parameter stop "\n\n"',
        "Hi",
    )
    assert request.sampling == Sampling(temperature=0, repetition_penalty=1.2, repetition_window=8)
    assert (request.max_tokens, request.context, request.stop) == (2, 256, ("User:", "\n\n"))


def test_options_of_logit_processors_add_up(chat):
    options = ("dry_multiplier=0.8", "top_n_sigma = 1")
    (request,) = chat(*(f"/set processor_options {option}" for option in options), "Hi")
    assert request.sampling.processor_options == {"dry_multiplier": "0.8", "top_n_sigma": "1"}


def test_reasoning_is_turned_on_and_off(chat):
    lines = ("/set think", "/set think high", "/set nothink", "/unset think")
    requests = chat(*(each for line in lines for each in (line, "Hi")))
    assert [request.reasoning_effort for request in requests] == ["medium", "high", "none", None]


def test_format_json_constrains_answers_until_it_is_ended(chat):
    first, second = chat("/set format json", "One", "/set noformat", "Two")
    assert json.dumps(first.constraint.json_schema) == '{"type": "object"}'
    assert second.constraint is None


def test_verbose_shows_the_counts_until_quiet(chat, capsys):
    chat("/set verbose", "One", "/set quiet", "Two")
    assert capsys.readouterr().err.count("answer: 1 tokens") == 1


def test_settings_outlast_clear(chat):
    request = chat("/set system Be brief.", "/set seed 3", "One", "/clear", "Two")[-1]
    assert [message.content for message in request.messages] == ["Be brief.", "Two"]
    assert request.sampling.seed == 3


@pytest.mark.parametrize(
    ("setting", "problem"),
    [
        ("parameter temperature 9", "temperature: should be less than or equal to 2"),
        ("parameter top_k many", "top_k: should be a valid integer"),
        ("parameter temperatur 1", "did you mean 'temperature'"),
        ("parameter top_p", "give a value"),
        ("parameter num_ctx 1K", "512"),
        ("sampler nonesuch", "unknown sampler"),
        ("think hard", "think takes on, off, minimal"),
        ("format xml", "format takes json"),
    ],
)
def test_a_bad_setting_is_refused_and_changes_nothing(chat, setting, problem):
    with pytest.raises(InvalidRequest, match=problem):
        chat("Before", f"/set {setting}")
    before, after = chat("/clear", "Before")
    assert after.model_dump(exclude={"record"}) == before.model_dump(exclude={"record"})


def test_show_has_what_was_set_over_the_flags_and_the_defaults(chat, capsys):
    chat("/set parameter temperature 0.5", "/set system Be \x1b[2Jbrief.")
    capsys.readouterr()
    chat("/show")
    shown = dict(line.split(maxsplit=1) for line in capsys.readouterr().err.splitlines())
    assert shown["system"] == r"Be \x1b[2Jbrief."
    assert (shown["temperature"], shown["top_k"], shown["top_p"]) == ("0.5", "7", "0.95")
