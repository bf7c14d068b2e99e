"""The choice between a preset's chat template and the one in the model's file."""

import re
from collections.abc import Mapping

from .._contracts.request import Preset
from .._hooks.registry import Plugins

_OMITS = re.compile(r"\{# omits: ([a-z, ]+) #\}")
_SET_ASIDE = "the GGUF file's own chat template is used, as the given one would lose "


def settle_template(preset: Preset, metadata: Mapping[str, object], plugins: Plugins) -> Preset:
    """Set aside a template that says it omits what the file's own template can do.

    The model was trained on its own wording of tools, and does worse with the generic one.
    """
    if preset.template is None:
        return preset
    warnings = [warning for warning in preset.warnings if not warning.startswith(_SET_ASIDE)]
    omitted = found[1].split(", ") if (found := _OMITS.match(preset.template)) else []
    lost = [one for one in _own_abilities(metadata, plugins) if one in omitted] if omitted else []
    if not lost:
        return preset.model_copy(update={"warnings": tuple(warnings)})
    warnings.append(_SET_ASIDE + " and ".join(lost))
    return preset.model_copy(update={"template": None, "warnings": tuple(warnings)})


def find_template_problem(cause: str, metadata: Mapping[str, object], advice: str) -> str | None:
    """Why a catalog's model cannot chat, if its `template_elsewhere` gives a `cause`."""
    if not cause or metadata.get("tokenizer.chat_template"):
        return None
    return f"{cause}, and the file has no chat template to use in its place. {advice}"


def _own_abilities(metadata: Mapping[str, object], plugins: Plugins) -> list[str]:
    own = plugins.component("template_inspector").abilities(metadata)
    found = {"tools": own.knows_tools, "reasoning": own.reasoning_tags is not None}
    return [name for name, is_found in found.items() if is_found]
