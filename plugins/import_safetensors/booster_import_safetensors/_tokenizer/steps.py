"""The normalizers, pre-tokenizers and post-processors of tokenizer.json."""

from pydantic import Field

from .._files import Document


class _Marker(Document):
    id: str


class _MarkerIds(Document):
    ids: list[int]


class Step(Document):
    """Any of them: each type fills in a few of the fields."""

    type: str
    normalizers: list["Step"] = Field(default_factory=list)
    pretokenizers: list["Step"] = Field(default_factory=list)
    processors: list["Step"] = Field(default_factory=list)

    pattern: dict[str, str] = Field(default_factory=dict)
    content: str | None = None
    prepend: str | None = None
    behavior: str | None = None
    invert: bool = False
    individual_digits: bool = False
    add_prefix_space: bool = True
    use_regex: bool = True
    replacement: str | None = None
    prepend_scheme: str | None = None
    split: bool = True
    precompiled_charsmap: str = ""
    clean_text: bool = True
    handle_chinese_chars: bool = True
    lowercase: bool = True
    strip_accents: bool | None = None
    single: list[dict[str, _Marker]] = Field(default_factory=list)
    pair: list[object] = Field(default_factory=list)
    special_tokens: dict[str, _MarkerIds] = Field(default_factory=dict)

    def __str__(self) -> str:
        return self.model_dump_json(exclude_unset=True)


def flatten(step: Step | None) -> list[Step]:
    if step is None:
        return []
    if step.type != "Sequence":
        return [step]
    inner = step.normalizers + step.pretokenizers + step.processors
    return [leaf for part in inner for leaf in flatten(part)]
