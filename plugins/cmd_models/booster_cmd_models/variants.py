"""The GGUF models among a source's files, and the choice of one by the tag after the colon."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from booster_core._contracts.errors import InvalidModel, InvalidRequest, ModelNotFound
from booster_core._models.names import match_name, part_names, split_part
from booster_core._models.projectors import choose_projector, not_a_model
from booster_core._models.quants import as_quant, nominal_bits, quant_in, quant_rank
from booster_format_gguf.drafts import (
    DRAFT_PROBLEM,
    is_draft_file,
    is_named_as_draft,
    may_be_draft,
    mentions_mtp,
)
from booster_format_gguf.gguf_file import read_gguf

from .source import Source, SourceFile

# An MTP head has a few layers at most, so it is far smaller than this share of its model.
_MTP_HEAD_SHARE = 1 / 3


@dataclass(frozen=True)
class Variant:
    """One GGUF file, or the parts of a split one."""

    stem: str  # with its folder
    quant: str | None
    paths: tuple[str, ...]


class Variants:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._all = sorted(_find_variants(source), key=lambda variant: variant.paths)
        self._models = self._without_drafts()

    def labels(self) -> list[str]:
        return [self.label(variant) for variant in self._models]

    def drafts(self) -> list[str]:
        return [variant.paths[0] for variant in self._all if variant not in self._models]

    def label(self, variant: Variant) -> str:
        """What tells it from the other models: its type, or its file's name if they share that."""
        others = [other for other in self._models if other.stem != variant.stem]
        if variant.quant and all(other.quant != variant.quant for other in others):
            return variant.quant
        return variant.stem

    def tag(self, variant: Variant, wanted: str | None) -> str:
        """The tag to store it under, such that the reference that pulled it also finds it."""
        if wanted:
            # Letter case and `.gguf` make no difference to a name, so the usual spelling will do.
            typed = re.sub(r"(?i)(?<=.)\.gguf$", "", wanted)
            usual = {tag.casefold(): tag for tag in (variant.stem, variant.quant) if tag}
            return usual.get(typed.casefold(), typed)
        if self._source.chosen:
            return self.label(variant)
        name, tag = self._source.name, variant.quant or variant.stem
        # The name alone is not short for a tag that looks like a size, such as that of `7b.gguf`.
        return tag if match_name(name, [f"{name}:{tag}"]) else "latest"

    def choose(self, wanted: str | None) -> Variant | None:
        """The model that the tag asks for, or without a tag the default one."""
        best = self._best(wanted)
        # A repository holds versions of one model, but a folder may hold unrelated models.
        if len(best) > 1 and self._source.folder:
            raise InvalidRequest(
                f"{self._source.name} has several models that fit; add one of these after a "
                f"colon: {', '.join(map(self.label, best))}"
            )
        # Like llama.cpp, take the first by path. Booster has no use for an MTP head, though.
        return min(best, key=lambda variant: mentions_mtp(variant.stem), default=None)

    def notice(self, variant: Variant, wanted: str | None) -> str | None:
        """What to tell the user if other models fit the tag as well as the chosen one."""
        others = [self.label(other) for other in self._best(wanted) if other != variant]
        if not others:
            return None
        return f"choosing {variant.stem}; other tags that fit: {', '.join(others)}"

    def files(self, variant: Variant) -> list[SourceFile]:
        if missing := [path for path in variant.paths if path not in self._source.files]:
            raise ModelNotFound(f"part {missing[0]} was not found in {self._source.name}")
        return [self._source.files[path] for path in variant.paths]

    def projector(self, variant: Variant) -> SourceFile | None:
        files = self._source.files
        path = choose_projector(list(files), variant.stem, [other.stem for other in self._models])
        return files[path] if path else None

    def _best(self, wanted: str | None) -> list[Variant]:
        """The variants that fit the request equally well, in the order of their paths."""
        if self._source.chosen:
            pointed_at = [self._pointed_at(self._source.chosen)]
            matches = _matching(wanted, pointed_at, pointed_at) if wanted else pointed_at
        else:
            matches = _matching(wanted, self._models, self._all) if wanted else self._models
        for variant in matches:
            # A local file has its header at hand, which is a better judge than its name.
            if is_named_as_draft(variant.stem) and not self._source.folder:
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
            is_mtp_head = is_small and mentions_mtp(variant.stem)
            if not (is_mtp_head or may_be_draft(variant.stem)):
                models.append(variant)
        # A word that every file has is part of the model's own name.
        return models or candidates

    def _is_draft(self, variant: Variant) -> bool:
        if is_named_as_draft(variant.stem):
            return True
        if not self._source.folder or len(variant.paths) > 1:
            return False
        return is_draft_file(self._source.folder / variant.paths[0])

    def _estimate_weights(self, variant: Variant) -> float:
        """About how many weights it has, going by its size and type, or 0 if that is unknown."""
        bits, files = nominal_bits(variant.quant), self._source.files
        if not bits:
            return 0
        size_bytes = sum(files[path].size for path in variant.paths if path in files)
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
        if source.folder and not quant:
            quant = read_gguf(source.folder / path).quant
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
