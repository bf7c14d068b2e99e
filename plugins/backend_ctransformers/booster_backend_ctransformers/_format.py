"""The file format `ggml`: it reads the files that came before GGUF, and gives them GGUF's keys.

A file is a magic number, some 32-bit fields, the vocabulary and then the tensors. It does not name
its architecture, and each architecture has other fields. The right layout is the one under which
the vocabulary ends where a tensor of that architecture begins.
"""

import mmap
import struct
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from booster_core import FileFormat, InvalidModel, ModelFile, TensorInfo

_GGML, _GGMF, _GGJT = b"lmgg", b"fmgg", b"tjgg"  # the magic numbers, which are little-endian
_MAX_TOKEN_BYTES = 1 << 12
_DOWNLOAD_AGAIN = "download or copy it again"

# Name, values in a block, bytes in a block.
_TENSOR_TYPES = {
    0: ("F32", 1, 4), 1: ("F16", 1, 2), 2: ("Q4_0", 32, 18), 3: ("Q4_1", 32, 20),
    6: ("Q5_0", 32, 22), 7: ("Q5_1", 32, 24), 8: ("Q8_0", 32, 34), 10: ("Q2_K", 256, 84),
    11: ("Q3_K", 256, 110), 12: ("Q4_K", 256, 144), 13: ("Q5_K", 256, 176), 14: ("Q6_K", 256, 210),
}  # fmt: skip
# A whole file's mix of tensor types. Only LLaMA numbers its K-quants in this way.
_FILE_TYPES = {
    0: "F32", 1: "F16", 2: "Q4_0", 3: "Q4_1", 7: "Q8_0", 8: "Q5_0", 9: "Q5_1", 10: "Q2_K",
    11: "Q3_K_S", 12: "Q3_K_M", 13: "Q3_K_L", 14: "Q4_K_S", 15: "Q4_K_M", 16: "Q5_K_S",
    17: "Q5_K_M", 18: "Q6_K",
}  # fmt: skip
_GGUF_KEYS = {
    "vocab": "vocab_size",
    "context": "context_length",
    "width": "embedding_length",
    "heads": "attention.head_count",
    "layers": "block_count",
}


class _Layout(NamedTuple):
    """One architecture's header and tensors. A field named `_` matters only to the library."""

    fields: str
    embeddings: str
    tensor_prefixes: tuple[str, ...]
    tensors_per_layer: int
    other_tensors: int


_GPT = "vocab context width heads layers"
_UNVERSIONED = {
    "gpt2": _Layout(f"{_GPT} type tokens", "model/wte", ("model/",), 12, 4),
    "gptj": _Layout(
        f"{_GPT} _ type tokens", "transformer.wte.weight", ("transformer.", "lm_head."), 10, 5
    ),
    "gptneox": _Layout(
        f"{_GPT} _ _ type", "gpt_neox.embed_in.weight", ("gpt_neox.", "embed_out."), 12, 4
    ),
    "mpt": _Layout(
        "width context heads layers vocab _ _ type", "transformer.wte.weight",
        ("transformer.",), 6, 2,
    ),
}  # fmt: skip
_VERSIONED = {
    "llama": _Layout(
        "version vocab width _ heads layers _ type", "tok_embeddings.weight",
        ("tok_embeddings.", "layers.", "norm.", "output."), 9, 3,
    ),
}  # fmt: skip


class GgmlFormat(FileFormat):
    """Tries each architecture's layout on a file."""

    def recognises(self, start: bytes) -> bool:
        return start[:4] in (_GGML, _GGMF, _GGJT)

    def read(self, path: Path) -> ModelFile:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            layouts = _UNVERSIONED if data[:4] == _GGML else _VERSIONED
            for architecture, layout in layouts.items():
                reader = _Reader(path, data, layout)
                with suppress(struct.error):  # a wrong layout may read past the end
                    if reader.fits():
                        return reader.model(architecture)
        raise InvalidModel(
            f"{path} is a legacy GGML file, but is damaged or is none of GPT-2, StarCoder, GPT-J, "
            "GPT-NeoX, MPT and versioned LLaMA; get a GGUF version of the model"
        )


@dataclass(frozen=True, kw_only=True)
class GgmlFile(ModelFile):
    """A legacy model. Its tokenizer has only `tokens`, as raw bytes, and `scores`."""

    tensors: dict[str, TensorInfo] = field(repr=False)
    tokens: list[bytes] = field(repr=False)
    scores: list[float] = field(repr=False)

    def read_tensors(self) -> dict[str, TensorInfo]:
        return dict(self.tensors)

    def read_tokenizer(self) -> dict[str, Any]:
        tokens = list(self.tokens)
        if self.architecture == "mpt":  # its converter wrote each byte as a character of that code
            try:
                tokens = [bytes(ord(char) & 255 for char in token.decode()) for token in tokens]
            except UnicodeDecodeError:
                raise _damaged(self.path, "a token that is not UTF-8") from None
        return {"tokenizer.ggml.tokens": tokens, "tokenizer.ggml.scores": list(self.scores)}


class _Reader:
    """A cursor that reads a memory-mapped file under one layout."""

    def __init__(self, path: Path, data: mmap.mmap, layout: _Layout) -> None:
        self.path = path
        self.data = data
        self.layout = layout
        self.at = len(_GGML)
        self.fields: dict[str, int] = {}
        self.tokens: list[bytes] = []
        self.scores: list[float] = []

    def fits(self) -> bool:
        """Read the fields and the vocabulary, and tell whether the layout's tensors follow."""
        names = self.layout.fields.split()
        self.fields = dict(zip(names, self.unpack(f"{len(names)}I"), strict=True))
        vocab = self.fields["vocab"]
        if vocab > 1 << 20 or self.fields.get("tokens", vocab) != vocab:
            return False
        for _ in range(vocab):
            (size_bytes,) = self.unpack("I")
            if size_bytes > _MAX_TOKEN_BYTES:
                return False
            self.tokens.append(self.data[self.at : self.at + size_bytes])
            self.at += size_bytes
            if "version" in self.fields:
                self.scores += self.unpack("f")
        tensors_start = self.at
        first = self.tensor_header()
        self.at = tensors_start
        return first is not None and first[0].startswith(self.layout.tensor_prefixes)

    def model(self, architecture: str) -> GgmlFile:
        """Check the fields, and read the tensors. Call this once `fits` has said yes."""
        fields = self.fields
        known_versions = (1, 2, 3) if self.data[:4] == _GGJT else (1,)
        if fields.get("version", 1) not in known_versions:
            raise _damaged(self.path, f"the unknown version {fields['version']}")
        if fields["type"] % 1000 not in _FILE_TYPES:
            raise _damaged(self.path, f"the unknown file type {fields['type']}")
        sizes = {key: fields[name] for name, key in _GGUF_KEYS.items() if name in fields}
        if not all(0 < n <= 1 << 20 for n in sizes.values()) or fields["width"] % fields["heads"]:
            raise _damaged(self.path, "impossible sizes")
        tensors = self.tensors()
        # Native code leaves a tensor that the file lacks unset, and runs all the same.
        needed = fields["layers"] * self.layout.tensors_per_layer + self.layout.other_tensors
        if len(tensors) < needed:
            raise _truncated(self.path, f"it has {len(tensors)} of {needed} tensors")
        embeddings = tensors.get(self.layout.embeddings)
        if not embeddings or embeddings.shape != (fields["vocab"], fields["width"]):
            raise _damaged(self.path, "sizes that its tensors do not have")

        key_weights = tensors.get("layers.0.attention.wk.weight")
        key_width = key_weights.shape[0] if key_weights else fields["width"]
        sizes["attention.head_count_kv"] = fields["heads"] * key_width // fields["width"]
        if architecture == "gpt2" and {b"<fim_prefix>", b"<fim-prefix>"} & set(self.tokens):
            architecture = "starcoder"  # which differs from GPT-2 in nothing else
        metadata: dict[str, Any] = {f"{architecture}.{key}": size for key, size in sizes.items()}
        metadata["general.architecture"] = architecture
        weights_by_type = Counter[str]()
        for tensor in tensors.values():
            weights_by_type[tensor.type] += prod(tensor.shape)
        quant = weights_by_type.most_common(1)[0][0]
        if architecture == "llama":
            metadata["general.file_type"] = fields["type"]
            quant = _FILE_TYPES.get(fields["type"], quant)
        return GgmlFile(
            path=self.path,
            parts=(self.path,),
            metadata=metadata,
            size_bytes=len(self.data),
            parameters=weights_by_type.total(),
            quant=quant,
            format="ggml",
            tensors=tensors,
            tokens=self.tokens,
            scores=self.scores,
        )

    def tensors(self) -> dict[str, TensorInfo]:
        # Blocks changed twice in May 2023: first their order, then the width of some scales.
        fields = self.fields
        revision = fields["version"] - 1 if "version" in fields else fields["type"] // 1000
        tensors = {}
        while self.at < len(self.data):
            try:
                header = self.tensor_header()
            except struct.error:
                raise _truncated(self.path, "it ends inside a tensor's header") from None
            if not header or header[1] not in _TENSOR_TYPES:
                raise _damaged(self.path, "a tensor with an impossible name, shape or type")
            name, kind, shape = header
            type_name, block_values, block_bytes = _TENSOR_TYPES[kind]
            needed_revision = 2 if type_name in ("Q4_0", "Q4_1", "Q8_0") else 1
            if block_values > 1 and revision < needed_revision:
                raise InvalidModel(
                    f"{self.path} has {type_name} weights in a layout from before May 2023, which "
                    "no backend reads; get a newer GGML or a GGUF version of the model"
                )
            if self.data[:4] == _GGJT:  # its weights are aligned to 32 bytes
                self.at += -self.at % 32
            size_bytes = prod(shape) // block_values * block_bytes
            tensors[name] = TensorInfo(type_name, shape, self.path, self.at, size_bytes)
            self.at += size_bytes
        if self.at > len(self.data):
            raise _truncated(self.path, f"{len(self.data):,} of at least {self.at:,} bytes")
        return tensors

    def tensor_header(self) -> tuple[str, int, tuple[int, ...]] | None:
        """The next tensor's name, type and shape, or None if these bytes cannot be a tensor."""
        rank, name_bytes, kind = self.unpack("3I")
        if rank not in (1, 2) or not 0 < name_bytes < 256:
            return None
        *shape, name = self.unpack(f"{rank}I{name_bytes}s")
        return name.decode(errors="replace"), kind, tuple(reversed(shape))

    def unpack(self, codes: str) -> tuple[Any, ...]:
        values = struct.unpack_from("<" + codes, self.data, self.at)
        self.at += struct.calcsize("<" + codes)
        return values


def _damaged(path: Path, what: str) -> InvalidModel:
    return InvalidModel(f"{path} is damaged: its header has {what}; {_DOWNLOAD_AGAIN}")


def _truncated(path: Path, how: str) -> InvalidModel:
    return InvalidModel(f"{path} is truncated: {how}; {_DOWNLOAD_AGAIN}")
