"""A `samplings` entry, with the flags over it, as the Engine's Sampling."""

from collections.abc import Mapping
from typing import Any

from .._contracts.request import Sampling
from .._errors import InvalidRequest, InvalidSettings
from .._plugins.registry import Plugins
from .._validation import parse_request
from .schema import SamplingEntry

# For each sampler, the entry's keys that it takes, and their place in a Sampling.
_SHARED = {"seed": "seed", "temperature": "temperature"}
_MIROSTAT = _SHARED | {"mirostat_ent": "options.entropy", "mirostat_lr": "options.learning_rate"}
_KEYS = {
    "janus": _SHARED
    | {"top_p": "top_p"}
    | {k: f"options.{k}" for k in ("depth", "scale", "hi", "lo")},
    "mirostat1": _MIROSTAT,
    "mirostat2": _MIROSTAT,
    "standard": _SHARED
    | {key: key for key in ("top_k", "top_p", "min_p", "typical_p", "repetition_penalty")}
    | {"penalty_last_n": "repetition_window"},
}


def sampler_name(entry: SamplingEntry) -> str:
    switched = "janus" if entry.janus else entry.mirostat and f"mirostat{entry.mirostat}"
    return entry.sampler or switched or "standard"


def _keys(entry: SamplingEntry) -> dict[str, str]:
    return _KEYS.get(sampler_name(entry), _KEYS["standard"])


def unused_keys(entry: SamplingEntry) -> list[str]:
    """Files often list every sampler's keys, and switch one sampler on."""
    switches = () if entry.sampler else ("janus",) if entry.janus else ("janus", "mirostat")
    used = {*_keys(entry), "sampler", "sampler_options", *switches}
    return [key for key, value in entry if value and key not in used]


def to_sampling(entry: SamplingEntry, plugins: Plugins) -> Sampling:
    """Raises InvalidRequest, with the entry's key at fault as its field."""
    name = sampler_name(entry)
    try:
        offer = plugins.get("sampler", name)
    except InvalidSettings as error:
        if entry.sampler:
            raise InvalidRequest(str(error), "sampler") from None
        raise InvalidRequest(f"{error}; to add it: booster install {name}", name) from None
    places = {place: key for key, place in _keys(entry).items() if getattr(entry, key) is not None}
    values: Mapping[str, Any] = {place: getattr(entry, key) for place, key in places.items()}
    options = {p.partition(".")[2]: value for p, value in values.items() if "." in p}
    plain = {place: value for place, value in values.items() if "." not in place}
    if name not in _KEYS and (honours := getattr(offer.factory, "honours", None)) is not None:
        for place in sorted(plain.keys() - {"seed", *honours}):
            raise InvalidRequest(f"the sampler {name} has none; leave it out", places[place])
    try:
        if entry.sampler_options:
            offer.parse_options(options := options | entry.sampler_options)
        elif offer.options:
            parse_request(offer.options, options)
        return parse_request(Sampling, {**plain, "sampler": name, "options": options or None})
    except InvalidSettings as error:
        raise InvalidRequest(str(error), "sampler_options") from None
    except InvalidRequest as error:
        key = places.get(error.field or "") or places.get(f"options.{error.field}")
        raise InvalidRequest(error.problem, key) from None
