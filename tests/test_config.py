import json
import re
from pathlib import Path

import pytest
import yaml

from booster_config_file.deployment import Deployment
from booster_config_file.schema import ENTRIES, Config
from booster_core import InvalidSettings, ModelNotFound, Sampling, ServerConfig
from booster_core._hooks.registry import Plugins
from support.plugins import install_plugin
from support.sample_config import sample_config
from support.server import booster
from support.tiny_models import write_tiny_model

DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture
def sample(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return sample_config(tiny)


def deploy(text, name="config.yaml", **flags):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    try:
        deployment = Deployment(flags, Plugins())
        return deployment.config, deployment.pod_settings(), deployment.frontend_options()
    finally:
        Path(name).unlink()


def test_the_sample_reads_as_it_should(sample, tiny):
    config, (pod,), frontends = deploy(sample)
    assert (config.id, config.host, config.port, config.debug) == (
        "laptop",
        "localhost",
        8080,
        False,
    )
    assert frontends["jobs"].deadline_s == 180
    assert (pod.pod, pod.name, pod.title, pod.model) == ("gpu", "small", "SmolLM2 135M", str(tiny))
    assert (pod.threads, pod.gpus, pod.batch_tokens, pod.max_tokens) == (2, (100,), 512, 1024)
    assert pod.prompt_options["user"] == "\n<|im_start|>user\n{USER}<|im_end|>"
    options = {"depth": 200, "scale": 0.97, "hi": 0.99, "lo": 0.96}
    assert pod.sampling == pod.samplings["janus"] == Sampling(sampler="janus", options=options)


def shout(text):
    return re.sub(r"(?m)^( {4}|)(\w+):", lambda key: f"{key[1]}{key[2].upper()}:", text)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: re.sub(r"(?m): ([\d.]+K?)$", r': "\1"', text),
        lambda text: text.replace("[ 100 ]", "100").replace("8K", "8 k") + "debug:\nswap: ''\n",
        lambda text: text.replace("\\", ""),
        lambda text: "---\n" + text.replace("model: small", "model: ' SMALL '") + "---\n",
        shout,
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(sample, save):
    assert deploy(save(sample))[1:] == deploy(sample)[1:]


def test_json_reads_like_yaml(sample):
    assert deploy(json.dumps(yaml.safe_load(sample), indent="\t"), "config.json") == deploy(sample)


def test_anchors_merge_and_chosen_names_keep_their_case(sample):
    text = sample.replace("  gpu:", "  Gpu: &base").replace(
        "\nmodels:", "  B_2: {<<: *base, threads: 1}\nmodels:"
    )
    assert [(pod.pod, pod.name, pod.threads) for pod in deploy(text)[1]] == [
        ("Gpu", "small", 2),
        ("B_2", "small", 1),
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("threads", "treads", "line 12: pods.gpu.treads: unknown key; did you mean 'threads'?"),
        (
            "batch: 512",
            "context: 512",
            "line 14: pods.gpu.context: unknown key; it belongs in an entry of `models`",
        ),
        (
            "model: small",
            "model: smal",
            "line 9: pods.gpu.model: `models` has no 'smal'; did you mean 'small'?",
        ),
        (
            "sampling: janus",
            "sampling: x",
            "line 11: pods.gpu.sampling: `samplings` has no 'x'; known: janus",
        ),
        (
            "context: 8K",
            "Context: lots",
            "line 20: models.small.Context: should be a number of tokens, such as",
        ),
        ("deadline", "port", "line 5: the key 'port' is given twice (first on line 3)"),
        ("deadline", "PORT", "line 5: PORT: this is the same key as 'port'"),
        ("    threads", "\tthreads", "line 12: a tab stands in"),
        ("port: 8080", "port: 99999", "line 3: port: should be less than or equal to 65535"),
        ("[ 100 ]", "[ 80, 80 ]", "line 8: pods.gpu: gpus are percents"),
        ("[ 100 ]", "[ all ]", "line 13: pods.gpu.gpus.0: should be a valid number"),
        ("hi: 0.99", "hi: 7", "line 36: samplings.janus.hi: should be less than"),
        (
            "en_US",
            "xx_XX",
            "line 24: prompts.chat: prompt format 'templates': locale: 'xx_XX' is not",
        ),
        (
            '"It is {DATE}. Answer briefly."',
            "{DATE}",
            "line 26: prompts.chat.prompt: text that begins with a brace",
        ),
        ("path: /", "path: /nowhere/", "line 19: models.small.path: /nowhere/"),
        (
            "booster.log",
            r'"C:\logs"',
            "line 4: found unknown escape character 'l'; put a Windows path in single",
        ),
        (
            "deadline: 180",
            "frontends: {jobs: {retention: 1}}",
            "line 5: frontends.jobs: frontend 'jobs' has no option",
        ),
    ],
)
def test_a_mistake_is_named_with_its_file_line_key_and_fix(sample, old, new, message):
    with pytest.raises(InvalidSettings, match=re.escape(f"config.yaml, {message}")):
        deploy(sample.replace(old, new))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("config.json", '{"port": 1, "port": 2}', "'port' is given twice"),
        ("config.json", '{"port": 1,\n}', "line 2: this is not valid JSON"),
        ("config.json", "[" * 100_000, "nested too deeply"),
        ("config.yaml", "port: &a [*a]", "refers to itself"),
        ("config.yaml", "id:\xa0a\nport: 1", "line 1: a no-break space"),
        ("config.yaml", "```yaml\nport: 1\n```", "remove the ``` lines"),
        ("config.yaml", r'id: "\UFFFFFFFF"', "is not a character"),
        ("config.yaml", r'id: "\ud83d"', "is not a character"),
        ("config.yaml", "- port", "should hold keys and values"),
        ("config.yaml", "pods: [a]", "pods: should hold keys and values"),
        ("config.yaml", "port: 1\n" * 100_000, "larger than 256 KB"),
        ("config.yaml", b"id: caf\xe9\n", "line 1: this is not UTF-8"),
    ],
    ids=range(12),
)
def test_a_broken_file_is_refused(sample, name, text, message):
    with pytest.raises(InvalidSettings, match=message):
        deploy(text, name)


def test_another_programs_config_json_is_passed_over(sample, tiny, caplog):
    assert deploy('{"model_type": "llama"}', "config.json", model=str(tiny))[1][0].name == "tiny"
    assert "none of Booster's keys" in caplog.text


def test_lost_backslashes_are_reported_by_key(sample, caplog):
    deploy(sample.replace("\\", ""))
    assert re.findall(r"prompts\.chat\.(\w+): its backslashes", caplog.text) == [
        "system",
        "user",
        "assistant",
    ]


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        (
            "{temp: 0, TopK: 0, penaltylastn: -1}",
            {"temperature": 0, "top_k": 0, "repetition_window": -1},
        ),
        (
            "{janus: 0, mirostat: 0, typicalp: 0.9, RepetitionPenalty: 1.1}",
            {"typical_p": 0.9, "repetition_penalty": 1.1},
        ),
        (
            "{mirostat: 2, mirostatent: 3, mirostatlr: 0.2}",
            {"sampler": "mirostat2", "options": {"entropy": 3, "learning_rate": 0.2}},
        ),
    ],
)
def test_a_samplings_entry_chooses_its_sampler(sample, entry, expected):
    (pod,) = deploy(f"{sample}  other: {entry}")[1]
    assert pod.samplings["other"] == Sampling(**{"sampler": "standard"} | expected)


def test_a_key_of_another_sampler_is_reported(sample, caplog):
    deploy(f"{sample}    top_k: 8\n")
    assert "samplings.janus.top_k: the sampler janus does not use it" in caplog.text


def test_the_sample_gets_no_warning(sample, caplog):
    deploy(sample.replace("8K", "512") + "frontends:\n  Jobs:\n")
    assert caplog.text == ""


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        (
            "{DATE}",
            "{date}",
            "prompts.chat.prompt: {date} is not filled in here; did you mean {DATE}?",
        ),
        ("prompt: chat", "", "prompts.chat: no pod names it"),
        ("sampling: janus", "", "samplings: no pod names one"),
        ("\nmodels:", "\nmodels:\n  spare: {path: x}", "models.spare: no pod names it"),
        ("\nprompts:", "\nprompts:\n  bare: {prompt: Hi}", "prompts.bare.user: with no `user`"),
        ("\npods:", "\npods:\n  small: {model: small}", "pods.small: requests for this name"),
    ],
)
def test_what_would_have_no_effect_gets_a_warning(sample, caplog, old, new, warning):
    deploy(sample.replace(old, new))
    assert warning in caplog.text


def test_a_sampling_flag_leaves_the_named_entries_alone(sample):
    (pod,) = deploy(sample, mirostat="2")[1]
    assert (pod.sampling.sampler, pod.samplings["janus"].sampler) == ("mirostat2", "janus")


@pytest.mark.parametrize("name", ["SMALL", "SmolLM2 135M", "gpu"])
def test_a_model_flag_may_name_an_entry_or_a_pod(sample, name):
    assert deploy(sample, model=name)[1][0].name == "small"


def test_backend_options_count_in_any_spelling_and_yield_to_flags(sample):
    text = sample.replace(
        "gpus: [ 100 ]", "options: {GPU_Layers: 9, RopeScale: 16, rope_scaling: yarn}"
    )
    (pod,) = deploy(text)[1]
    assert (pod.gpus, pod.context) == (None, 8192)
    (pod,) = deploy(text, gpus="0", options={"rope_scale": "32"})[1]
    assert pod.backend_options == {"rope_scaling": "yarn", "rope_scale": "32"}


def test_a_context_beyond_the_model_is_lowered_aloud(sample, caplog):
    assert deploy(sample)[1][0].context == 512
    assert "models.small.context: lowered to the 512" in caplog.text


def test_a_context_beyond_what_the_backend_stretches_it_to_is_lowered_to_that(sample, caplog):
    text = sample.replace("gpus: [ 100 ]", "options: {rope_scale: 2, rope_scaling: linear}")
    assert deploy(text)[1][0].context == 1024
    assert "models.small.context: lowered to the 1024" in caplog.text


def test_a_pod_whose_options_name_devices_is_not_held_to_the_cpu(sample):
    text = sample.replace("gpus: [ 100 ]", "options: {devices: '0'}")
    assert deploy(text)[1][0].gpus is None


def test_prompts_and_janus_say_which_plugin_they_need(sample):
    Path("config.yaml").write_text(sample)
    for kind, name, message in [
        ("prompt_format", "templates", "line 24: prompts.chat: .* booster install templates"),
        ("sampler", "janus", "line 33: samplings.janus.janus: .* booster install janus"),
    ]:
        plugins = Plugins()
        del plugins.offers(kind)[name]
        with pytest.raises(InvalidSettings, match=message):
            Deployment({}, plugins).pod_settings()


def test_a_pod_without_gpus_stays_on_the_cpu(sample):
    assert deploy(sample.replace("gpus: [ 100 ]", ""))[1][0].gpus == (0,)


@pytest.mark.parametrize(
    ("word", "is_on"),
    [(word, True) for word in ("true", "Yes", "y", "ON", "1", "enabled")]
    + [(word, False) for word in ("false", "No", "n", "OFF", "0", "disabled", "none")],
)
def test_every_switch_takes_the_same_words(sample, word, is_on):
    keys = ("debug", "ignore", "loose_tools")
    text = sample.replace("janus: 1", f"janus: {word}") + "".join(f"{k}: {word}\n" for k in keys)
    config, (pod,), _ = deploy(text)
    assert [getattr(config, key) for key in keys] == [is_on] * 3
    assert (pod.sampling.sampler == "janus") == is_on


@pytest.mark.parametrize("word", ["cuda", "flase", "nein", "0.0", "[]"])
def test_a_word_that_is_neither_on_nor_off_leaves_debug_off(sample, caplog, word):
    assert deploy(f"{sample}debug: {word}")[0].debug is False
    assert re.search(r"line \d+: debug: .* leaves it off", caplog.text)


def test_a_word_for_off_is_not_taken_for_a_name(sample):
    text = sample.replace("booster.log", "off").replace("threads: 2", "drafters: disabled")
    config, (pod,), _ = deploy(f"{text}grpc_port: disabled")
    assert (config.log, config.grpc_port, pod.drafters) == (None, "off", {})
    with pytest.raises(InvalidSettings, match=r"swap: .* does not turn storing off"):
        deploy(f"{sample}swap: off")


def test_a_model_flag_replaces_the_path_and_keeps_the_rest(sample, tmp_path):
    (pod,) = deploy(sample, model=str(write_tiny_model(tmp_path / "other.gguf")))[1]
    assert (pod.name, pod.aliases, pod.sampling.sampler) == ("other", ("small",), "janus")


def test_config_check_prints_what_the_file_and_all_flags_come_to(sample):
    Path("my.yaml").write_text(sample)
    flags = (
        "--seed 0 --debug --log x.log --deadline 9 --host 127.0.0.1 --port 81 "
        "--threads 1 --batch-size 64 "
        "--gpus 0 --context 256 --predict 7 --janus 0 --temp 0 "
        "--top-k 3 --top-p 0.5 --typical-p 0.6 "
        "--penalty-repeat 1.2 --penalty-last-n -1 "
        "--silent --profile --ignore --swap state --max-sessions 4"
    )
    result = booster("config", "check", "my.yaml", *flags.split())
    shown = yaml.safe_load(result.stdout)
    assert (shown["port"], shown["debug"], shown["swap"]) == (81, True, str(Path.cwd() / "state"))
    assert (
        shown["frontends"]["jobs"].items()
        >= {"deadline_s": 9, "any_id": True, "max_sessions": 4}.items()
    )
    pod = shown["pods"]["gpu"]
    assert [pod[key] for key in ("threads", "batch_tokens", "gpus", "context", "max_tokens")] == [
        1,
        64,
        [0],
        256,
        7,
    ]
    assert list(pod["sampling"].values()) == ["standard", 0, 0, 3, 0.5, 0.6, 1.2, -1]


@pytest.mark.parametrize(
    ("flags", "sampler"),
    [("--mirostat 1 --mirostat-ent 4 --mirostat-lr 0.3", "mirostat1"), ("--janus", "janus")],
)
def test_a_flag_switches_the_sampler(sample, flags, sampler):
    Path("config.yaml").write_text(
        sample.replace("janus: 1", "janus: 0") if sampler == "janus" else sample
    )
    shown = yaml.safe_load(booster("config", "check", *flags.split()).stdout)
    assert shown["pods"]["gpu"]["sampling"]["sampler"] == sampler


def test_the_example_in_the_docs_is_valid(sample, tiny):
    example = re.search(r"```yaml\n(.*?)```", (DOCS / "config.md").read_text(), re.DOTALL)[1]
    assert deploy(example.replace("SmolLM2-135M-Instruct", str(tiny)))[1][0].pod == "main"


@pytest.mark.parametrize(
    ("written", "flags", "expected"),
    [
        ("threads: 1", {}, ["suffix", "mtp"]),
        ("drafters: None", {}, []),
        ("drafters: off", {}, []),
        ("drafters: []", {}, []),
        ("Drafters: [Suffix]", {}, ["suffix"]),
        ("drafters: {suffix: {history_tokens: '0'}}", {}, ["suffix"]),
        ("draft_model: TINY", {}, ["suffix", "mtp", "model"]),
        ("draft_model: TINY", {"drafters": "none"}, []),
        ("draft_model: TINY", {"drafters": "model, suffix"}, ["model", "suffix"]),
        ("drafters: none", {"draft_model": "TINY"}, ["model"]),
    ],
)
def test_drafters_are_chosen_by_file_and_flags(sample, tiny, written, flags, expected):
    text = f"models: {{m: {{path: TINY}}}}\npods:\n  p:\n    {written}".replace("TINY", str(tiny))
    flags = {key: value.replace("TINY", str(tiny)) for key, value in flags.items()}
    assert list(deploy(text, **flags)[1][0].drafters) == expected


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("drafters: sufix", "line 4: pods.p.drafters: unknown drafter 'sufix'; installed: suffix"),
        ("drafters: model", "name it with --draft-model"),
        ("drafters: {suffix: {history: 1}}", "history_tokens"),
        ("draft_model: gone.gguf", "line 4: pods.p.draft_model: gone.gguf does not exist"),
        ("drafters: none\n    draft_model: x", "the drafters are `none`"),
    ],
)
def test_a_wrong_drafter_is_named(sample, tiny, written, message):
    with pytest.raises(InvalidSettings, match=message):
        deploy(f"models: {{m: {{path: {tiny}}}}}\npods:\n  p:\n    {written}")


def test_prefixes_go_to_the_swap_folder_within_their_caps(sample, tiny, tmp_path):
    text = f"models: {{m: {{path: {tiny}}}}}\nswap: here\nprefixDiskMB: '100'\nprefix_memory_mb: 5"
    (pod,) = deploy(text, prefix_memory_mb="0")[1]
    assert (pod.prefix_disk_mb, pod.prefix_memory_mb) == (100, 0)
    assert pod.prefix_folder == tmp_path / "here/prefixes"


def test_a_config_and_its_flags_travel_as_data_but_keys_do_not(sample, tiny):
    Path("config.yaml").write_text(sample)
    flags = {"threads": "3", "log": Path("b.log"), "api_keys": ("secret",), "allow_hosts": ("a",)}
    data = json.loads(json.dumps(Deployment(flags, Plugins()).as_data()))
    Path("config.yaml").unlink()
    assert data["flags"] == {"threads": "3", "log": str(Path.cwd() / "b.log"), "allow_hosts": ["a"]}
    config = ServerConfig.from_data(data)
    (plan,) = config.pods()
    assert (config.id, plan.name, plan.model, plan.threads) == ("laptop", "gpu", str(tiny), 3)
    assert config.settings("gpu").sampling.sampler == "janus"
    with pytest.raises(ModelNotFound):
        ServerConfig.from_data({"flags": {"model": "absent"}}).settings("default")


def test_every_key_is_documented():
    keys = {key for section in (Config, *ENTRIES.values()) for key in section.model_fields}
    assert keys <= set(re.findall(r"`(\w+)[`.]", (DOCS / "config.md").read_text()))


def test_a_pod_or_a_flag_chooses_a_prompt_format(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (
        f"models: {{m: {{path: '{tiny}'}}}}\n"
        "pods: {p: {prompt_format: templates, prompt_options: {user: '{USER}', prompt: A}}}"
    )

    def chosen(**flags):
        (pod,) = deploy(text, **flags)[1]
        return pod.prompt_format, pod.prompt_options

    assert chosen(prompt_options={"prompt": "B"}) == (
        "templates",
        {"user": "{USER}", "prompt": "B"},
    )
    assert chosen(prompt_format="chat_template") == ("chat_template", {})
    with pytest.raises(
        InvalidSettings, match="unknown prompt format 'x'; installed: chat_template"
    ):
        chosen(prompt_format="x")
    with pytest.raises(InvalidSettings, match="does not go with --chat-template"):
        chosen(prompt_format="templates", chat_template=tiny)


def test_an_entry_or_a_flag_makes_a_plugins_sampler_the_default(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = (DOCS / "plugins.md").read_text().split("```python\n")[1].partition("```")[0]
    install_plugin(tmp_path, monkeypatch, "runner_up", source=source)
    text = (
        f"models: {{m: {{path: '{tiny}'}}}}\npods: {{p: {{sampling: s}}}}\n"
        "samplings: {s: {sampler: runner_up, sampler_options: {place: 3}, seed: 1}}"
    )

    def chosen(**flags):
        return deploy(text, **flags)[1][0].sampling

    assert chosen() == Sampling(sampler="runner_up", options={"place": "3"}, seed=1)
    assert chosen(sampler_options={"place": "4"}).options == {"place": "4"}
    assert chosen(mirostat="2") == Sampling(sampler="mirostat2", seed=1)
    for flags, words in [
        ({"sampler": "absent"}, "--sampler: unknown sampler 'absent'; installed: standard"),
        ({"sampler_options": {"place": "0"}}, "--sampler-option: .*place"),
        ({"top_k": "5"}, "--top-k: the sampler runner_up has none"),
    ]:
        with pytest.raises(InvalidSettings, match=words):
            chosen(**flags)
