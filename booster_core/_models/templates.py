"""The choice between a preset's chat template and the one in the model's file."""

import re
from collections.abc import Mapping

from .._contracts.request import Preset

_OMITS = re.compile(r"\{# omits: ([a-z, ]+) #\}")
_SET_ASIDE = "the GGUF file's own chat template is used, as the given one would lose "


def settle_template(preset: Preset, metadata: Mapping[str, object]) -> Preset:
    """Set aside a template that says it omits what the file's own template can do.

    The model was trained on its own wording of tools, and does worse with the generic one.
    """
    if preset.template is None:
        return preset
    warnings = [warning for warning in preset.warnings if not warning.startswith(_SET_ASIDE)]
    omitted = found[1].split(", ") if (found := _OMITS.match(preset.template)) else []
    lost = [one for one in _own_abilities(metadata) if one in omitted] if omitted else []
    if not lost:
        return preset.model_copy(update={"warnings": tuple(warnings)})
    warnings.append(_SET_ASIDE + " and ".join(lost))
    return preset.model_copy(update={"template": None, "warnings": tuple(warnings)})


def _own_abilities(metadata: Mapping[str, object]) -> list[str]:
    from .._templates.learned import abilities  # Jinja and llguidance are slow to import

    own = abilities(metadata)
    found = {"tools": own.knows_tools, "reasoning": own.reasoning_tags is not None}
    return [name for name, is_found in found.items() if is_found]
