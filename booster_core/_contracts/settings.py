"""The settings with which one model is run. The config and the flags share their types."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from .request import Overflow, Sampling
from .validation import Data, Float, Int


def _expand_k(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if text.endswith("k") and text[:-1].strip().isdecimal():
        return int(text[:-1]) * 1024
    if not text.lstrip("+-")[:1].isdecimal():
        raise ValueError(f"should be a number of tokens, such as 8192 or 8K, not {value[:40]!r}")
    return value


def _path_as_text(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


Tokens = Annotated[Int, Field(ge=1, le=2**30), BeforeValidator(_expand_k)]
"""A count of tokens; `8K` is 8192."""
Megabytes = Annotated[Int, Field(ge=0, le=2**30)]
Threads = Annotated[Int, Field(ge=1, le=512)]
Sequences = Annotated[Int, Field(ge=1, le=256)]
GpuShares = tuple[Annotated[Float, Field(ge=0, le=100)], ...]
Days = Annotated[Float, Field(gt=0)]


class ModelSettings(Data):
    """How one model is loaded and run. Where a setting is None, Booster chooses."""

    model: Annotated[str, BeforeValidator(_path_as_text)] = Field(min_length=1)
    """A GGUF file, or the name of a stored model."""
    name: str | None = Field(default=None, min_length=1)
    """What requests call the model; by default its stored name, or its file's stem."""
    title: str | None = None
    """The name that is shown to people."""
    aliases: tuple[str, ...] = ()
    """More names for the model. `*` catches every name that is otherwise unknown."""
    pod: str | None = Field(default=None, min_length=1)
    """The name of this running copy. Copies with one `name` share its load."""
    adapters: tuple[Path, ...] = ()
    """GGUF files of LoRA adapters, beside any that a stored model has."""
    projector: Path | None = None
    """The GGUF file of the vision encoder, in place of any that a stored model has."""
    mtp_head: Path | None = None
    """The GGUF file of the multi-token-prediction head, in place of any that the model has."""
    image_hosts: tuple[str, ...] = ()
    """The hosts from which images may be fetched. `*` in one matches only public addresses."""
    strict_tools: bool = True
    """If false, what cannot be enforced is only shown, and not refused, even in a `strict` tool."""
    backend: str | None = None
    backend_options: dict[str, Any] = Field(default_factory=dict)
    prompt_format: str = "chat_template"
    prompt_options: dict[str, Any] = Field(default_factory=dict)
    threads: Threads | None = None
    gpus: GpuShares | None = None
    """Percent of the model on each GPU. By default all of it, if there is a GPU."""
    context: Tokens | None = None
    """The tokens of one request, prompt and output together. `expand` may go beyond it."""
    cache_tokens: Tokens | None = None
    """The size of the KV cache that all requests share."""
    batch_tokens: Tokens = 512
    """The most tokens in one forward pass."""
    sequences: Sequences = 16
    """How many answers are generated at once."""
    max_tokens: Tokens | None = None
    """The limit for requests that set none. By default an answer may fill the context."""
    sampling: Sampling = Sampling()
    """The defaults for what requests leave unset."""
    samplings: dict[str, Sampling] = Field(default_factory=dict)
    """Settings that a request can choose by giving their name as its sampler."""
    overflow: Overflow | None = None
    truncate_inputs: bool = False
    """Cut a long input to embed or rerank, and not refuse it. A request's `truncate` wins."""
    drafters: dict[str, dict[str, Any]] = Field(default={"suffix": {}, "mtp": {}})
    """The drafters for speculative decoding, with their options, in the order they are asked."""
    hang_s: Float = Field(default=300, gt=0)
    """A worker that spends this long on one step, or on preparing one request, is killed."""
    prefix_memory_mb: Megabytes = 64
    """Memory for prefixes that have left the KV cache."""
    prefix_disk_mb: Megabytes = 4096
    """Disk space for the prefixes of all models in the folder together. 0 empties the folder."""
    prefix_days: Days = 7
    """A prefix on disk is erased when no request has used it for this long."""
    prefix_folder: Path | None = None
    """By default `prefixes` under BOOSTER_HOME."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.context and self.cache_tokens and self.cache_tokens < self.context:
            raise ValueError(
                f"a cache of {self.cache_tokens} tokens cannot hold one context of {self.context}; "
                "raise cache_tokens or lower context"
            )
        if self.gpus and sum(self.gpus) > 100.01:
            raise ValueError(f"gpus are percents of the model, but add up to {sum(self.gpus):g}")
        return self


def extra_files(settings: ModelSettings) -> tuple[Path, ...]:
    """The files that a backend loads beside the model's own."""
    return (*settings.adapters, settings.projector) if settings.projector else settings.adapters


@dataclass(frozen=True, kw_only=True)
class PodPlan:
    """The resources that a pod asks for, before its model is read."""

    name: str
    model: str
    """A path, or the name of a stored model."""
    threads: int | None
    gpus: int
    """How many GPUs the pod is told to use."""
    sequences: int
    replicas: tuple[int, int]
    """The least and the most copies of the pod that may run."""
