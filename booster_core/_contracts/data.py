"""The pydantic types that requests and settings are built from."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


Int = Annotated[int, BeforeValidator(_not_boolean)]
Float = Annotated[float, BeforeValidator(_not_boolean)]
"""Numbers that refuse booleans. pydantic's own take `true`, and so YAML's `on`, for 1."""


class Data(BaseModel):
    """A frozen model that refuses unknown fields, infinity and NaN."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
