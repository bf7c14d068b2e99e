"""The choice between a preset's chat template and the one in the model's file."""

import re
from collections.abc import Mapping

from .._contracts.request import Preset

_OMITS = re.compile(r"\{# omits: ([a-z, ]+) #\}")
_SIGNS = {"tools": r"\btools\b", "reasoning": r"(?i)think|reasoning"}
_SET_ASIDE = "the GGUF file's own chat template is used, as the given one would lose "


def settle_template(preset: Preset, metadata: Mapping[str, object]) -> Preset:
    """Set aside a template that says it omits what the file's own template can do.

    The model was trained on its own wording of tools, and does worse with the generic one.
    """
    if preset.template is None:
        return preset
    warnings = [warning for warning in preset.warnings if not warning.startswith(_SET_ASIDE)]
    own = [str(metadata.get(f"tokenizer.chat_template{end}", "")) for end in ("", ".tool_use")]
    omitted = found[1].split(", ") if (found := _OMITS.match(preset.template)) else []
    lost = [key for key, sign in _SIGNS.items() if key in omitted and re.search(sign, "".join(own))]
    if not lost:
        return preset.model_copy(update={"warnings": tuple(warnings)})
    warnings.append(_SET_ASIDE + " and ".join(lost))
    return preset.model_copy(update={"template": None, "warnings": tuple(warnings)})
