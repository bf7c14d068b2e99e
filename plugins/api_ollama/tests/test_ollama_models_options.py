"""Ollama's names and options, and how a Modelfile's fields override a base's."""

import pytest

from booster_api_ollama._models.names import canonical_name, pull_reference
from booster_api_ollama._models.parameters import parse_options
from booster_api_ollama._models.presets import describe, make_preset
from booster_core import InvalidRequest, Message, Preset, Sampling


@pytest.mark.parametrize(
    ("name", "listed"),
    [
        ("llama3.2", "llama3.2:latest"),
        ("library/Llama:1b-q4_K_M", "Llama:1b-q4_K_M"),
        ("registry.ollama.ai/me/mine", "me/mine:latest"),
        ("example.test:5000/library/x", "example.test:5000/library/x:latest"),
    ],
)
def test_a_name_takes_the_form_that_ollama_lists(name, listed):
    assert canonical_name(name) == listed


@pytest.mark.parametrize(
    "name",
    [
        "",
        "a b",
        "../x",
        "a/../b",
        "/a",
        "a/",
        "a:",
        "a:..",
        "a/b/c/d",
        "a\\b",
        "é",
        "x\n",
        "x" * 81,
    ],
)
def test_a_bad_name_is_refused(name):
    with pytest.raises(InvalidRequest, match="invalid model name"):
        canonical_name(name)


@pytest.mark.parametrize(
    ("name", "insecure", "reference", "stored"),
    [
        ("llama3.2", False, "ollama://llama3.2:latest", "llama3.2:latest"),
        ("me/mine:1b", False, "ollama://me/mine:1b", "me/mine:1b"),
        ("http://a.test:1/b/c", True, "ollama+http://a.test:1/b/c:latest", "a.test:1/b/c:latest"),
        ("hf.co/o/r", False, "hf.co/o/r", "hf.co/o/r:latest"),
        ("https://huggingface.co/o/r:Q8_0", False, "hf.co/o/r:Q8_0", "huggingface.co/o/r:Q8_0"),
    ],
)
def test_a_name_says_where_to_pull_from(name, insecure, reference, stored):
    assert pull_reference(name, insecure) == (reference, stored)


def test_plain_http_has_to_be_asked_for():
    with pytest.raises(InvalidRequest, match="insecure"):
        pull_reference("http://a.test/b/c", False)


def test_options_become_settings():
    shared = {"temperature": 0, "top_k": 40, "top_p": 0.9, "min_p": 0.1, "typical_p": 0.5}
    shared |= {"seed": 0, "presence_penalty": 1, "frequency_penalty": -1}
    others = {"repeat_penalty": 1.1, "repeat_last_n": -1, "num_predict": 5, "num_ctx": 64}
    assert parse_options(shared | others | {"stop": ["a", "b"]}) == Preset(
        sampling=Sampling(**shared, repetition_penalty=1.1, repetition_window=-1),
        stop=("a", "b"),
        max_tokens=5,
        context=64,
    )


def test_numbers_may_be_quoted_or_written_with_a_point():
    preset = parse_options({"temperature": "0.5", "top_k": 40.0, "num_ctx": "8192", "stop": "x"})
    assert preset == Preset(sampling=Sampling(temperature=0.5, top_k=40), context=8192, stop=("x",))


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": None, "mirostat": None, "tfs_z": None, "stop": None, "top_p": ""},
        {"num_predict": -1, "seed": -1, "num_ctx": 0, "stop": [""]},
        {"num_predict": -2, "stop": []},
        {"num_predict": 0},
    ],
)
def test_values_that_ask_for_nothing_are_unset(options):
    assert parse_options(options) == Preset()


def test_what_cannot_change_the_answer_is_a_warning():
    options = {"num_thread": 4, "num_gpu": 0, "use_mmap": False, "num_batch": 512, "num_keep": 24}
    options |= {"tfs_z": 1, "penalize_newline": True, "mirostat_tau": 5, "stream_response": True}
    preset = parse_options(options)
    assert all(any(name in warning for warning in preset.warnings) for name in options)
    assert preset.model_copy(update={"warnings": ()}) == Preset()


def test_a_misspelt_option_gets_a_suggestion():
    assert "did you mean temperature?" in parse_options({"temprature": 1}).warnings[0]


def test_mirostat_takes_the_place_of_truncation():
    preset = parse_options({"mirostat": 2, "mirostat_tau": 3, "top_k": 40, "repeat_penalty": 1})
    assert preset.sampling == Sampling(
        sampler="mirostat2", options={"entropy": 3}, repetition_penalty=1
    )
    assert preset.warnings == ("top_k has no effect: Mirostat takes its place",)


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 3},
        {"temperature": "nan"},
        {"top_k": 1.5},
        {"repeat_penalty": 0},
        {"repeat_last_n": "many"},
        {"num_predict": -3},
        {"num_predict": True},
        {"num_ctx": 2**40},
        {"stop": [1]},
        {"stop": {"a": 1}},
        {"logit_bias": {"x": 1}},
        {"tfs_z": 0.5},
        {"mirostat": 3},
        {"mirostat": 1, "mirostat_eta": 2},
        {"mirostat": 1, "repeat_penalty": 1.1},
        {"sampler": "janus", "mirostat": 1},
        {"repeat_penalty": 1.1, "penalize_newline": False},
    ],
)
def test_a_refusal_names_the_option_and_a_stored_model_survives_it(options):
    name = [*options][-1]
    with pytest.raises(InvalidRequest, match=f"^{name}: ") as refusal:
        parse_options(options)
    assert refusal.value.field == name
    assert f"{name} is not used" in make_preset(None, parameters=options, strict=False).warnings[0]


def test_fields_override_those_of_the_base():
    base = make_preset(
        None,
        system="old",
        template="{{ .System }} {{ .Prompt }}",
        parameters={"top_k": 5, "stop": ["a", "b"], "num_predict": 9},
        messages=[{"role": "User", "content": "one"}],
        license="MIT",
    )
    derived = make_preset(
        base, system="", parameters={"stop": ["c"], "num_predict": -1}, license=["Ours"]
    )
    assert (derived.system, derived.template) == ("old", base.template)
    assert derived.messages == (Message(role="user", content="one"),)
    assert (derived.sampling.top_k, derived.stop, derived.max_tokens) == (5, ("c",), None)
    assert describe(derived)["license"] == "MIT\nOurs"
    assert make_preset(base) == base


def test_a_base_that_no_modelfile_made_keeps_its_settings():
    base = Preset(sampling=Sampling(top_k=5), stop=("a",))
    derived = make_preset(base, parameters={"seed": 1})
    assert (derived.sampling, derived.stop) == (Sampling(top_k=5, seed=1), ("a",))


def test_a_warning_goes_with_its_cause():
    base = make_preset(None, template="{{ json .Prompt }}", parameters={"tfs_z": 0}, strict=False)
    base = base.model_copy(update={"warnings": (*base.warnings, "other")})
    derived = make_preset(base, template="Q: {{ .Prompt }}", parameters={"tfs_z": 1})
    assert derived.warnings == ("other", "tfs_z has no effect: Ollama retired it")


def test_a_system_text_waits_for_a_template_that_shows_it():
    base = make_preset(None, system="Be brief.", template="Q: {{ .Prompt }}", strict=False)
    assert base.system is None
    assert "SYSTEM has no effect" in base.warnings[0]
    derived = make_preset(base, template="{{ .System }} Q: {{ .Prompt }}")
    assert (derived.system, derived.warnings) == ("Be brief.", ())


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"template": "{{ .Prompt | shout }}"}, "TEMPLATE cannot be used.*leave it out"),
        ({"template": "Q: {{ .Prompt }}", "system": "Hi"}, "SYSTEM would never reach"),
    ],
)
def test_what_would_be_dropped_is_refused_unless_the_base_came_with_it(fields, problem):
    with pytest.raises(InvalidRequest, match=problem):
        make_preset(None, **fields)
    pulled = make_preset(None, **fields, strict=False)
    assert make_preset(pulled, **fields).warnings == pulled.warnings != ()
