"""Chooses a model and its companions among a source's GGUF files, by the tag after the colon.

A pull has to choose before it has any header, so it goes by names and sizes. Repositories also hold
draft files for speculative decoding, which cannot run alone and must not be taken for the model.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from booster_core import InvalidModel, InvalidRequest, ModelNotFound, Progress, match_name
from booster_core._models.files import part_names, read_model_file
from booster_core._models.names import as_quant, nominal_bits, quant_in, quant_rank, split_part
from booster_core._models.projectors import not_a_model
from booster_format_gguf.header import read_header
from booster_format_gguf.problems import DRAFT_PROBLEM, is_draft

from .disk import Report
from .source import LocalSource, Source, SourceFile

_DRAFT_PREFIXES = ("mtp-", "eagle3-", "dflash-", "dspark-")  # as llama.cpp's converter names them
_DRAFT_WORD = re.compile(r"(?i)(?<![a-z0-9])(eagle3|dflash\d*|dspark|draft)(?![a-z0-9])")
# This word marks both a multi-token-prediction (MTP) head alone and a model that includes one.
_MTP_WORD = re.compile(r"(?i)(?<![a-z0-9])mtp(?![a-z0-9])")
# An MTP head has a few layers at most, so it is far smaller than this share of its model.
_MTP_HEAD_SHARE = 1 / 3
# F16 loses nothing that matters; processors mostly lack BF16, and F32 is twice the size.
_PROJECTOR_TYPES = ("f16", "fp16", "q8_0", "bf16", "f32", "fp32")
_GENERIC_WORD = re.compile(r"mmproj|model|ggml|gguf|vision|b?fp?(16|32)|[it]?q\d(_[a-z0-9]{1,3})*")


@dataclass(frozen=True)
class Variant:
    """One GGUF file, or the parts of a split one. The `stem` includes the folder."""

    stem: str
    quant: str | None
    paths: tuple[str, ...]


class Variants:
    """The GGUF models that a source offers."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._folder = source.folder if isinstance(source, LocalSource) else None
        self._all = sorted(_find_variants(source), key=lambda variant: variant.paths)
        self._models = self._without_drafts()

    def labels(self) -> list[str]:
        return [self.label(variant) for variant in self._models]

    def drafts(self) -> list[str]:
        return [variant.paths[0] for variant in self._all if variant not in self._models]

    def label(self, variant: Variant) -> str:
        """A variant's type, or its file's name if another model has the same type."""
        others = [other for other in self._models if other.stem != variant.stem]
        if variant.quant and all(other.quant != variant.quant for other in others):
            return variant.quant
        return variant.stem

    def tag(self, variant: Variant, wanted: str | None) -> str:
        """The tag to store a variant under, so that the reference that pulled it finds it."""
        if wanted:
            # Letter case and `.gguf` make no difference to a name, so the usual spelling will do.
            typed = re.sub(r"(?i)(?<=.)\.gguf$", "", wanted)
            usual = {tag.casefold(): tag for tag in (variant.stem, variant.quant) if tag}
            return usual.get(typed.casefold(), typed)
        if self._source.chosen:
            return self.label(variant)
        name = self._source.name
        tag = variant.quant or variant.stem
        # The name alone is not short for a tag that looks like a size, such as that of `7b.gguf`.
        return tag if match_name(name, [f"{name}:{tag}"]) else "latest"

    def choose(self, wanted: str | None, progress: Report) -> Variant | None:
        """The model that the tag asks for, or without a tag the default one."""
        best = self._best(wanted)
        # A repository holds versions of one model, but a folder may hold unrelated models.
        if len(best) > 1 and self._folder:
            raise InvalidRequest(
                f"{self._source.name} has several models that fit; add one of these after a "
                f"colon: {', '.join(map(self.label, best))}"
            )
        chosen = best[0] if best else None  # the first by path, as llama.cpp takes it
        if chosen and len(best) > 1:
            others = ", ".join(self.label(other) for other in best if other != chosen)
            notice = f"choosing {chosen.stem}; other tags that fit: {others}"
            progress(Progress(stage=notice, is_notice=True))
        return chosen

    def files(self, variant: Variant) -> list[SourceFile]:
        if missing := [path for path in variant.paths if path not in self._source.files]:
            raise ModelNotFound(f"part {missing[0]} was not found in {self._source.name}")
        return [self._source.files[path] for path in variant.paths]

    def projector(self, variant: Variant) -> SourceFile | None:
        files = self._source.files
        path = choose_projector(list(files), variant.stem, [other.stem for other in self._models])
        return files[path] if path else None

    def mtp_head(self, variant: Variant) -> SourceFile | None:
        """The model's `mtp-` file that is nearest to it in name, and then in bits."""
        if _MTP_WORD.search(posixpath.basename(variant.stem)):  # the head is in the model's file
            return None
        model, models = variant.stem, [other.stem for other in self._models]
        bits = nominal_bits(variant.quant) or 8

        def rank(head: Variant) -> tuple[int, float, bool, bool]:
            is_elsewhere = posixpath.dirname(head.stem) != posixpath.dirname(model)
            other_bits = abs((nominal_bits(head.quant) or 8) - bits)
            return (
                _distance(head.stem, model),
                other_bits,
                head.quant != variant.quant,
                is_elsewhere,
            )

        heads = [
            head
            for head in self._all
            if posixpath.basename(head.stem).startswith("mtp-") and len(head.paths) == 1
            if _may_belong_to(head.stem, model, models)
        ]
        return self._source.files[min(heads, key=rank).paths[0]] if heads else None

    def _best(self, wanted: str | None) -> list[Variant]:
        """The variants that fit the request equally well, in the order of their paths."""
        if self._source.chosen:
            pointed_at = [self._pointed_at(self._source.chosen)]
            matches = _matching(wanted, pointed_at, pointed_at) if wanted else pointed_at
        else:
            matches = _matching(wanted, self._models, self._all) if wanted else self._models
        for variant in matches:
            # A local file has its header at hand, which is a better judge than its name.
            if _is_named_as_draft(variant.stem) and not self._folder:
                raise InvalidModel(f"{variant.paths[0]} cannot run: {DRAFT_PROBLEM}")
        best_rank = min((quant_rank(variant.quant) for variant in matches), default=None)
        return [variant for variant in matches if quant_rank(variant.quant) == best_rank]

    def _pointed_at(self, path: str) -> Variant:
        for variant in self._all:
            if path in variant.paths:
                return variant
        if "mmproj" in path.lower():
            raise not_a_model(path)
        raise InvalidModel(f"{path} is a companion file, not a model that can run alone")

    def _without_drafts(self) -> list[Variant]:
        candidates = [variant for variant in self._all if not self._is_draft(variant)]
        most_weights = max(map(self._estimate_weights, candidates), default=0)
        models = []
        for variant in candidates:
            is_small = 0 < self._estimate_weights(variant) < most_weights * _MTP_HEAD_SHARE
            is_mtp_head = is_small and _MTP_WORD.search(variant.stem)
            if not (is_mtp_head or _may_be_draft(variant.stem)):
                models.append(variant)
        # A word that every file has is part of the model's own name.
        return models or candidates

    def _is_draft(self, variant: Variant) -> bool:
        if _is_named_as_draft(variant.stem):
            return True
        if not self._folder or len(variant.paths) > 1:
            return False
        return is_draft_file(self._folder / variant.paths[0])

    def _estimate_weights(self, variant: Variant) -> float:
        """About how many weights a variant has, by its size and type, or 0 if that is unknown."""
        bits = nominal_bits(variant.quant)
        if not bits:
            return 0
        files = self._source.files
        size_bytes = sum(files[path].size_bytes for path in variant.paths if path in files)
        return size_bytes * 8 / (bits + 1)  # scales and unquantized tensors add about a bit


def _find_variants(source: Source) -> Iterator[Variant]:
    """Every GGUF file that is neither a projector nor an importance matrix."""
    found = {split_part(path): path for path in source.files if path.lower().endswith(".gguf")}
    if source.chosen:
        found[split_part(source.chosen)] = source.chosen
    for (stem, count), path in found.items():
        quant = quant_in(stem)
        # Models made with an importance matrix say so too, but they also name a type.
        if "mmproj" in stem.lower() or ("imatrix" in stem.lower() and not quant):
            continue
        if count > 1 and (stem, 1) in found and path != source.chosen:  # also offered whole
            continue
        paths = (path,) if count == 1 else tuple(part_names(stem, count))
        if isinstance(source, LocalSource) and not quant:
            quant = read_model_file(source.folder / path, source.plugins).quant
        yield Variant(stem, quant, paths)


def _matching(wanted: str, models: list[Variant], files: list[Variant]) -> list[Variant]:
    """What a tag asks for. Of `files`, those that are not `models` must be named in full."""
    tag = split_part(wanted)[0].upper()
    quant = as_quant(tag) or tag
    of_that_type = [model for model in models if model.quant == quant]
    named_in_full = [file for file in files if file.stem.upper() == tag]
    if of_that_type or named_in_full or as_quant(tag):
        return of_that_type or named_in_full
    # Any other tag is some whole words of a name: its last ones, such as UD-Q4_K_XL, or else any.
    words = rf"(^|[-./]){re.escape(tag)}"
    at_the_end = [model for model in models if re.search(rf"{words}$", model.stem.upper())]
    anywhere = [model for model in models if re.search(rf"{words}[-./]", model.stem.upper())]
    return at_the_end or anywhere


def _is_named_as_draft(path: str) -> bool:
    return posixpath.basename(path).startswith(_DRAFT_PREFIXES)


def _may_be_draft(path: str) -> bool:
    """Whether the path has a word that usually marks a draft file, but may be a model's own."""
    has_prefix_inside = any(prefix in posixpath.basename(path) for prefix in _DRAFT_PREFIXES)
    in_mtp_folder = "mtp" in path.lower().split("/")[:-1]
    return has_prefix_inside or in_mtp_folder or bool(_DRAFT_WORD.search(path))


def is_draft_file(path: Path) -> bool:
    """Whether the header of a file on this machine shows it to be a draft file."""
    try:
        header = read_header(path)
    except (InvalidModel, ModelNotFound):  # the damage is reported if this file is chosen
        return False
    # One part of a split model may well lack the first layer, as an MTP head does.
    return not header.is_split and is_draft(header.metadata, header.tensors)


def choose_projector(paths: Sequence[str], model: str, models: Sequence[str]) -> str | None:
    """Which of a source's `paths` is the projector for `model`, one of the source's `models`."""

    def rank(path: str) -> tuple[int, bool, int, str]:
        types = re.findall(r"b?fp?\d\d|q\d_\d", path.lower())
        places = [_PROJECTOR_TYPES.index(kind) for kind in types if kind in _PROJECTOR_TYPES]
        is_elsewhere = posixpath.dirname(path) != posixpath.dirname(model)
        place = min(places, default=len(_PROJECTOR_TYPES))
        return _distance(path, model), is_elsewhere, place, path

    fitting = [
        path
        for path in paths
        if "mmproj" in path.lower() and path.lower().endswith(".gguf")
        if _may_belong_to(path, model, models)
    ]
    return min(fitting, key=rank, default=None)


def _may_belong_to(companion: str, model: str, models: Sequence[str]) -> bool:
    """A companion file that is named after another of the models is that model's."""
    return all(_distance(companion, model) <= _distance(companion, other) for other in models)


def _distance(companion: str, model: str) -> int:
    """How many words of a companion file's path the model's path lacks."""
    return len(_words(companion) - _words(model))


def _words(path: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", _GENERIC_WORD.sub(" ", path.lower()))) - {"mtp"}
