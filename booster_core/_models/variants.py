"""The GGUF models among a source's files, and the choice of one by its type."""

import re
from collections import Counter
from dataclasses import dataclass

from .._errors import InvalidModel, InvalidRequest, ModelNotFound
from .model_file import read_model_file
from .names import part_names, split_part
from .projectors import choose_projector, not_a_model
from .source import Source, SourceFile

_QUANT = re.compile(
    r"(?<![A-Z0-9])([IT]?Q\d(?:_[A-Z0-9]{1,3})+|B?FP?(?:16|32)|(?:MX|NV)FP4)(?![A-Z0-9])"
)
# Close to four bits first, then larger, then smaller, and unquantized last.
_PREFERRED = (
    "Q4_K_M Q4_K Q4_K_XL Q4_K_S IQ4_XS IQ4_NL Q4_0 Q4_1 MXFP4 Q5_K_M Q5_K_S Q5_0 Q6_K Q8_0 "
    "Q3_K_L Q3_K_M F16 BF16"
)


@dataclass(frozen=True)
class Variant:
    stem: str  # with its folder
    quant: str | None
    paths: tuple[str, ...]


class Variants:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._all: list[Variant] = []
        found = {split_part(path): path for path in source.files if path.lower().endswith(".gguf")}
        if source.chosen:
            found[split_part(source.chosen)] = source.chosen
        for (stem, count), path in sorted(found.items()):
            quant = _quant_in(stem)
            # Models made with an importance matrix say so too, but they also name a type.
            if "mmproj" in stem.lower() or ("imatrix" in stem.lower() and not quant):
                continue
            if count > 1 and (stem, 1) in found and path != source.chosen:  # also offered whole
                continue
            paths = (path,) if count == 1 else tuple(part_names(stem, count))
            if source.folder and not quant:
                quant = read_model_file(source.folder / path).quant
            self._all.append(Variant(stem, quant, paths))

    def labels(self) -> list[str]:
        return [self.label(variant) for variant in self._all]

    def label(self, variant: Variant) -> str:
        """What follows the colon: the type, or the file's name if others share the type."""
        shared = Counter(quant for _, quant in {(v.stem, v.quant) for v in self._all})
        return variant.quant if variant.quant and shared[variant.quant] == 1 else variant.stem

    def choose(self, wanted: str | None) -> Variant | None:
        matches = self._all
        if chosen := self._source.chosen:
            matches = [variant for variant in matches if chosen in variant.paths]
            if not matches and "mmproj" in chosen.lower():
                raise not_a_model(chosen)
            if not matches:
                raise InvalidModel(f"{chosen} is a companion file, not a model that can run alone")
        if wanted:
            tag = split_part(wanted)[0].upper()
            matches = (
                [v for v in matches if tag.replace("FP16", "F16") == v.quant]
                or [v for v in matches if tag == v.stem.upper()]
                or [v for v in matches if re.search(rf"[-./]{re.escape(tag)}$", v.stem.upper())]
            )
        else:
            quants = [variant.quant for variant in matches]
            if best := next((quant for quant in _PREFERRED.split() if quant in quants), None):
                matches = [variant for variant in matches if variant.quant == best]
        if len(matches) > 1:
            raise InvalidRequest(
                f"{self._source.name} has several models that fit; add one of these after a "
                f"colon: {', '.join(map(self.label, matches))}"
            )
        return matches[0] if matches else None

    def files(self, variant: Variant) -> list[SourceFile]:
        if missing := [path for path in variant.paths if path not in self._source.files]:
            raise ModelNotFound(f"part {missing[0]} was not found in {self._source.name}")
        return [self._source.files[path] for path in variant.paths]

    def projector(self, variant: Variant) -> SourceFile | None:
        files = self._source.files
        path = choose_projector(list(files), variant.stem, [other.stem for other in self._all])
        return files[path] if path else None


def _quant_in(stem: str) -> str | None:
    found: list[str] = _QUANT.findall(stem.upper())
    # In `model-F16.Q4_0` and `model-Q4_0-F16-output` alike, the weights are not 16-bit.
    best = [quant for quant in found if "Q" in quant] or found
    return re.sub(r"FP(16|32)", r"F\1", best[-1]) if best else None
