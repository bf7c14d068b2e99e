import json

import pytest
from gguf import TokenType

from booster_core import InvalidModel

GENERATION, SETTINGS = "generation_config.json", "tokenizer_config.json"
TEMPLATE = "{% for m in messages %}\n«{{ m.content }}»\n{% endfor %}"


def test_sampling_defaults_are_kept(tiny, convert):
    tiny.edit(GENERATION, temperature=0, top_k=20, top_p=0.5, min_p=0.25, repetition_penalty=1.5)
    found = convert(tiny).metadata
    expected = {"temp": 0, "top_k": 20, "top_p": 0.5, "min_p": 0.25, "penalty_repeat": 1.5}
    assert {key: found[f"general.sampling.{key}"] for key in expected} == expected


def test_unstated_sampling_defaults_are_not_invented(tiny, convert):
    assert not [key for key in convert(tiny).metadata if key.startswith("general.sampling")]


@pytest.mark.parametrize(("quant", "file_type"), [("F16", 1), ("Q4_0", 2), ("Q8_0", 7)])
def test_file_type_is_recorded(quant, file_type, tiny, convert):
    assert convert(tiny, quant).metadata["general.file_type"] == file_type


@pytest.mark.parametrize("place", ["My-Model", "models--owner--My-Model/snapshots/0123abc"])
def test_the_folder_names_the_model(place, tiny, convert, tmp_path):
    (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
    assert convert(tiny.path.rename(tmp_path / place)).metadata["general.name"] == "My-Model"


def test_a_name_like_phi_3_does_not_change_tokenizing(tiny, convert, tmp_path):
    assert len(convert(tiny.path.rename(tmp_path / "from-Phi-3")).encode("<a> ")) == 2


@pytest.mark.parametrize(
    ("model_type", "settings", "context"),
    [
        ("mistral", {"sliding_window": 32}, 32),
        ("mistral", {"sliding_window": None}, 256),
        ("qwen2", {"sliding_window": 32, "use_sliding_window": True, "max_window_layers": 1}, 32),
        ("qwen2", {"sliding_window": 32, "use_sliding_window": True, "max_window_layers": 2}, 256),
        ("qwen2", {"sliding_window": 32, "use_sliding_window": False, "max_window_layers": 0}, 256),
    ],
)
def test_an_ignored_window_limits_the_context(model_type, settings, context, make_model, convert):
    folder = make_model(model_type)
    folder.edit(layer_types=..., **settings)
    metadata = convert(folder).metadata
    assert metadata[f"{metadata['general.architecture']}.context_length"] == context


def test_yarn_extends_the_context(tiny, convert):
    tiny.edit(rope_scaling={"type": "yarn", "factor": 4, "original_max_position_embeddings": 256})
    assert convert(tiny).metadata["llama.context_length"] == 1024


def test_every_end_token_ends_an_answer(tiny, convert):
    tiny.edit(GENERATION, eos_token_id=[262, 263, 260, 261])
    tiny.edit(SETTINGS, eos_token="<a>")
    converted = convert(tiny)
    assert all(map(converted.ends_answer, [259, 260, 261, 262, 263]))


def test_no_ordinary_token_ends_an_answer(tiny, convert):
    assert not any(map(convert(tiny).ends_answer, range(258)))


def test_more_end_tokens_than_gguf_holds_are_refused(tiny, convert):
    tiny.edit(GENERATION, eos_token_id=[257, 259, 260, 261])
    with pytest.raises(InvalidModel, match="4 tokens end an answer"):
        convert(tiny)


def test_special_tokens_map_names_tokens(tiny, convert):
    tiny.edit("special_tokens_map.json", eos_token={"content": "<b>"})
    assert convert(tiny).metadata["tokenizer.ggml.eos_token_id"] == 260


def test_added_tokens_have_their_types(tiny, convert):
    added = {"264": {"content": "<tool>"}, "265": {"content": "<turn>", "special": True}}
    tiny.edit(SETTINGS, added_tokens_decoder=added)
    assert convert(tiny).metadata["tokenizer.ggml.token_type"][263:267] == [
        TokenType.CONTROL,
        TokenType.USER_DEFINED,
        TokenType.CONTROL,
        TokenType.UNUSED,
    ]


def test_added_tokens_without_weights_are_left_out(tiny, convert):
    tiny.edit(SETTINGS, added_tokens_decoder={"288": {"content": "<image>"}})
    assert len(convert(tiny).metadata["tokenizer.ggml.tokens"]) == 288


@pytest.mark.parametrize("add_bos", [True, False])
def test_add_bos_token_decides_where_tokenizer_json_does_not(add_bos, tiny, convert):
    tiny.edit(SETTINGS, add_bos_token=add_bos)
    assert convert(tiny).encode("hi") == [257] * add_bos + [256]


def test_chat_template_comes_from_the_settings(tiny, convert):
    tiny.edit(SETTINGS, chat_template=TEMPLATE)
    assert convert(tiny).metadata["tokenizer.chat_template"] == TEMPLATE


def test_chat_template_comes_from_its_json_file(tiny, convert):
    tiny.edit("chat_template.json", chat_template=TEMPLATE)
    assert convert(tiny).metadata["tokenizer.chat_template"] == TEMPLATE


def test_the_jinja_file_wins_over_the_settings(tiny, convert):
    tiny.edit(SETTINGS, chat_template="old")
    (tiny / "chat_template.jinja").write_text("new")
    assert convert(tiny).metadata["tokenizer.chat_template"] == "new"


@pytest.mark.parametrize("as_files", [False, True])
def test_named_templates_are_all_kept(as_files, tiny, convert):
    if as_files:
        (tiny / "additional_chat_templates").mkdir()
        (tiny / "additional_chat_templates/tool_use.jinja").write_text("tool_use")
        (tiny / "chat_template.jinja").write_text("default")
    else:
        named = [{"name": name, "template": name} for name in ("tool_use", "default")]
        tiny.edit(SETTINGS, chat_template=named)
    assert {k: v for k, v in convert(tiny).metadata.items() if "chat_template" in k} == {
        "tokenizer.chat_template": "default",
        "tokenizer.chat_templates": ["tool_use"],
        "tokenizer.chat_template.tool_use": "tool_use",
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_files_saved_on_windows_read_like_clean_ones(encoding, tiny, convert):
    (tiny / "chat_template.jinja").write_text(TEMPLATE, encoding="utf-8")
    clean = convert(tiny).path.read_bytes()
    for path in [*tiny.path.glob("*.json"), tiny / "chat_template.jinja"]:
        path.write_text(path.read_text(encoding="utf-8"), encoding=encoding, newline="\r\n")
    assert convert(tiny).path.read_bytes() == clean


def test_quoted_numbers_read_like_clean_ones(tiny, convert):
    tiny.edit(GENERATION, temperature=0.5, top_k=3, eos_token_id=[258, 259])
    clean = convert(tiny).path.read_bytes()
    for name in ("config.json", GENERATION):
        tiny.edit(name, **json.loads((tiny / name).read_text(), parse_int=str, parse_float=str))
    assert convert(tiny).path.read_bytes() == clean
