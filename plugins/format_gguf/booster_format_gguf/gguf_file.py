"""The file format `gguf`: it joins the headers of a model's parts and corrects their metadata."""

from collections import Counter
from collections.abc import Mapping
from math import prod
from pathlib import Path
from typing import Any

from booster_core import FileFormat, InvalidModel, ModelFile, ModelNotFound, Task, TensorInfo
from booster_core._models.files import part_names
from booster_core._models.names import split_part

from .dialects import VOCABULARY_CORRECTORS, correct_keys
from .ggml_types import FILE_TYPES, TENSOR_TYPES
from .header import Header, count_parameters, is_gguf, read_header
from .problems import RANK_POOLING, find_problem, pull_advice


class GgufFormat(FileFormat):
    """Reads a GGUF model, given any of its parts."""

    def recognises(self, start: bytes) -> bool:
        return is_gguf(start)

    def read(self, path: Path) -> ModelFile:
        headers = _read_parts(path)
        parts = tuple(headers)
        metadata = headers[parts[0]].metadata
        if not isinstance(metadata.get("general.architecture"), str):
            raise InvalidModel(
                f"{parts[0]} is a GGUF file but not a model: it names no architecture"
            )
        corrections = correct_keys(metadata)
        metadata = metadata | corrections
        tensors = {name: info for part in headers.values() for name, info in part.tensors.items()}
        return GgufFile(
            path=parts[0],
            parts=parts,
            metadata=metadata,
            size_bytes=sum(header.size_bytes for header in headers.values()),
            parameters=count_parameters(tensors),
            quant=_quant(metadata, tensors),
            task=_task(metadata, tensors),
            problem=find_problem(metadata, tensors),
            is_corrected=bool(corrections),
        )


class GgufFile(ModelFile):
    """A GGUF model. Its tensor list and vocabulary are large, so they are read when asked for."""

    def replacement_advice(self) -> str:
        return pull_advice(self.architecture, self.parameters)

    def read_tensors(self) -> dict[str, TensorInfo]:
        headers = map(read_header, self.parts)
        return {name: info for header in headers for name, info in header.tensors.items()}

    def read_tokenizer(self) -> dict[str, Any]:
        header = read_header(self.path, vocabulary=True)
        metadata = header.metadata | self._corrections(header)
        return {key: value for key, value in metadata.items() if key.startswith("tokenizer.")}

    def read_corrections(self) -> dict[str, Any]:
        needs_vocabulary = self.architecture in VOCABULARY_CORRECTORS
        if not (needs_vocabulary or self.is_corrected):
            return {}
        return self._corrections(read_header(self.path, vocabulary=needs_vocabulary))

    def _corrections(self, header: Header) -> dict[str, Any]:
        keys = correct_keys(header.metadata)
        if correct_vocabulary := VOCABULARY_CORRECTORS.get(self.architecture):
            keys |= correct_vocabulary(header.metadata, self.read_tensors())
        return keys


def _read_parts(path: Path) -> dict[Path, Header]:
    """The headers of all the files of the model that `path` belongs to, in order."""
    header = read_header(path)
    count = header.metadata.get("split.count")
    if not isinstance(count, int) or count <= 1:
        return {path: header}
    stem, count_in_name = split_part(path.name)
    if count_in_name != count:
        raise InvalidModel(
            f"{path} is one of {count} parts, so its name must end like "
            f"-00001-of-{count:05}.gguf for the others to be found"
        )
    headers = {}
    for index, name in enumerate(part_names(stem, count)):
        part = path.with_name(name)
        try:
            header = headers[part] = read_header(part)
        except ModelNotFound:
            raise InvalidModel(f"part {index + 1} of {count} is missing: {part}") from None
        if header.metadata.get("split.no") != index or header.metadata.get("split.count") != count:
            raise InvalidModel(f"{part} is not part {index + 1} of {count}, whatever its name says")
    return headers


def _task(metadata: Mapping[str, Any], tensors: Mapping[str, TensorInfo]) -> Task:
    architecture = metadata["general.architecture"]
    pooling = metadata.get(f"{architecture}.pooling_type")
    if pooling == RANK_POOLING:
        return "rerank"
    if pooling:
        return "embed"
    if metadata.get(f"{architecture}.attention.causal") is not False:
        return "generate"
    has_classifier = "cls.weight" in tensors or "cls.output.weight" in tensors
    return "rerank" if has_classifier else "embed"


def _quant(metadata: Mapping[str, Any], tensors: Mapping[str, TensorInfo]) -> str:
    """The type that the header states, or else the tensor type that holds the most weights."""
    file_type = metadata.get("general.file_type")
    if isinstance(file_type, int) and file_type in FILE_TYPES:
        return FILE_TYPES[file_type]
    weights = Counter[str]()
    for tensor in tensors.values():
        weights[tensor.type] += prod(tensor.shape)
    commonest = max(weights, key=weights.__getitem__, default="unknown")
    is_known = any(commonest == name for name, _, _ in TENSOR_TYPES.values())
    return commonest if is_known else "unknown"
