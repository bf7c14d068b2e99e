"""A model on disk, checked before any native code sees it."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from booster_core._contracts.errors import InvalidModel, ModelNotFound
from booster_core._contracts.model_file import FileFormat, ModelFile, Task, TensorInfo
from booster_core._models.names import part_names, split_part

from .dialects import ARCHITECTURES_WITH_VOCABULARY_CORRECTIONS, correct_keys, correct_vocabulary
from .ggml_types import FILE_TYPES, TENSOR_TYPES
from .header import LEGACY_MAGICS, Header, read_header
from .legacy import is_legacy, read_legacy_header
from .problems import RANK_POOLING, find_problem
from .releases import pull_advice


class GgufFormat(FileFormat):
    """The file format `gguf`."""

    def recognises(self, start: bytes) -> bool:
        return b"GGUF".startswith(start[:4]) or start[:4] in LEGACY_MAGICS

    def read(self, path: Path) -> ModelFile:
        return read_gguf(path)


class GgufFile(ModelFile):
    """A GGUF model, which may be split into several files."""

    def replacement_advice(self) -> str:
        return pull_advice(self.architecture, self.parameters)

    def read_tensors(self) -> dict[str, TensorInfo]:
        """The tensors of all parts, by name."""
        return {name: info for part in self.parts for name, info in _read(part).tensors.items()}

    def read_tokenizer(self) -> dict[str, Any]:
        """The `tokenizer.*` keys, long arrays too. Strings in an array are bytes.

        A legacy file has only `tokens`, as the text that they stand for, and `scores`.
        """
        header = _read(self.path, vocabulary=True)
        metadata = header.metadata | self._corrections(header)
        return {key: value for key, value in metadata.items() if key.startswith("tokenizer.")}

    def read_corrections(self) -> dict[str, Any]:
        """The keys whose values in the file are missing or wrong, with their right values.

        `metadata` and `read_tokenizer` include them already. A backend whose native code reads the
        file itself must pass them on. A value of type `bytes` stands for an array of bytes.
        """
        vocabulary = self.architecture in ARCHITECTURES_WITH_VOCABULARY_CORRECTIONS
        if not (vocabulary or self.is_corrected):
            return {}
        return self._corrections(_read(self.path, vocabulary=vocabulary))

    def _corrections(self, header: Header) -> dict[str, Any]:
        if self.format != "gguf":
            return {}
        keys = correct_keys(header.metadata)
        if self.architecture not in ARCHITECTURES_WITH_VOCABULARY_CORRECTIONS:
            return keys
        return keys | correct_vocabulary(header.metadata, self.read_tensors())


def read_gguf(path: str | Path) -> ModelFile:
    """Read and check a model, given any of its parts. Raises ModelNotFound or InvalidModel."""
    path = Path(path).absolute()  # not resolved: the other parts lie beside a link, not its target
    parts, headers = [path], [_read(path)]
    count = headers[0].metadata.get("split.count")
    if isinstance(count, int) and count > 1:
        stem, named_count = split_part(path.name)
        if named_count != count:
            raise InvalidModel(
                f"{path} is one of {count} parts, so its name must end like "
                f"-00001-of-{count:05}.gguf for the others to be found"
            )
        parts = [path.with_name(name) for name in part_names(stem, count)]
        headers = [_read_part(part, index, count) for index, part in enumerate(parts)]
    metadata = headers[0].metadata
    if not isinstance(metadata.get("general.architecture"), str):
        raise InvalidModel(f"{parts[0]} is a GGUF file but not a model: it names no architecture")
    is_gguf = not is_legacy(path)
    corrections = correct_keys(metadata) if is_gguf else {}
    metadata = metadata | corrections
    tensors = {name: info for header in headers for name, info in header.tensors.items()}
    parameters = sum((header.parameters for header in headers), Counter[int]())
    return GgufFile(
        path=parts[0],
        parts=tuple(parts),
        metadata=metadata,
        size_bytes=sum(header.size_bytes for header in headers),
        parameters=parameters.total(),
        quant=_quant(metadata.get("general.file_type"), parameters),
        task=_task(metadata, tensors),
        format="gguf" if is_gguf else "ggml",
        problem=find_problem(metadata, tensors),
        is_corrected=bool(corrections),
    )


def _read(path: Path, *, vocabulary: bool = False) -> Header:
    return (read_legacy_header if is_legacy(path) else read_header)(path, vocabulary=vocabulary)


def _task(metadata: Mapping[str, Any], tensors: Mapping[str, TensorInfo]) -> Task:
    architecture = metadata["general.architecture"]
    pooling = metadata.get(f"{architecture}.pooling_type")
    if pooling == RANK_POOLING:
        return "rerank"
    if pooling:
        return "embed"
    if metadata.get(f"{architecture}.attention.causal") is not False:
        return "generate"
    heads = ("cls.weight", "cls.output.weight")
    return "rerank" if any(name in tensors for name in heads) else "embed"


def _read_part(path: Path, index: int, count: int) -> Header:
    try:
        header = read_header(path)
    except ModelNotFound:
        raise InvalidModel(f"part {index + 1} of {count} is missing: {path}") from None
    if (header.metadata.get("split.no"), header.metadata.get("split.count")) != (index, count):
        raise InvalidModel(f"{path} is not part {index + 1} of {count}, whatever its name says")
    return header


def _quant(file_type: object, parameters: Counter[int]) -> str:
    if isinstance(file_type, int) and file_type in FILE_TYPES:
        return FILE_TYPES[file_type]
    kind = max(parameters, key=parameters.__getitem__, default=-1)
    return TENSOR_TYPES[kind][0] if kind in TENSOR_TYPES else "unknown"
