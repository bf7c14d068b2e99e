"""The fields of a Modelfile become a Preset here, and a Preset becomes a Modelfile again.

A Preset's `notes` keep what was written: the Go `template`, the `parameters`, the `license`, and
an `unshown_system` text that the template has no place for.
"""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from booster_core import InvalidRequest, Message, Preset, parse_request

from .parameters import options_of, parse_options, parse_options_leniently
from .template import translate

_UNSHOWN = "SYSTEM has no effect, as TEMPLATE does not show it; add {{ .System }} to the template"


def make_preset(
    base: Preset | None,
    *,
    system: str | None = None,
    template: str | None = None,
    parameters: Mapping[str, object] | None = None,
    messages: Sequence[Message | Mapping[str, object]] | None = None,
    license: str | Sequence[str] | None = None,
    strict: bool = True,
) -> Preset:
    """Apply the fields on top of the base's preset. As in Ollama, an empty field is unset.

    Parameters replace the base's one by one, licences add up, and any other field replaces the
    base's whole. A field that cannot be honoured is refused. It is only a warning without
    `strict`, or if the base has it already.
    """
    base = base or Preset()
    changes: dict[str, Any] = {}
    notes = dict(base.notes)
    warnings = list(base.warnings)
    unshown_system = notes.pop("unshown_system", None)

    def replace_warnings(old: Sequence[str], new: Sequence[str]) -> None:
        warnings[:] = [*(warning for warning in warnings if warning not in old), *new]

    if messages:
        changes["messages"] = _parse_messages(messages)
    given = {name: value for name, value in (parameters or {}).items() if value is not None}
    if given:
        if strict:
            parse_options(given)
        inherited = _parameters(base)
        notes["parameters"] = inherited | given
        merged = parse_options_leniently(notes["parameters"])
        for key in ("sampling", "stop", "max_tokens", "context"):
            changes[key] = getattr(merged, key)
        replace_warnings(parse_options_leniently(inherited).warnings, merged.warnings)
    translation = translate(notes.get("template", ""))
    if template:
        base_warnings = translation.warnings
        translation = translate(template)
        if strict and translation.problem and template != notes.get("template"):
            raise InvalidRequest(
                f"TEMPLATE cannot be used, as it {translation.problem}; "
                "leave it out to use the GGUF file's own chat template",
                "template",
            )
        notes["template"] = template
        changes["template"] = translation.jinja
        replace_warnings(base_warnings, translation.warnings)
    changes["system"] = system or base.system or unshown_system
    # Booster refuses a chat whose system message the template drops. So such a system text is set
    # aside, until a derived model has a template that shows it.
    if changes["system"] and not translation.shows_system:
        if strict and system and system != unshown_system:
            raise InvalidRequest(
                "SYSTEM would never reach the model, as its TEMPLATE does not show it; "
                "add {{ .System }} to the template, or leave SYSTEM out",
                "system",
            )
        notes["unshown_system"] = changes["system"]
        changes["system"] = None
    replace_warnings([_UNSHOWN], [_UNSHOWN] if "unshown_system" in notes else [])
    licenses = [license] if isinstance(license, str) else license
    if added := [text for text in licenses or () if text]:
        notes["license"] = list(dict.fromkeys([*notes.get("license", ()), *added]))
    return base.model_copy(update={**changes, "notes": notes, "warnings": tuple(warnings)})


def describe(preset: Preset) -> dict[str, str]:
    """Return the `parameters`, `template` and `license` that `/api/show` reports."""
    lines = (f"{name:<30} {_json(value)}" for name, value in _parameter_lines(preset))
    return {
        "parameters": "\n".join(lines),
        "template": preset.notes.get("template", ""),
        "license": "\n".join(preset.notes.get("license", ())),
    }


def modelfile(name: str, preset: Preset) -> str:
    """Write a Modelfile from which `create` makes the same model again."""
    lines = [f"FROM {name}"]
    if template := preset.notes.get("template"):
        lines.append(f"TEMPLATE {_quote(template)}")
    if system := preset.system or preset.notes.get("unshown_system"):
        lines.append(f"SYSTEM {_quote(system)}")
    for key, value in _parameter_lines(preset):
        lines.append(f"PARAMETER {key} {_quote(value) if isinstance(value, str) else _json(value)}")
    lines += [f"MESSAGE {message.role} {_quote(message.content)}" for message in preset.messages]
    lines += [f"LICENSE {_quote(text)}" for text in preset.notes.get("license", ())]
    return "\n".join(lines) + "\n"


def _parse_messages(messages: Sequence[Message | Mapping[str, object]]) -> tuple[Message, ...]:
    plain: list[object] = []
    for message in messages:
        if isinstance(message, Mapping):
            for key in ("images", "tool_calls"):
                if message.get(key):
                    problem = f"a model's own messages hold only text; remove their {key}"
                    raise InvalidRequest(f"messages: {problem}", "messages")
            role, content = message.get("role"), message.get("content")
            role = role.lower() if isinstance(role, str) else role
            plain.append({"role": role, "content": "" if content is None else content})
        else:
            plain.append(message)
    return parse_request(Preset, {"messages": plain}).messages


def _parameters(preset: Preset) -> dict[str, object]:
    return dict(preset.notes.get("parameters") or options_of(preset))


def _parameter_lines(preset: Preset) -> list[tuple[str, object]]:
    return [
        (name, item)
        for name, value in sorted(_parameters(preset).items())
        for item in (value if isinstance(value, list | tuple) else [value])
    ]


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).removesuffix(".0")


def _quote(text: str) -> str:
    """Modelfiles have no escapes, so the kind of quote depends on the text."""
    if re.search(r"\s#\s", text) or text.startswith('["'):  # would look like a comment or a list
        return f'"""{text}"""'
    needs_quotes = not text or "\n" in text or text != text.strip() or text.startswith('"')
    if not needs_quotes:
        return text
    return f'"""{text}"""' if '"' in text else f'"{text}"'
