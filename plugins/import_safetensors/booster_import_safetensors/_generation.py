"""Reads generation_config.json: the end-of-sequence tokens and the sampling defaults."""

from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from ._config import Positive
from ._files import Schema, parse_optional
from ._writer import Metadata

_Probability = Annotated[float, Field(ge=0, le=1)]


class Generation(Schema):
    """The keys of generation_config.json that a GGUF file can hold."""

    eos_token_id: int | list[int] | None = None
    temperature: Annotated[float, Field(ge=0, lt=1e38)] | None = None
    top_k: Annotated[int, Field(lt=2**31)] | None = None
    top_p: _Probability | None = None
    min_p: _Probability | None = None
    repetition_penalty: Positive | None = None


def read_generation(folder: Path) -> Generation:
    return parse_optional(Generation, folder / "generation_config.json")


def sampling_metadata(generation: Generation) -> Metadata:
    values: dict[str, float | np.int32 | None] = {
        "temp": generation.temperature,
        # vLLM spells "off" as -1.
        "top_k": None if generation.top_k is None else np.int32(max(generation.top_k, 0)),
        "top_p": generation.top_p,
        "min_p": generation.min_p,
        "penalty_repeat": generation.repetition_penalty,
    }
    return {f"general.sampling.{key}": value for key, value in values.items() if value is not None}
