"""Reads the sentence-transformers files, which say how a BERT's outputs become one vector."""

from dataclasses import dataclass
from pathlib import Path

from gguf import PoolingType
from pydantic import Field

from booster_core import InvalidModel

from ._config import Count
from ._files import Schema, parse, parse_optional, read_any_json, read_json
from ._repository import POOLING_FILE

_SUPPORTED_MODULES = {1: "Transformer", 2: "Pooling", 3: "Normalize"}  # by place in the list
_POOLINGS = {"mean": PoolingType.MEAN, "cls": PoolingType.CLS, "lasttoken": PoolingType.LAST}
_OLD_MODES = {"mean_tokens": "mean", "cls_token": "cls"}


class _Module(Schema):
    """One entry of modules.json."""

    type: str
    path: str = ""

    @property
    def kind(self) -> str:
        """The class name alone if it is the library's, whose releases move classes around."""
        is_builtin = self.type.startswith("sentence_transformers.")
        return self.type.rpartition(".")[2] if is_builtin else self.type


class _ModuleList(Schema):
    """modules.json, wrapped in an object so that an error can name the entry."""

    module: list[_Module]


class _Pooling(Schema):
    """The Pooling module's config. Newer files name a mode, and older ones set a flag for each."""

    mode: str | list[str] | None = None
    flags: dict[str, bool]


class _Input(Schema):
    """sentence_bert_config.json."""

    max_seq_length: Count | None = None
    do_lower_case: bool = False


class _Usage(Schema):
    """config_sentence_transformers.json."""

    prompts: dict[str, str | None] = Field(default_factory=dict)
    default_prompt_name: str | None = None
    truncate_dim: Count | None = None


@dataclass(frozen=True)
class Modules:
    """What the sentence-transformers files say. `pooling` is None if no module pools."""

    pooling: PoolingType | None
    max_tokens: int | None
    lowercase: bool


def read_modules(folder: Path) -> Modules:
    _check_usage(folder)
    text = parse_optional(_Input, folder / "sentence_bert_config.json")
    return Modules(_read_pooling(folder), text.max_seq_length, text.do_lower_case)


def _unsupported(name: str, feature: str) -> InvalidModel:
    return InvalidModel(
        f"{name} asks for {feature}, so the converted model would give other vectors; "
        "use a release of the model without it"
    )


def _read_pooling(folder: Path) -> PoolingType | None:
    path = folder / "modules.json"
    if not path.exists():
        return None
    modules = parse(_ModuleList, {"module": read_any_json(path)}, path.name).module
    for place, module in enumerate(modules, start=1):
        if module.kind != _SUPPORTED_MODULES.get(place):
            raise _unsupported(path.name, f"a {module.kind} module in place {place}")
    if modules and modules[0].path not in ("", "."):
        raise _unsupported(path.name, f"the weights in {modules[0].path!r}")
    if len(modules) < 2:
        return None
    name = f"{modules[1].path}/config.json"
    if not POOLING_FILE.fullmatch(name) or not (folder / name).is_file():
        raise InvalidModel(
            f"{name} is missing, and modules.json names it; "
            "add the folder 1_Pooling of the original repository"
        )
    return _pooling(read_json(folder / name), name)


def _pooling(content: dict[str, object], name: str) -> PoolingType:
    prefix = "pooling_mode_"
    flags = {key.removeprefix(prefix): on for key, on in content.items() if key.startswith(prefix)}
    # sentence-transformers takes the mean unless that flag is turned off.
    stated = {"mode": content.get("pooling_mode"), "flags": {"mean_tokens": True} | flags}
    pooling = parse(_Pooling, stated, name)
    modes = [pooling.mode] if isinstance(pooling.mode, str) else pooling.mode
    modes = modes or [_OLD_MODES.get(flag, flag) for flag, on in pooling.flags.items() if on]
    if len(modes) != 1 or modes[0] not in _POOLINGS:
        raise _unsupported(name, f"pooling by {' and '.join(modes) or 'nothing'}")
    return _POOLINGS[modes[0]]


def _check_usage(folder: Path) -> None:
    name = "config_sentence_transformers.json"
    usage = parse_optional(_Usage, folder / name)
    if prompt := usage.prompts.get(usage.default_prompt_name or ""):
        raise InvalidModel(
            f"{name} puts {prompt!r} before every text, which a GGUF file cannot; remove "
            "default_prompt_name from a local copy, and send that prompt with each text"
        )
    if usage.truncate_dim:
        raise InvalidModel(
            f"{name} cuts vectors to {usage.truncate_dim} values, which a GGUF file cannot; "
            "remove truncate_dim from a local copy, and ask for those dimensions in each request"
        )
