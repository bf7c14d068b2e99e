"""Modelfiles, and `booster create`."""

import os
from pathlib import Path

import gguf
import numpy as np
import pytest
from click.testing import CliRunner

from booster_api_ollama._models.command import create
from booster_api_ollama._models.modelfile import Modelfile
from booster_api_ollama._models.presets import make_preset, modelfile
from booster_core import InvalidSettings
from support.assets import MINILM, SMOLLM2, llama_cpp_models, original_folder
from support.core import open_store, read_model_file
from support.hub import write_gguf, write_projector
from support.ollama_registry import Registry, install
from support.server import booster

TEXT = '''FROM base
SYSTEM """Sois
brève."""

  # a comment
parameter\tTemperature .5
PARAMETER stop 1
PARAMETER use_mmap False
Message USER "Hi "
'''


@pytest.fixture(autouse=True)
def registry(tmp_path, monkeypatch):
    with Registry() as registry:
        monkeypatch.setenv("BOOSTER_OLLAMA_REGISTRY", registry.url)
        monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "ollama"))
        yield registry


@pytest.fixture
def file(tmp_path):
    return tmp_path / "Modelfile"


@pytest.fixture
def make(file):
    def make(name, text, *flags):
        file.write_text(text)
        CliRunner().invoke(create, [name, "-f", str(file), *flags], catch_exceptions=False)
        return open_store().find(f"{name}:latest")

    return make


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_modelfile_is_read_however_it_was_saved(file, encoding, ending):
    file.write_bytes(TEXT.replace("\n", ending).encode(encoding))
    read = Modelfile(file)
    assert read.parameters == {"temperature": 0.5, "stop": ["1"], "use_mmap": False}
    preset = read.preset(None)
    assert (read.all("FROM")[0].value, preset.system) == ("base", "Sois\nbrève.")
    assert [(m.role, m.content) for m in preset.messages] == [("user", "Hi ")]


@pytest.mark.parametrize(
    "text", ['say "hi"', '"hi"', " a\n", 'a "b"\nc', "# no", '"', "a # b", '["a"]']
)
def test_a_written_modelfile_reads_back(file, text):
    preset = make_preset(None, system=text, parameters={"stop": [text]}, license=text)
    file.write_text(modelfile("base", preset))
    assert Modelfile(file).preset(None) == preset


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("SYTSEM hi", "'SYTSEM' is not one of FROM"),
        ('SYSTEM """open\nMESSAGE user x', 'no line ends with the """'),
        ("SYSTEM", "SYSTEM needs a value"),
        ("PARAMETER top_k", "PARAMETER top_k needs a value"),
        ("PARAMETER temprature 1", "did you mean temperature"),
        ("PARAMETER temperature 0,5", "temperature: should be a valid number"),
        ("MESSAGE king Hi", "system, user, assistant"),
    ],
)
def test_an_error_gives_its_line(file, line, problem):
    file.write_text(f'FROM base\nLICENSE "a\nb"\n{line}\n')
    with pytest.raises(InvalidSettings, match=f"Modelfile, line 4: .*{problem}"):
        Modelfile(file)


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ('SYSTEM """Be brief.""" # note', "a comment follows .* on line 2"),
        ('SYSTEM """Be\nbrief."""# note', "a comment follows .* on line 3"),
        ('SYSTEM """Be brief.""" # or """kind"""', "a comment follows"),
        ('SYSTEM "Say "hi" now." # note', "a comment follows"),
        ('PARAMETER stop "a" # not "b"', "a comment follows"),
        ('SYSTEM """Be brief.""".', "would take in the PARAMETER on line 3"),
        ('SYSTEM """Be brief.', "would take in the PARAMETER on line 3"),
        ('SYSTEM """Be brief."', "would take in the PARAMETER on line 3"),
        ('SYSTEM "Be brief.', "would take in the PARAMETER on line 3"),
        ('MESSAGE user "Hi", he said', "would take in the PARAMETER on line 3"),
        ("PARAMETER stop <end> # note", "a comment would become part of the value"),
        ('PARAMETER stop "a" "b"', "takes one value"),
        ('PARAMETER stop ["a", "b"]', "takes one value"),
    ],
)
def test_a_quoting_mistake_that_ollama_would_read_as_text_is_refused(file, line, problem):
    file.write_text(f'FROM base\n{line}\nPARAMETER top_k 1\nTEMPLATE """{{{{ .Prompt }}}}"""\n')
    with pytest.raises(InvalidSettings, match=f"Modelfile, line 2: .*{problem}"):
        Modelfile(file)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("SYSTEM hi", "has no FROM"),
        ("FROM ./gone.gguf", "line 1: ./gone.gguf does not exist"),
        ("FROM .", "line 1: .* has no safetensors or GGUF files"),
        ("FROM nothing", "line 1: nothing is not a stored model, and .* not found"),
        ("FROM base\nFROM other", "line 2: a second FROM must name the file of an image projector"),
        ("FROM a\nFROM b\nFROM c", "line 3: a third FROM"),
        ("FROM base\nADAPTER .", "line 2: name a GGUF file"),
    ],
)
def test_a_base_or_adapter_that_cannot_be_used_stores_nothing(make, text, problem):
    with pytest.raises(InvalidSettings, match=problem):
        make("new", text)
    assert not open_store().list()


def test_an_ambiguous_base_is_refused_and_not_pulled(make, file):
    write_gguf(file.with_name("a.gguf"))
    file.write_text("FROM a.gguf")
    for name in ("twin:q4_0", "twin:q8_0"):
        CliRunner().invoke(create, [name, "-f", str(file)], catch_exceptions=False)
    with pytest.raises(InvalidSettings, match="twin:q4_0"):
        make("new", "FROM twin")


def test_the_command_reads_the_modelfile_here_and_prints_warnings(file):
    write_gguf(file.with_name("my weights.bin"))
    file.write_text('FROM "my weights.bin"\nPARAMETER num_gpu 1\nSYSTEM Hi')
    done = booster("create", "mine", cwd=file.parent)
    assert done.stdout == "Created mine:latest\n", done.stderr
    assert "Warning:" in done.stderr
    assert "num_gpu" in done.stderr
    assert open_store().find("mine").preset.system == "Hi"


def test_a_derived_model_shares_weights_and_inherits_fields(make, tmp_path):
    write_gguf(tmp_path / "a.gguf")
    base = make("base", "FROM a.gguf\nSYSTEM Hi\nPARAMETER top_k 3")
    derived = make("derived", "FROM base\nPARAMETER seed 1")
    assert derived.path == base.path
    sampling = derived.preset.sampling
    assert (derived.preset.system, sampling.top_k, sampling.seed) == ("Hi", 3, 1)


def test_a_base_may_be_in_ollamas_folder(make, tmp_path):
    data = write_gguf(tmp_path / "a.gguf")[0].read_bytes()
    install(
        tmp_path / "ollama", "registry.ollama.ai/library/theirs/latest", model=data, system="Hi"
    )
    assert make("derived", "FROM theirs").preset.system == "Hi"


def test_a_base_that_is_not_stored_is_pulled(make, registry, tmp_path):
    data = write_gguf(tmp_path / "a.gguf")[0].read_bytes()
    registry.publish("library/far:1b", model=data, system="Hi")
    assert make("derived", "FROM far:1b").preset.system == "Hi"


def test_all_parts_of_a_split_file_are_taken(make, tmp_path):
    first, *_ = write_gguf(tmp_path / "a.gguf", parts=2)
    assert make("split", f"FROM {first}").parts == 2


def test_an_adapter_is_stored_with_the_model(make, tmp_path):
    write_gguf(tmp_path / "a.gguf")
    writer = gguf.GGUFWriter(tmp_path / "lora.gguf", "llama")
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_tensor("t0.lora_a", np.ones((2, 32), np.float32))
    writer.add_tensor("t0.lora_b", np.ones((4, 2), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    (adapter,) = make("tuned", "FROM a.gguf\nADAPTER lora.gguf").adapter_paths
    assert adapter.is_relative_to(Path(os.environ["BOOSTER_HOME"]))
    assert adapter.read_bytes() == (tmp_path / "lora.gguf").read_bytes()


@pytest.mark.parametrize(
    "text", ["FROM a.bin\nFROM eyes.bin", "FROM eyes.bin\nFROM a.bin", "FROM base\nFROM eyes.bin"]
)
def test_a_second_from_gives_the_projector(make, tmp_path, text):
    write_gguf(tmp_path / "a.bin")
    eyes, base = write_projector(tmp_path / "eyes.bin"), make("base", "FROM a.bin")
    model = make("sees", text)
    assert (model.path, model.projector_path.read_bytes()) == (base.path, eyes)


def test_a_pulled_base_brings_its_projector(make, registry, tmp_path):
    data = write_gguf(tmp_path / "a.gguf")[0].read_bytes()
    eyes = write_projector(tmp_path / "eyes.gguf")
    registry.publish("library/far:1b", model=data, projector=eyes)
    assert make("derived", "FROM far:1b").projector_path.read_bytes() == eyes


@pytest.mark.parametrize(
    ("own", "branch", "lost"),
    [
        ("Qwen-Qwen2.5-7B-Instruct", "{{ if .Tools }}{{ json .Tools }}{{ end }}", "tools"),
        ("Qwen-Qwen3-0.6B", "{{ if .Think }}/think{{ end }}", "reasoning"),
        ("Qwen-Qwen2.5-7B-Instruct", "{{ if .Think }}/think{{ end }}", None),
        ("google-gemma-2-2b-it", "{{ if .Tools }}{{ json .Tools }}{{ end }}", None),
        ("Qwen-Qwen3-0.6B", "", None),
    ],
)
def test_a_translation_gives_way_only_where_it_drops_what_the_file_knows(
    make, tmp_path, own, branch, lost
):
    jinja = (llama_cpp_models() / "templates" / f"{own}.jinja").read_text(encoding="utf-8")
    write_gguf(tmp_path / "a.gguf", strings={"tokenizer.chat_template": jinja})
    template = branch + "{{ range .Messages }}{{ .Content }}{{ end }}"
    preset = make("new", f"FROM a.gguf\nTEMPLATE {template}").preset
    assert (preset.template is None) == bool(lost)
    assert [warning.split()[-1] for warning in preset.warnings] == ([lost] if lost else [])
    assert not make("plain", "FROM new\nTEMPLATE Q: {{ .Prompt }}").preset.warnings


def test_a_sentence_transformers_folder_keeps_its_modules(make):
    file = read_model_file(make("minilm", f"FROM {original_folder(MINILM)}").path)
    assert (file.task, file.trained_context) == ("embed", 256)


def test_a_safetensors_folder_is_converted(make):
    assert make("smol", f"FROM {original_folder(SMOLLM2)}", "-q", "q8_0").quant == "Q8_0"
