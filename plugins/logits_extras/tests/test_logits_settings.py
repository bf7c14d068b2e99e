"""The options as defaults: in the config, in flags and in a Modelfile's parameters."""

import pytest

from booster_api_ollama._models.modelfile import Modelfile
from booster_api_ollama._models.parameters import options_of, parse_options
from booster_config_file.deployment import Deployment
from booster_core import InvalidSettings
from booster_core._hooks.registry import Plugins
from booster_core.testing import write_tiny_model


@pytest.fixture
def default_sampling(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tiny_model(tmp_path / "tiny.gguf")
    (tmp_path / "config.yaml").write_text(
        "models: {m: {path: tiny.gguf}}\npods: {p: {sampling: s}}\n"
        "samplings: {s: {janus: 1, processor_options: "
        r'{dry_multiplier: 0.8, dry_sequence_breakers: ["\n", "no"]}}}'
    )
    return lambda **flags: Deployment(flags, Plugins()).pod_settings()[0].sampling


def test_flags_add_to_the_configs_options_beside_any_sampler(default_sampling, caplog):
    sampling = default_sampling(processor_options={"top_n_sigma": "1"})
    assert (sampling.sampler, caplog.messages) == ("janus", [])
    assert sampling.processor_options == {
        "dry_multiplier": "0.8",
        "dry_sequence_breakers": ["\n", "no"],
        "top_n_sigma": "1",
    }


@pytest.mark.parametrize(
    ("options", "words"),
    [({"dry_multiplier": "-1"}, "greater than"), ({"dry_bsae": "2"}, "did you mean 'dry_base'")],
)
def test_a_bad_flag_is_refused_before_any_model_loads(default_sampling, options, words):
    with pytest.raises(InvalidSettings, match=f"--processor-option: dry_.*{words}"):
        default_sampling(processor_options=options)


def test_a_modelfile_has_a_line_for_each_breaker(tmp_path):
    lines = 'PARAMETER dry_sequence_breakers "\n"\nPARAMETER dry_sequence_breakers :'
    (path := tmp_path / "Modelfile").write_text(f"FROM base\n{lines}")
    assert Modelfile(path).parameters == {"dry_sequence_breakers": ["\n", ":"]}


def test_a_presets_parameters_read_back():
    preset = parse_options({"dry_multiplier": 0.8, "processor_options": {"own": 1}})
    assert preset.sampling.processor_options == {"own": 1, "dry_multiplier": 0.8}
    assert parse_options(options_of(preset)) == preset
