import subprocess
import sys

from booster_import_safetensors._importer import SafetensorsImporter

select = SafetensorsImporter().select


def test_one_copy_of_the_weights_is_selected():
    wanted = [
        "config.json",
        "tokenizer.json",
        "additional_chat_templates/tool_use.jinja",
        "model.safetensors.index.json",
        "model-00001-of-00002.safetensors",
        "model-00002-of-00002.safetensors",
    ]
    spare = ["consolidated.safetensors", "original/model.safetensors", "onnx/config.json"]
    assert select([*spare, "tokenizer.model", "pytorch_model.bin", *wanted]) == wanted


def test_tokenizer_model_is_selected_when_alone():
    assert "tokenizer.model" in select(["config.json", "model.safetensors", "tokenizer.model"])


def test_other_formats_select_nothing():
    assert not select(["config.json", "tokenizer.json", "pytorch_model.bin", "model.gguf"])


def test_the_check_needs_only_the_config(tiny):
    for path in tiny.path.iterdir():
        if path.name != "config.json":
            path.unlink()
    assert SafetensorsImporter().check(tiny.path) is None


def test_loading_the_plugin_imports_nothing_heavy():
    script = "import sys, booster_import_safetensors; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "gguf", "pydantic"} & set(modules)
