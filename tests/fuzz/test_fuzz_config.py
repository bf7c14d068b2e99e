"""Config files and key files give settings or a clear error, whatever is in them."""

import json
import logging
import re
from pathlib import Path

import pytest
import yaml

from booster_config_file.deployment import Deployment
from booster_config_file.schema import ENTRIES, Config
from booster_core import InvalidSettings, ServerLimits
from booster_core._hooks.registry import Plugins
from booster_core._server.keys import KeyFile, Keys
from fuzz.harness import AWKWARD, NUMBERS, bounded, fuzz, mutate, saved
from support.sample_config import sample_config

PLUGINS = Plugins()
MODEL = "m.gguf"
SAMPLES = [
    sample_config(Path(MODEL)),
    """api_key_file: keys
limits: {body_mb: 4, drain_s: 0.5}
keep_alive: 5m
grpc_port: off
allow_origins: [http://localhost]
aliases: {"*": a}
frontends: {jobs: {max_sessions: 3}}
models:
  a: &model {path: m.gguf, context: 256, overflow: trim, tool_syntax: hermes}
  b: {<<: *model, predict: -1}
pods:
  one: {model: a, backend: llamacpp, options: {gpu_layers: 0}, drafters: {suffix: {}}}
  two: {model: b, draft_model: m.gguf, gpus: "50, 50", sampling: s}
samplings:
  s: {mirostat: 2, mirostat_ent: 3, temp: 0.7, seed: -1}
""",
]
OPTIONS = [
    name
    for kind in ("backend", "frontend", "drafter")
    for offer in PLUGINS.offers(kind).values()
    for name in [offer.name, *(offer.options.model_fields if offer.options else ())]
]
KEYS = [
    *(key for section in (Config, *ENTRIES.values()) for key in section.model_fields),
    *(*ServerLimits.model_fields, *OPTIONS),
]
SYNTAX = ["&a ", "*a", "*model", "<<: ", "!!set ", "!x ", "? ", "- ", "|\n", "---\n", "[", "]"]
SYNTAX += ["%YAML 1.1\n", "\\u0000", "\\ud800", "\\U99999999", "{PROMPT}", "<s>", "user"]


@pytest.fixture(autouse=True)
def _folder(tiny, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.ERROR)
    Path(MODEL).symlink_to(tiny)
    Path("keys").write_text("0123456789abcdef")


def read(case):
    """All that `serve` does with a config before it listens."""
    (path := Path(case[0])).write_bytes(case[1])
    deployment = Deployment({"config": path}, PLUGINS)
    deployment.keys()
    deployment.tls()
    deployment.frontend_options()
    deployment.engine()
    for place in filter(None, [deployment.folder, deployment.log]):
        assert b"\0" not in bytes(place)
    return deployment


def value(rng, depth=0):
    match rng.randrange(9 if depth < 3 else 6):
        case 0 | 1 | 2:
            return rng.choice(NUMBERS)
        case 3 | 4:
            return "".join(rng.choices([*AWKWARD, MODEL, "a"], k=rng.choice([1, 1, 2])))
        case 5:
            return rng.choice([None, True, False, 3, 1e308, float("nan"), MODEL, *OPTIONS[:3]])
        case 6:
            return [value(rng, depth + 1) for _ in range(rng.randrange(3))]
    names = rng.choices(rng.choice([KEYS, KEYS, AWKWARD]), k=rng.randrange(3))
    return {name: value(rng, depth + 1) for name in names}


def tables(table, known):
    """Each table in a config, with the keys that suit it."""
    yield table, known
    for key, inner in table.items():
        if isinstance(inner, dict) and key in ENTRIES and known is Config.model_fields:
            yield inner, AWKWARD
            for entry in filter(lambda entry: isinstance(entry, dict), inner.values()):
                yield from tables(entry, ENTRIES[key].model_fields)
        elif isinstance(inner, dict):
            yield from tables(inner, ServerLimits.model_fields if key == "limits" else OPTIONS)


TREES = [json.dumps(yaml.safe_load(sample)) for sample in SAMPLES]


def structured(rng):
    config = json.loads(rng.choice(TREES))
    for _ in range(rng.choice([1, 1, 1, 2])):
        table, known = rng.choice([*tables(config, Config.model_fields)])
        if table and rng.random() < 0.15:
            del table[rng.choice([*table])]
        elif known is AWKWARD and table:
            table[rng.choice(AWKWARD)] = rng.choice([*table.values()])
        else:
            table[rng.choice([*known])] = value(rng)
    # JSON is YAML too, and has an escape for every character.
    return rng.choice(["c.json", "c.json", "c.yaml"]), saved(rng, json.dumps(config))


def mutated(rng):
    name, samples = rng.choice([("c.yaml", SAMPLES)] * 3 + [("c.json", TREES)])
    return name, saved(rng, mutate(rng, rng.choice(samples), [*SYNTAX, *rng.sample(KEYS, 9)]))


def test_configs_with_odd_values():
    fuzz(structured, read, cases=250, accepted=0.2)


def test_mutated_configs():
    fuzz(mutated, read, cases=200, accepted=0.08)


def test_mutated_key_files_and_no_message_shows_a_key():
    secrets = ["Zq7Xk2Vw9Jp4Zq7Xk2Vw9Jp4", "Hb5Tn8Rc3Ym6Hb5Tn8Rc3Ym6"]
    sample = "# staff\nann: {}  # hers\n\n'default:{}'\n".format(*secrets)

    def check(data):
        (path := Path("keys")).write_bytes(data)
        try:
            keys = Keys((), [KeyFile(path, admin=False)])
        except InvalidSettings as error:
            message = str(error)
            if "have the same key" not in message:  # that one quotes names
                assert not any(secret[:8] in message for secret in secrets)
            raise
        assert keys.are_needed
        assert all(re.fullmatch(r"[\w.@-]*", key.tenant, re.ASCII) for key in keys.all)

    fuzz(lambda rng: saved(rng, mutate(rng, sample)), check, cases=200, accepted=0.3)


def laughs(key):
    lists = "".join(f"&a{n + 1} [{f'*a{n}, ' * 9}], " for n in range(12))
    return f"{key}: [&a0 ha, {lists}]"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.yaml", laughs("grpc_port"), "aliases expand"),
        (
            "c.yaml",
            f"a: &a {{{', '.join(map(str, range(900)))}}}\nb: [{'{<<: *a}, ' * 900}]",
            "expand",
        ),
        ("c.yaml", "id: a" + "\u2028" * 9 + "b: ]", "line 1: this is not valid YAML"),
        ("c.yaml", 'id: a\nswap: "C:\\0"', "line 2: .* not a character"),
        ("c.yaml", 'models: {"\\ud800": {}}', "not a character"),
        ("c.json", '{"api_key_file": "\\u0000"}', "not a character"),
        ("c.json", json.dumps({"samplings": dict.fromkeys(range(2000))}), "at most 1024"),
        ("c.json", '{"log": "\\ud800"}', "not a character"),
        ("c.json", '{"grpc_port": ' + "[" * 500 + "]" * 500 + "}", "nested too deeply"),
        ("c.yaml", "models: {m: {path: m.gguf, projector: ~nobody-here}}", "does not exist"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_what_once_crashed_or_hung_is_refused(name, text, message):
    with bounded(), pytest.raises(InvalidSettings, match=message):
        read((name, text.encode()))
