"""Damaged model files are refused or described, from the reader to the sum of `booster fit`."""

import json
import os
import struct

import gguf
import numpy as np
import pytest

from booster_cmd_setup.fit_report import report
from booster_core import ModelSettings
from booster_core._contracts.backend_setup import Costs
from booster_core._hooks.registry import Plugins
from booster_core._models.backends import survey_backends
from booster_core._models.locate import ModelFiles
from booster_core._models.memory_estimate import MemoryEstimate, read_sizes
from fuzz.harness import fuzz
from support.core import locate
from support.legacy_ggml import write
from support.machines import MACHINES
from support.tiny_models import write_tiny_model

PLUGINS = Plugins()
EDGES = [0, 1, 2, 3, 4, 5, 8, 9, 31, 255, 1025, 1 << 16, 1 << 20, 1 << 23, (1 << 31) - 1]
EDGES += [1 << 31, (1 << 32) - 1, 1 << 40, 1 << 62, 1 << 63, (1 << 64) - 1]
SIZES = [
    *("block_count", "context_length", "embedding_length", "feed_forward_length", "vocab_size"),
    *("pooling_type", "expert_count", "expert_used_count", "expert_feed_forward_length"),
    *(f"attention.{key}" for key in ("head_count", "head_count_kv", "causal", "key_length")),
    *(f"attention.{key}" for key in ("sliding_window", "sliding_window_pattern", "key_length_mla")),
    *("attention.shared_kv_layers", "wkv.head_size", "shortconv.l_cache", "kda.head_dim"),
    *(f"ssm.{key}" for key in ("conv_kernel", "inner_size", "state_size", "group_count")),
    *("rope.dimension_count", "rope.scaling.type", "rope.scaling.factor"),
]
GENERAL = ["general.architecture", "general.alignment", "general.file_type", "general.type"]
GENERAL += ["split.count", "split.no", "tokenizer.ggml.tokens", "tokenizer.chat_template"]
CODES = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))


class Sample:
    """A real file, whose header is replaced in place, and where each number of that header is."""

    def __init__(self, path):
        reader = gguf.GGUFReader(path)
        self.arch = reader.fields["general.architecture"].contents()
        self.header, self.size = path.read_bytes()[: reader.data_offset], path.stat().st_size
        fields = [*reader.fields.values(), *(tensor.field for tensor in reader.tensors)]
        self.numbers = [(4, 4), (8, 8), (16, 8)]
        for field in fields[3:]:
            at = field.offset
            for part in field.parts[:7]:
                if part.itemsize > 1:
                    self.numbers += [
                        (at + n * part.itemsize, part.itemsize) for n in range(part.size)
                    ]
                at += part.nbytes
        self.tensors_at = reader.tensors[0].field.offset


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    kinds = [("llama", 0), ("llama", 2), ("gemma2", 0), ("jamba", 0)]
    return [Sample(write_tiny_model(folder / f"{a}{n}.gguf", a, experts=n)) for a, n in kinds]


@pytest.fixture
def examine(tmp_path):
    def examine(case):
        header, size, machine = case
        (path := tmp_path / "m.gguf").write_bytes(header)
        os.truncate(path, size)  # the weights are never read
        _, file = locate(str(path))
        assert all(t.offset + t.size_bytes <= size for t in file.read_tensors().values())
        file.read_tokenizer()
        settings, machine = ModelSettings(model=path), MACHINES[machine]
        estimate = MemoryEstimate(read_sizes(ModelFiles(file), settings), Costs(), settings)
        found = survey_backends(
            PLUGINS, ModelFiles(file), settings, machine.free_bytes, assumed_gpus=()
        )
        # The survey words a backend's crash as a refusal.
        assert not [error for error in found.refusals.values() if "be loaded by" in str(error)]
        json.dumps(report(file, estimate, machine, found), allow_nan=False)

    return examine


def text(data):
    return struct.pack("<Q", len(data)) + data


def typed_value(rng):
    kind = rng.choice([4, 4, 4, 10, 8, *CODES])

    def item():
        if kind == 8:
            return text(rng.choice([b"", b"llama", b"clip", b"bert", b"\xff\0", b"7"]))
        if CODES[kind] in "fd":
            return struct.pack("<" + CODES[kind], rng.choice([0, -1, 2.5, np.inf, np.nan]))
        return rng.choice(EDGES).to_bytes(8, "little")[: struct.calcsize(CODES[kind])]

    if rng.random() < 0.75:
        return struct.pack("<I", kind) + item()
    count = rng.choice([0, 1, 2, 3, 1025])
    return struct.pack("<IIQ", 9, kind, count) + b"".join(item() for _ in range(count))


def test_odd_metadata(samples, examine):
    def make(rng):
        sample, count = rng.choice(samples), rng.choice([1, 1, 2, 4])
        keys = rng.sample([*GENERAL, *(f"{sample.arch}.{key}" for key in SIZES)], count)
        added = b"".join(text(key.encode()) + typed_value(rng) for key in keys)
        header = bytearray(sample.header)
        header[sample.tensors_at : sample.tensors_at] = added  # the last of a name counts
        struct.pack_into("<Q", header, 16, struct.unpack_from("<Q", header, 16)[0] + count)
        return bytes(header), sample.size + len(added) + 32, rng.choice([*MACHINES])

    fuzz(make, examine, cases=60, accepted=0.6)


def damaged(rng, header, size, numbers):
    header = bytearray(header)
    for _ in range(rng.choice([1, 1, 2, 4])):
        if rng.random() < 0.8:
            at, width = rng.choice(numbers)
            header[at : at + width] = rng.choice(EDGES).to_bytes(8, "little")[:width]
        else:
            header[rng.randrange(len(header))] ^= 1 << rng.randrange(8)
    size = rng.choice([*[size] * 12, rng.randrange(len(header)), size - 1, size + (1 << 32)])
    return bytes(header), size, rng.choice([*MACHINES])


def test_mutated_gguf_headers(samples, examine):
    def make(rng):
        sample = rng.choice(samples)
        return damaged(rng, sample.header, sample.size, sample.numbers)

    fuzz(make, examine, cases=200, accepted=0.1)


def legacy_files(folder):
    def made(start, table, prefix, count, scores=None):
        tensors = {table: np.ones((3, 32))} | {f"{prefix}{n}": np.ones(1) for n in range(count)}
        return write(folder / "old", start, [b"a", b"b", b"c"], tensors, scores).read_bytes()

    gpt2 = b"lmgg" + struct.pack("<7I", 3, 64, 32, 2, 1, 1, 3)
    mpt = b"lmgg" + struct.pack("<8I", 32, 64, 2, 1, 3, 0, 0, 1)
    llama = b"tjgg" + struct.pack("<8I", 3, 3, 32, 256, 2, 1, 16, 1)
    return [
        made(gpt2, "model/wte", "model/", 15),
        made(mpt, "transformer.wte.weight", "transformer.", 7),
        made(llama, "tok_embeddings.weight", "layers.", 11, [1.0] * 3),
    ]


def test_mutated_legacy_headers(tmp_path, examine):
    files = legacy_files(tmp_path)

    def make(rng):
        data = rng.choice(files)
        places = [*range(4, 36, 4), *rng.sample(range(len(data) - 4), 12)]
        return damaged(rng, data, len(data), [(at, 4) for at in places])

    fuzz(make, examine, cases=200, accepted=0.08)
