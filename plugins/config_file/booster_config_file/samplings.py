"""Translates an entry of `samplings` into the Engine's Sampling."""

import logging

from booster_core import InvalidRequest, InvalidSettings, Sampling, parse_request
from booster_core._hooks.registry import Plugins
from booster_core._worker.logit_processors import parse_processor_options

from . import shorthands
from .file import ConfigFile
from .flags import Flags
from .schema import SamplingEntry

logger = logging.getLogger(__name__)

# The keys that the standard sampler takes, and their Sampling field.
_STANDARD_KEYS = {
    **{key: key for key in ("seed", "temperature", "top_k", "top_p", "min_p", "typical_p")},
    "repetition_penalty": "repetition_penalty",
    "penalty_last_n": "repetition_window",
}


def read_sampling(
    file: ConfigFile, name: str | None, plugins: Plugins, flags: Flags | None = None
) -> Sampling:
    """The entry `name`, or an empty one, with any `flags` over it.

    With flags, only they get warnings: the entry got its own when it was read without them.
    """

    def where(key: str | None) -> str:
        if key and flags and key in flags:
            return flags.spelling(key)
        return file.where(".".join(part for part in ("samplings", name, key) if part))

    written = file.config.samplings[name] if name else SamplingEntry()
    entry = shorthands.with_sampling_flags(written, flags) if flags else written
    sampler, written_sampler = shorthands.sampler_of(entry), shorthands.sampler_of(written)
    if flags and sampler != written_sampler and not flags.has_any(*shorthands.SAMPLER_CHOOSERS):
        message = "%s: the sampler %s lacks a setting that a flag gives, so %s is used"
        logger.warning(message, where(None), written_sampler, sampler)
    for key in shorthands.unused_keys(entry):
        if flags is None or key in flags:
            logger.warning("%s: the sampler %s does not use it", where(key), sampler)

    try:
        offer = plugins.get("sampler", sampler)
    except InvalidSettings as error:
        chooser = "sampler" if entry.sampler else sampler
        raise InvalidSettings(f"{where(chooser)}: {error}") from None
    fields = shorthands.SWITCHED_SAMPLERS.get(sampler, _STANDARD_KEYS)
    keys = {field: key for key, field in fields.items() if getattr(entry, key) is not None}
    honours = getattr(offer.factory, "honours", None)  # known only if the factory is a class
    values, options = {}, {}
    for field, key in keys.items():
        if field.startswith("options."):
            options[field.removeprefix("options.")] = getattr(entry, key)
        elif honours is None or field in {"seed", *honours}:
            values[field] = getattr(entry, key)
        else:
            raise InvalidSettings(f"{where(key)}: the sampler {sampler} has none; leave it out")
    options |= entry.sampler_options
    if entry.processor_options:
        values["processor_options"] = entry.processor_options
        try:
            parse_processor_options(plugins, entry.processor_options)
        except InvalidRequest as error:
            problem = str(error).removeprefix("sampling.processor_options.")
            raise InvalidSettings(f"{where('processor_options')}: {problem}") from None
    try:
        if entry.sampler_options:
            offer.parse_options(options)
        elif offer.options:
            parse_request(offer.options, options)  # its error has a field, and so leads to a key
        return parse_request(Sampling, values | {"sampler": sampler, "options": options or None})
    except InvalidSettings as error:
        raise InvalidSettings(f"{where('sampler_options')}: {error}") from None
    except InvalidRequest as error:
        at_fault = keys.get(error.field or "") or keys.get(f"options.{error.field}")
        raise InvalidSettings(f"{where(at_fault)}: {error.problem}") from None
