"""Reads the files that came before GGUF, and describes them with GGUF's keys.

They do not name their architecture, and each has a header of its own. The right one is that under
which the vocabulary ends where a tensor of that architecture begins.
"""

import mmap
import struct
from collections import Counter
from contextlib import suppress
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from booster_core._contracts.errors import InvalidModel
from booster_core._contracts.model_file import TensorInfo

from .ggml_types import TENSOR_TYPES
from .header import AGAIN, LEGACY_MAGICS, Header, mapped

_KEYS = {
    "vocab": "vocab_size",
    "context": "context_length",
    "width": "embedding_length",
    "heads": "attention.head_count",
    "layers": "block_count",
}
_PIECE_BYTES = 1 << 12
_FILE_TYPES = {0, 1, 2, 3, *range(7, 19)}


class _Layout(NamedTuple):
    fields: str  # of four bytes each; `_` is one that only the backend needs
    embeddings: str
    names: tuple[str, ...]  # how its tensors' names begin
    layer_tensors: int
    other_tensors: int


_GPT = "vocab context width heads layers"
_UNVERSIONED = {
    "gpt2": _Layout(f"{_GPT} type again", "model/wte", ("model/",), 12, 4),
    "gptj": _Layout(
        f"{_GPT} _ type again", "transformer.wte.weight", ("transformer.", "lm_head."), 10, 5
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


def is_legacy(path: Path) -> bool:
    with suppress(OSError):  # the GGUF reader says what is wrong
        if path.is_file():
            with path.open("rb") as file:
                return file.read(4) in LEGACY_MAGICS
    return False


def read_legacy_header(path: Path, *, vocabulary: bool = False) -> Header:
    with mapped(path) as data:
        for name, layout in (_UNVERSIONED if data[:4] == b"lmgg" else _VERSIONED).items():
            reader = _Reader(path, data, layout)
            with suppress(struct.error):
                if reader.fits():
                    return reader.header(name, vocabulary=vocabulary)
    raise InvalidModel(
        f"{path} is a legacy GGML file, but is damaged or is none of GPT-2, StarCoder, GPT-J, "
        "GPT-NeoX, MPT and versioned LLaMA; get a GGUF version of the model"
    )


class _Reader:
    def __init__(self, path: Path, data: mmap.mmap, layout: _Layout) -> None:
        self.path, self.data, self.layout, self.at = path, data, layout, 4
        self.fields: dict[str, int] = {}
        self.pieces: list[bytes] = []
        self.scores: list[float] = []

    def fits(self) -> bool:
        """Read up to the first tensor."""
        names = self.layout.fields.split()
        fields = self.fields = dict(zip(names, self.numbers(f"{len(names)}I"), strict=True))
        if fields["vocab"] > 1 << 20 or fields.get("again", fields["vocab"]) != fields["vocab"]:
            return False
        for _ in range(fields["vocab"]):
            if (size := self.numbers("I")[0]) > _PIECE_BYTES:
                return False
            self.pieces.append(self.data[self.at : self.at + size])
            self.at += size
            if "version" in fields:
                self.scores += self.numbers("f")
        start, first = self.at, self.tensor()
        self.at = start
        return first is not None and first[0].startswith(self.layout.names)

    def header(self, name: str, *, vocabulary: bool) -> Header:
        fields, layout = self.fields, self.layout
        if fields.get("version", 1) not in ((1, 2, 3) if self.data[:4] == b"tjgg" else (1,)):
            raise self.damaged(f"the unknown version {fields['version']}")
        if fields["type"] % 1000 not in _FILE_TYPES:
            raise self.damaged(f"the unknown file type {fields['type']}")
        sizes = {key: fields[field] for field, key in _KEYS.items() if field in fields}
        if not all(0 < n <= 1 << 20 for n in sizes.values()) or fields["width"] % fields["heads"]:
            raise self.damaged("impossible sizes")
        tensors, parameters = self.tensors()
        # Native code leaves a tensor that the file lacks unset, and runs all the same.
        needed = fields["layers"] * layout.layer_tensors + layout.other_tensors
        if len(tensors) < needed:
            raise self.truncated(f"it has {len(tensors)} of {needed} tensors")
        embeddings = tensors.get(layout.embeddings)
        if not embeddings or embeddings.shape != (fields["vocab"], fields["width"]):
            raise self.damaged("sizes that its tensors do not have")

        keys = tensors.get("layers.0.attention.wk.weight")
        key_width = keys.shape[0] if keys else fields["width"]
        sizes["attention.head_count_kv"] = fields["heads"] * key_width // fields["width"]
        if name == "gpt2" and {b"<fim_prefix>", b"<fim-prefix>"} & set(self.pieces):
            name = "starcoder"  # which differs in nothing else
        metadata: dict[str, Any] = {f"{name}.{key}": size for key, size in sizes.items()}
        metadata["general.architecture"] = name
        if name == "llama":  # the others number their K-quants otherwise
            metadata["general.file_type"] = fields["type"]
        if vocabulary:
            pieces = self.mpt_pieces() if name == "mpt" else self.pieces
            metadata |= {"tokenizer.ggml.tokens": pieces, "tokenizer.ggml.scores": self.scores}
        return Header(metadata, parameters, len(self.data), tensors)

    def tensors(self) -> tuple[dict[str, TensorInfo], Counter[int]]:
        fields, found, parameters = self.fields, {}, Counter[int]()
        revision = fields["version"] - 1 if "version" in fields else fields["type"] // 1000
        while self.at < len(self.data):
            try:
                tensor = self.tensor()
            except struct.error:
                raise self.truncated("it ends inside a tensor's header") from None
            if not tensor or tensor[1] > 14 or tensor[1] not in TENSOR_TYPES:
                raise self.damaged("a tensor with an impossible name, shape or type")
            name, kind, shape = tensor
            type_name, block, block_bytes = TENSOR_TYPES[kind]
            # Blocks changed twice in May 2023: first their order, then the width of some scales.
            if block > 1 and revision < (2 if type_name in ("Q4_0", "Q4_1", "Q8_0") else 1):
                raise InvalidModel(
                    f"{self.path} has {type_name} weights in a layout from before May 2023, which "
                    "no backend reads; get a newer GGML or a GGUF version of the model"
                )
            if self.data[:4] == b"tjgg":
                self.at += -self.at % 32
            size = prod(shape) // block * block_bytes
            found[name] = TensorInfo(type_name, shape, self.path, self.at, size)
            parameters[kind] += prod(shape)
            self.at += size
        if self.at > len(self.data):
            raise self.truncated(f"{len(self.data):,} of at least {self.at:,} bytes")
        return found, parameters

    def tensor(self) -> tuple[str, int, tuple[int, ...]] | None:
        rank, name_bytes, kind = self.numbers("3I")
        if rank not in (1, 2) or not 0 < name_bytes < 256:
            return None
        *shape, name = self.numbers(f"{rank}I{name_bytes}s")
        return name.decode(errors="replace"), kind, tuple(shape[::-1])

    def mpt_pieces(self) -> list[bytes]:
        """MPT's converter wrote each byte as the character of that number."""
        try:
            return [bytes(ord(letter) & 255 for letter in piece.decode()) for piece in self.pieces]
        except UnicodeDecodeError:
            raise self.damaged("a token that is not UTF-8") from None

    def numbers(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from("<" + layout, self.data, self.at)
        self.at += struct.calcsize("<" + layout)
        return values

    def damaged(self, what: str) -> InvalidModel:
        return InvalidModel(f"{self.path} is damaged: its header has {what}; {AGAIN}")

    def truncated(self, how: str) -> InvalidModel:
        return InvalidModel(f"{self.path} is truncated: {how}; {AGAIN}")
