"""A `samplings` entry, with the flags over it, as the Engine's Sampling."""

from collections.abc import Iterable, Mapping
from typing import Any

from booster_core._contracts.errors import InvalidRequest, InvalidSettings
from booster_core._contracts.request import Sampling
from booster_core._contracts.validation import parse_request
from booster_core._hooks.registry import Plugins

from .flags import Flags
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
_MIROSTAT_ONLY = _MIROSTAT.keys() - _SHARED.keys()
# These values turn a setting off, so no sampler need have it. So does 0, for any setting but top_p.
_OFF = {"top_k": -1, "top_p": 1, "typical_p": 1, "repetition_penalty": 1}


def sampler_name(entry: SamplingEntry) -> str:
    switched = "janus" if entry.janus else entry.mirostat and f"mirostat{entry.mirostat}"
    return entry.sampler or switched or "standard"


def _keys(entry: SamplingEntry) -> dict[str, str]:
    return _KEYS.get(sampler_name(entry), _KEYS["standard"])


def unused_keys(entry: SamplingEntry) -> list[str]:
    """Files often list every sampler's keys, and switch one sampler on."""
    switches = () if entry.sampler else ("janus",) if entry.janus else ("janus", "mirostat")
    used = {*_keys(entry), "sampler", "sampler_options", *switches}
    turned_on = [key for key, value in entry if value or (key == "top_p" and value == 0)]
    return [key for key in turned_on if key not in used]


def with_flags(written: SamplingEntry, flags: Flags) -> SamplingEntry:
    """The entry with the flags over it. Raises InvalidSettings if the flags contradict each other.

    Flags override the file, so one that the file's sampler lacks brings the standard sampler.
    """
    entry = _overridden(written, flags)
    if not (lacking := _lacking_flags(entry, flags)):
        return entry
    given = flags.over(SamplingEntry())
    if given.sampler or given.sampler_options or given.janus or given.mirostat:
        raise InvalidSettings(
            f"{flags.spellings[lacking[0]]}: the sampler {sampler_name(entry)} has none; "
            "leave it out, or choose another sampler"
        )
    standard: dict[str, Any] = {"sampler": None, "sampler_options": {}, "janus": 0, "mirostat": 0}
    return entry.model_copy(update=standard)


def check_mirostat_flags(entries: Iterable[SamplingEntry], flags: Flags) -> None:
    """Mirostat's settings do not turn it on. `entries` are the pods', with the flags over them."""
    is_off_on_purpose = "mirostat" in flags.values and not flags.over(SamplingEntry()).mirostat
    is_used = any(_keys(entry) is _MIROSTAT for entry in entries)
    given = sorted(_MIROSTAT_ONLY & flags.values.keys())
    if given and not (is_used or is_off_on_purpose):
        raise InvalidSettings(
            f"{flags.spellings[given[0]]}: no model samples with Mirostat; "
            "add --mirostat 2, or leave it out"
        )


def _overridden(written: SamplingEntry, flags: Flags) -> SamplingEntry:
    # A flag that chooses a sampler puts the entry's own choice aside.
    chooses = flags.values.keys() & {"sampler", "janus", "mirostat"}
    if chooses and flags.values.get("sampler", "") != written.sampler:
        unset = {"janus": 0, "mirostat": 0} if "sampler" in chooses else {}
        written = written.model_copy(update=unset | {"sampler": None, "sampler_options": {}})
    entry = flags.over(written)
    options = written.sampler_options | entry.sampler_options
    entry = entry.model_copy(update={"sampler_options": options})
    if entry.mirostat and "mirostat" in flags.values and "janus" not in flags.values:
        entry = entry.model_copy(update={"janus": 0})
    return entry


def _lacking_flags(entry: SamplingEntry, flags: Flags) -> list[str]:
    """The keys of the flags that turn on something which the entry's sampler would not do."""
    # The penalty's window does nothing without a penalty, and Mirostat's settings may be meant
    # for another pod.
    harmless = {"penalty_last_n", *_MIROSTAT_ONLY}
    return [
        key
        for key in unused_keys(entry)
        if key in flags.values and key not in harmless and getattr(entry, key) != _OFF.get(key)
    ]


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
