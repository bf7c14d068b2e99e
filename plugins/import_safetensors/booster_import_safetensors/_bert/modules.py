"""The files of sentence-transformers, which say how a BERT's outputs become one vector."""

from dataclasses import dataclass
from pathlib import Path

from gguf import PoolingType
from pydantic import Field

from booster_core import InvalidModel

from .._config import Count
from .._files import Document, parse, read_any_json, read_json, read_optional_json
from .._repository import POOLING_FILE

_POOLINGS = {"mean": PoolingType.MEAN, "cls": PoolingType.CLS, "lasttoken": PoolingType.LAST}
_OLD_MODES = {"mean_tokens": "mean", "cls_token": "cls"}


class _Module(Document):
    type: str
    path: str = ""

    @property
    def kind(self) -> str:
        """Releases move the classes about, but a repository's own class may compute anything."""
        ours = self.type.startswith("sentence_transformers.")
        return self.type.rpartition(".")[2] if ours else self.type


class _ModuleList(Document):
    module: list[_Module]


class _Pooling(Document):
    mode: str | list[str] | None = None
    flags: dict[str, bool]


class _Input(Document):
    max_seq_length: Count | None = None
    do_lower_case: bool = False


class _Usage(Document):
    prompts: dict[str, str | None] = Field(default_factory=dict)
    default_prompt_name: str | None = None
    truncate_dim: Count | None = None


@dataclass(frozen=True)
class Modules:
    pooling: PoolingType | None
    """None where no module pools."""
    max_tokens: int | None
    lowercase: bool


def read_modules(folder: Path) -> Modules:
    _check_usage(folder)
    name = "sentence_bert_config.json"
    text = parse(_Input, read_optional_json(folder / name), name)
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
    usual = ["Transformer", "Pooling", "Normalize"]
    for at, module in enumerate(modules):
        if [module.kind] != usual[at : at + 1]:
            raise _unsupported(path.name, f"a {module.kind} module in place {at + 1}")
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
    usage = parse(_Usage, read_optional_json(folder / name), name)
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
