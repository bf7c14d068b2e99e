import random
import struct
from pathlib import Path

import gguf
import pytest

from booster_core import InvalidModel, ModelNotFound
from booster_format_gguf.ggml_types import FILE_TYPES, TENSOR_TYPES
from support.core import read_model_file
from support.hub import write_gguf


@pytest.fixture
def path(tmp_path):
    return write_gguf(tmp_path / "m.gguf")[0]


def text(value):
    return struct.pack("<Q", len(value)) + value


def header(tensors=0, keys=0, version=3):
    return b"GGUF" + struct.pack("<IQQ", version, tensors, keys)


def test_describes_a_model(path):
    file = read_model_file(path)
    assert (file.architecture, file.quant, file.parameters) == ("llama", "F16", 6 * 4 * 32)
    assert (file.path, file.parts, file.size_bytes) == (path, (path,), path.stat().st_size)


def test_metadata_has_short_arrays_but_no_vocabulary(path):
    assert read_model_file(path).metadata == {
        "general.architecture": "llama",
        "general.file_type": 1,
        "llama.context_length": 2048,
        "llama.per_layer": [1, 2, 3],
    }


def test_keys_after_long_arrays_are_read(path):
    strings = text(b"s") + struct.pack("<IIQ", 9, 8, 5000) + text(b"token") * 5000
    floats = text(b"f") + struct.pack("<IIQ", 9, 6, 5000) + bytes(20000)
    last = text(b"general.architecture") + struct.pack("<I", 8) + text(b"x")
    path.write_bytes(header(keys=3) + strings + floats + last)
    assert read_model_file(path).metadata == {"general.architecture": "x"}


def test_type_comes_from_the_tensors_when_the_file_states_none(path):
    assert read_model_file(write_gguf(path, file_type=None)[0]).quant == "F16"


def test_unknown_tensor_type_is_not_an_error(path):
    data = write_gguf(path, file_type=None)[0].read_bytes()
    path.write_bytes(data.replace(struct.pack("<QQI", 32, 4, 1), struct.pack("<QQI", 32, 4, 200)))
    assert read_model_file(path).quant == "unknown"


def test_tensor_sizes_agree_with_the_gguf_package():
    theirs = {int(kind): (kind.name, *size) for kind, size in gguf.GGML_QUANT_SIZES.items()}
    shared = theirs.keys() & TENSOR_TYPES.keys()
    assert len(shared) > 30
    assert {kind: TENSOR_TYPES[kind] for kind in shared} == {kind: theirs[kind] for kind in shared}


def test_file_types_agree_with_the_gguf_package():
    theirs = {int(kind): kind.name.split("_", 1)[-1] for kind in gguf.LlamaFileType}
    shared = theirs.keys() & FILE_TYPES.keys()
    assert len(shared) > 30
    assert {kind: FILE_TYPES[kind] for kind in shared} == {kind: theirs[kind] for kind in shared}


BAD_FILES = {
    "is empty": b"",
    "is a web page": b"\n<!DOCTYPE html><html>",
    "git-lfs pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "is a safetensors file": text(b'{"__metadata__":{}}'),
    "legacy GGML": b"tjgg\x03\0\0\0",
    "not a GGUF file": b"PK\x03\x04",
    "GGUF version 1": header(version=1),
    "GGUF version 4": header(version=4),
    "big-endian": header(version=3 << 24),
    "ends inside its header": header(keys=1),
    "count of .* tensors": header(tensors=1 << 62),
    "count of .* metadata keys": header(keys=1 << 62),
    "count of .* bytes in one string": header(keys=1) + struct.pack("<Q", 1 << 62),
    "count of .* array items": header(keys=1) + text(b"k") + struct.pack("<IIQ", 9, 8, 1 << 40),
    "unknown type 9": header(keys=1) + text(b"k") + struct.pack("<IIQ", 9, 9, 1),
    "empty metadata key": header(keys=9) + bytes(200),
    "alignment": header(keys=1) + text(b"general.alignment") + struct.pack("<II", 4, 0),
    "names no architecture": header(),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_bad_file_is_named_for_what_it_is(path, message):
    path.write_bytes(BAD_FILES[message])
    with pytest.raises(InvalidModel, match=f"m.gguf .*{message}"):
        read_model_file(path)


def test_missing_file(tmp_path):
    with pytest.raises(ModelNotFound, match="does not exist"):
        read_model_file(tmp_path / "none.gguf")


def test_folder(tmp_path):
    with pytest.raises(InvalidModel, match="is a folder"):
        read_model_file(tmp_path)


def test_unreadable_file(path, monkeypatch):
    def refuse(*_):  # file modes stop neither root nor Windows
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(Path, "open", refuse)
    with pytest.raises(InvalidModel, match="cannot be read: Permission denied"):
        read_model_file(path)


def test_every_truncation_is_called_truncated(path):
    for size in range(path.stat().st_size - 1, 0, -1):
        with path.open("r+b") as file:
            file.truncate(size)
        with pytest.raises(InvalidModel, match="is truncated"):
            read_model_file(path)


@pytest.mark.parametrize("seed", range(3))
def test_mutated_header_is_read_or_refused_and_nothing_else(path, seed):
    rng, original, refused = random.Random(seed), path.read_bytes(), 0
    for _ in range(500):
        data = bytearray(original)
        for _ in range(rng.randint(1, 3)):
            patch = rng.choice(
                [rng.randbytes(1), b"\xff" * 8, bytes(4), bytes([rng.randrange(14)])]
            )
            at = rng.randrange(len(data) - 6 * 256)
            data[at : at + len(patch)] = patch
        with path.open("r+b") as file:
            file.write(data)
        try:
            read_model_file(path)
        except InvalidModel:
            refused += 1
    assert 100 < refused < 500


def test_any_part_of_a_split_model_finds_the_whole(tmp_path):
    parts = write_gguf(tmp_path / "s.gguf", parts=3)
    file = read_model_file(parts[1])
    assert (file.path, file.parts, file.parameters) == (parts[0], tuple(parts), 6 * 4 * 32)


def test_missing_part_is_named(tmp_path):
    parts = write_gguf(tmp_path / "s.gguf", parts=3)
    parts[2].unlink()
    with pytest.raises(InvalidModel, match=r"part 3 of 3 is missing: .*s-00003-of-00003"):
        read_model_file(parts[0])


def test_part_under_another_parts_name_is_refused(tmp_path):
    parts = write_gguf(tmp_path / "s.gguf", parts=3)
    parts[2].write_bytes(parts[1].read_bytes())
    with pytest.raises(InvalidModel, match="is not part 3 of 3"):
        read_model_file(parts[0])


def test_renamed_part_is_told_what_name_it_needs(tmp_path):
    renamed = write_gguf(tmp_path / "s.gguf", parts=3)[0].rename(tmp_path / "mine.gguf")
    with pytest.raises(InvalidModel, match="-00001-of-00003"):
        read_model_file(renamed)
