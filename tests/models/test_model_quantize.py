"""`booster quantize`."""

import errno
import os
import signal
from pathlib import Path

import pytest

from booster_cmd_models.quantize import quantize_to_file
from booster_core import InvalidModel, InvalidRequest, Unavailable
from support.core import read_model_file
from support.hub import write_gguf
from support.server import booster


@pytest.fixture
def folder(tmp_path):
    """A folder that holds m-F16.gguf."""
    (tmp_path / "files").mkdir()
    write_gguf(tmp_path / "files/m-F16.gguf")
    return tmp_path / "files"


@pytest.fixture
def quantize(plugins, folder):
    def run(source=folder / "m-F16.gguf", quant="Q4_K_M", output=None):
        return quantize_to_file(str(source), quant, output, plugins, lambda _: None)

    return run


@pytest.fixture
def midway(quantizer, plugins, monkeypatch):
    """Has the quantizer call a function after it has written its file."""
    toy = plugins.offers("quantizer")["toy"].factory
    write = toy.quantize
    return lambda then: monkeypatch.setattr(toy, "quantize", lambda *both: (write(*both), then()))


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_llama_cpp_writes_a_smaller_file_beside_the_original(tiny, folder):
    source = folder / "tiny.gguf"
    source.write_bytes(tiny.read_bytes())
    result = booster("quantize", source, "q8_0")
    target = folder / "tiny-Q8_0.gguf"
    assert result.stdout.startswith(f"Wrote {target} ("), result.stderr
    assert read_model_file(target).quant == "Q8_0"
    assert target.stat().st_size < source.stat().st_size


def test_the_new_type_replaces_the_old_in_the_name(quantize, quantizer, folder):
    quantize()
    assert names(folder) == ["m-F16.gguf", "m-Q4_K_M.gguf"]


def test_a_stored_models_copy_goes_to_the_working_folder(quantize, quantizer, pull, folder):
    pull(folder / "m-F16.gguf", name="acme/big:F16")
    assert quantize("big").resolve() == Path.cwd() / "big-Q4_K_M.gguf"


@pytest.mark.parametrize(("output", "written"), [("o.gguf", "o.gguf"), (".", "m-Q4_K_M.gguf")])
def test_the_output_is_a_file_or_a_folder(quantize, quantizer, output, written):
    quantize(output=Path(output))
    assert read_model_file(Path(written)).quant == "Q4_K_M"


def test_the_original_is_not_replaced(quantize, quantizer, folder):
    with pytest.raises(InvalidRequest, match="exists already"):
        quantize(output=folder / "m-F16.gguf")
    assert read_model_file(folder / "m-F16.gguf").quant == "F16"


@pytest.fixture(params=["links", "no links"])
def any_file_system(request, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if request.param == "no links":
        monkeypatch.setattr(Path, "hardlink_to", refuse)


def test_a_file_that_appears_meanwhile_is_kept(quantize, midway, folder, any_file_system):
    target = folder / "m-Q4_K_M.gguf"
    midway(lambda: target.write_text("mine"))
    with pytest.raises(InvalidRequest, match="exists already"):
        quantize()
    assert (target.read_text(), len(names(folder))) == ("mine", 2)


def test_any_file_system_gets_the_whole_file(quantize, quantizer, any_file_system):
    assert read_model_file(quantize()).quant == "Q4_K_M"


@pytest.mark.parametrize("error", [InvalidModel("a bad tensor"), KeyboardInterrupt()])
def test_a_failure_leaves_nothing(quantize, midway, folder, error):
    def fail():
        raise error

    midway(fail)
    with pytest.raises(type(error)):
        quantize()
    assert names(folder) == ["m-F16.gguf"]


def test_a_kill_leaves_nothing(quantize, midway, folder):
    midway(lambda: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises(SystemExit, match="143"):
        quantize()
    assert names(folder) == ["m-F16.gguf"]


def test_without_a_quantizer_it_says_what_to_install(quantize):
    with pytest.raises(InvalidRequest, match=r"no quantizer is installed.*install llamacpp"):
        quantize()


def test_an_unknown_type_gets_the_choices(quantize, quantizer):
    with pytest.raises(InvalidRequest, match="choose from Q4_K_M"):
        quantize(quant="Q9")


def test_quantized_weights_are_refused(quantize, quantizer):
    with pytest.raises(InvalidRequest, match="Q4_K_M already"):
        quantize(quantize())


def test_a_missing_folder_is_named(quantize, quantizer):
    with pytest.raises(Unavailable, match=r"absent/o\.gguf cannot be written: No such"):
        quantize(output=Path("absent/o.gguf"))
