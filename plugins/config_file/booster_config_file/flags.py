"""Command-line flags, as a layer over the config's sections."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from booster_core._contracts.errors import InvalidRequest, InvalidSettings
from booster_core._contracts.validation import parse_request

from .schema import Section

S = TypeVar("S", bound=Section)


@dataclass(frozen=True)
class Flags:
    """The flags that were given, by the name of the key that each overrides."""

    values: Mapping[str, Any]
    spellings: Mapping[str, str]

    def over(self, section: S) -> S:
        # `--model` names a file or chooses pods; it is not a pod's `model`.
        keys = (self.values.keys() & type(section).model_fields.keys()) - {"model"}
        try:
            flags = parse_request(type(section), {key: self.values[key] for key in keys})
        except InvalidRequest as error:
            flag = self.spellings[(error.field or "").partition(".")[0]]
            raise InvalidSettings(f"{flag}: {error.problem}") from None
        return section.model_copy(update={key: getattr(flags, key) for key in keys})
