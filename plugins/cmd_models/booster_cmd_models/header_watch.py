"""Stops a download as soon as the file's header shows that the model will be refused."""

from pathlib import Path

from booster_core._contracts.errors import InvalidModel
from booster_core._contracts.importer import Progress
from booster_core._models.templates import find_template_problem
from booster_format_gguf.dialects import correct_keys
from booster_format_gguf.header import Header, read_header_so_far
from booster_format_gguf.problems import find_problem
from booster_format_gguf.releases import pull_advice

from .download import partial_path
from .source import Report

# Real headers take up to about 16 MB, nearly all of it the vocabulary.
_MOST_HEADER_BYTES = 256 << 20


class HeaderWatch:
    """Stands in for the `progress` of one download, and raises InvalidModel to end it.

    It reads the download's own partial file, so a sound model costs no further request. Whatever it
    cannot judge, such as a damaged header or one part of a split model, is left to the checks of
    the whole file.
    """

    def __init__(
        self, target: Path, name: str, progress: Report, template_elsewhere: str = ""
    ) -> None:
        self._partial = partial_path(target)
        self._name = name
        self._template_elsewhere = template_elsewhere
        self._progress = progress
        self._next_try_bytes = 1
        self._is_finished = False

    def __call__(self, step: Progress) -> None:
        self._progress(step)
        if self._is_finished or step.done < self._next_try_bytes:
            return
        # Each try parses from the start, so they come at growing distances.
        self._next_try_bytes = step.done * 3 // 2
        header = read_header_so_far(self._partial)
        self._is_finished = header is not None or self._next_try_bytes > _MOST_HEADER_BYTES
        if header and (problem := self._find_problem(header)):
            raise InvalidModel(f"{self._name} cannot run: {problem}")

    def _find_problem(self, header: Header) -> str | None:
        metadata = header.metadata | correct_keys(header.metadata)
        if header.is_split or not isinstance(metadata.get("general.architecture"), str):
            return None
        advice = pull_advice(metadata["general.architecture"], header.parameters.total())
        return find_problem(metadata, header.tensors) or find_template_problem(
            self._template_elsewhere, metadata, advice
        )
