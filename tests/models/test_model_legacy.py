"""The headers of legacy GGML files. The ctransformers plugin's tests run each architecture."""

import json
import struct

import numpy as np
import pytest

from booster_core import InvalidModel
from support.core import read_model_file
from support.legacy_ggml import write
from support.server import booster


def gpt2(path, *, layers=1, heads=2, width=32, file_type=1, kind=1, prefix="model/"):
    tensors = {f"{prefix}wte": np.ones((3, 32))}
    tensors |= {f"{prefix}{number}": np.ones(32) for number in range(15)}
    start = b"lmgg" + struct.pack("<7I", 3, 64, width, heads, layers, file_type, 3)
    return write(path, start, [b"a", b"\0", b"\xff"], tensors, kind=kind)


def test_the_header_is_given_in_gguf_keys(tmp_path):
    file = read_model_file(gpt2(tmp_path / "m.bin"))
    assert (file.format, file.architecture, file.trained_context) == ("ggml", "gpt2", 64)
    assert (file.metadata["gpt2.block_count"], file.metadata["gpt2.embedding_length"]) == (1, 32)
    assert file.read_tensors()["model/wte"][:2] == ("F16", (3, 32))
    assert file.read_tokenizer()["tokenizer.ggml.tokens"] == [b"a", b"\0", b"\xff"]


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ({"layers": 2}, "truncated: it has 16 of 28 tensors"),
        ({"heads": 0}, "impossible sizes"),
        ({"width": 64}, "sizes that its tensors do not have"),
        ({"file_type": 5}, "unknown file type"),
        ({"file_type": 1007, "kind": 8}, "Q8_0 weights in a layout from before May 2023"),
        ({"prefix": "encoder."}, "is none of GPT-2"),
    ],
)
def test_what_native_code_would_misread_is_refused(tmp_path, faults, message):
    with pytest.raises(InvalidModel, match=message):
        read_model_file(gpt2(tmp_path / "m.bin", **faults))


def test_a_file_cut_anywhere_is_refused(tmp_path):
    path = gpt2(tmp_path / "m.bin")
    whole = path.read_bytes()
    for size in range(0, len(whole), 7):
        path.write_bytes(whole[:size])
        with pytest.raises(InvalidModel):
            read_model_file(path)


def test_it_is_pulled_listed_and_shown(tmp_path):
    assert booster("pull", gpt2(tmp_path / "old.bin"), "--name", "old").returncode == 0
    assert json.loads(booster("list", "--json").stdout)[0]["task"] == "generate"
    facts = json.loads(booster("show", "old", "--json").stdout)
    assert (facts["format"], facts["architecture"]) == ("ggml", "gpt2")
