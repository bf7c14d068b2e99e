"""Whole deployments, from a config file."""

import re
import uuid
from contextlib import ExitStack, closing

import pytest

from booster_config_file.deployment import Deployment
from booster_core import InvalidSettings
from booster_core._hooks.registry import Plugins
from support.sample_config import sample_config
from support.server import Server, booster, wait_until
from support.tiny_models import write_tiny_model

QUESTION = "What is the capital of France?"
SHORT = ("--predict", "12", "--seed", "1")
PROMPT = (
    r"prompt '<\|im_start\|>system\\nIt is \w+day \d+ \w+ \d{4}\. Answer briefly\.<\|im_end\|>\\n"
    r"<\|im_start\|>user\\nWhat is the capital of France\?<\|im_end\|>\\n"
    r"<\|im_start\|>assistant\\n'"
)


def chat(server, *texts, **more):
    roles = ["user", "assistant"] * len(texts)
    messages = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]
    return server.call("POST", "/v1/chat/completions", {"messages": messages, **more})[1]


@pytest.fixture(params=["clean", "backslashes-lost"])
def folder(request, smollm2, tmp_path):
    text = sample_config(smollm2)
    (tmp_path / "config.yaml").write_text(
        text if request.param == "clean" else text.replace("\\", "")
    )
    return tmp_path


def test_the_sample_serves_a_job_and_an_openai_request_through_janus(folder):
    with Server(*SHORT, command=("--server", "--debug", "--port", "0"), cwd=folder) as server:
        job = str(uuid.uuid4())
        assert (
            server.call("POST", "/jobs", {"id": job, "prompt": QUESTION})[1]["status"] == "queued"
        )
        wait_until(lambda: server.call("GET", f"/jobs/status/{job}")[1]["status"] == "finished")
        assert "Paris" in server.call("GET", f"/jobs/{job}")[1]["output"]
        assert "Paris" in chat(server, QUESTION)["choices"][0]["message"]["content"]
        assert "running on the CPU: there is no GPU" in server.log
        for log in (server.log, (folder / "booster.log").read_text()):
            assert len(re.findall(PROMPT, log)) == 2
            assert len(re.findall(r"prompt tokens .* tokens by janus in \d", log)) == 2


def test_the_sample_serves_the_terminal_through_janus(folder):
    result = booster(*SHORT, "--debug", input=QUESTION, cwd=folder)
    assert "Paris" in result.stdout
    assert re.search(PROMPT, result.stderr)
    assert "by janus" in result.stderr


def test_prompt_answers_once_and_the_log_keeps_no_text(smollm2, tmp_path):
    flags = ("--silent", "--log", tmp_path / "log", "--temp", 0, "--predict", 6)
    result = booster("--model", smollm2, "--prompt", QUESTION, *flags, input="")
    assert (result.stdout, result.stderr) == ("The capital of France is Paris\n", "")
    assert "6 tokens by standard" in (tmp_path / "log").read_text()
    assert "France" not in (tmp_path / "log").read_text()


def test_a_misspelt_placeholder_stops_even_a_silent_run(tiny, tmp_path):
    (tmp_path / "config.yaml").write_text(sample_config(tiny).replace("{USER}", "{USR}"))
    result = booster("--silent", "--prompt", QUESTION, "--predict", 1, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert re.search(r"line \d+: prompts.chat.*user.*\{USR\} is not a placeholder", result.stderr)


@pytest.fixture
def sampling(tiny, tmp_path, monkeypatch):
    """The sample's sampling under some flags. `switch` replaces its `janus: 1`."""
    monkeypatch.chdir(tmp_path)

    def sampling(switch="janus: 1", **flags):
        (tmp_path / "config.yaml").write_text(sample_config(tiny).replace("janus: 1", switch))
        deployment = Deployment(flags, Plugins())
        return deployment.pod_settings()[0].sampling

    return sampling


@pytest.mark.parametrize(
    ("switch", "key", "value"),
    [
        ("janus: 1", "top_k", 1),
        ("janus: 1", "typical_p", 0.5),
        ("sampler: janus", "repetition_penalty", 1.2),
        ("mirostat: 2", "top_p", 0),
    ],
)
def test_a_flag_that_the_files_sampler_lacks_overrides_it(sampling, caplog, switch, key, value):
    found = sampling(switch, **{key: str(value)})
    assert (found.sampler, getattr(found, key), found.options) == ("standard", value, None)
    assert "so standard is used" in caplog.text


@pytest.mark.parametrize(
    ("switch", "flags", "sampler"),
    [
        ("janus: 1", {"temperature": "0.5", "top_p": "0.9", "penalty_last_n": "64"}, "janus"),
        ("janus: 1", {"janus": "1", "top_k": "0", "repetition_penalty": "1"}, "janus"),
        ("janus: 1", {"mirostat": "0", "mirostat_ent": "5", "mirostat_lr": "0.1"}, "janus"),
        ("janus: 1", {"mirostat": "2", "top_k": "-1", "top_p": "1"}, "mirostat2"),
        ("mirostat: 2", {"mirostat_ent": "3"}, "mirostat2"),
    ],
)
def test_flags_that_the_sampler_has_or_that_are_off_keep_it(sampling, switch, flags, sampler):
    assert sampling(switch, **flags).sampler == sampler


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ({"janus": "1", "top_k": "1"}, "--top-k: the sampler janus has none"),
        ({"mirostat": "2", "top_p": "0.5"}, "--top-p: the sampler mirostat2 has none"),
        ({"sampler_options": {"lo": "0.9"}, "top_k": "1"}, "--top-k: the sampler janus"),
        ({"janus": "1", "mirostat": "2"}, "--mirostat: the sampler janus"),
        ({"mirostat_ent": "3"}, "--mirostat-ent: .* add --mirostat 2"),
    ],
)
def test_a_sampling_flag_that_could_have_no_effect_is_refused(sampling, flags, problem):
    with pytest.raises(InvalidSettings, match=problem):
        sampling(**flags)


def test_the_terminal_goes_on_past_its_context(faults, tiny):
    flags = (
        "--backend",
        "slow",
        "--context",
        64,
        "--cache-tokens",
        128,
        "--predict",
        3,
        "--profile",
    )
    result = booster("--model", tiny, *flags, "--prompt", "first", "--chat", input="more\n" * 9)
    assert len(result.stdout.splitlines()) == 10
    assert "no longer fit" in result.stderr
    assert "30 written" in result.stderr


@pytest.fixture
def pods(faults, tiny, tmp_path):
    second = write_tiny_model(tmp_path / "second.gguf")
    (tmp_path / "config.yaml").write_text(
        f"""
        pods:
          a: {{model: one, backend: slow}}
          b: {{model: one, backend: slow}}
          c: {{model: two, sampling: cold}}
        models:
          one: {{path: {tiny}}}
          two: {{path: {second}, name: Second Model, predict: 8}}
        samplings:
          cold: {{temp: 0}}
          hot: {{temp: 2}}
        aliases: {{gpt-4o: one, "*": two}}
        """
    )
    with Server(cwd=tmp_path) as server:
        yield server


def load(server):
    return [pod["running"] for pod in server.call("GET", "/stats")[1]["pods"]]


def test_pods_of_one_model_share_its_load(pods):
    with ExitStack() as stack:
        for _ in range(6):
            stack.enter_context(closing(pods.send("POST", "/completions", {"prompt": "a"})))
        wait_until(lambda: sum(load(pods)) == 6)
        assert load(pods) == [3, 3, 0]
        assert pods.call("GET", "/health")[1]["podCount"] == 3


def test_a_conversation_returns_to_the_pod_that_has_it_cached(pods):
    with closing(pods.send("POST", "/completions", {"prompt": "a", "model": "a"})):
        wait_until(lambda: load(pods) == [1, 0, 0])
        first = chat(pods, "hello", max_tokens=3)
    wait_until(lambda: load(pods) == [0, 0, 0])
    second = chat(pods, "hello", first["choices"][0]["message"]["content"], "more", max_tokens=1)
    assert (
        second["usage"]["prompt_tokens_details"]["cached_tokens"] >= first["usage"]["prompt_tokens"]
    )


def test_a_request_selects_a_model_by_any_of_its_names(pods):
    names = {
        "": "one",
        "gpt-4o": "one",
        "b": "one",
        "tiny.gguf": "one",
        "TWO": "two",
        "Second Model": "two",
        "unheard-of": "two",
    }
    assert {name: chat(pods, "x", model=name, max_tokens=1)["model"] for name in names} == names
    assert [model["id"] for model in pods.call("GET", "/models")[1]["data"]] == ["one", "two"]


def test_a_request_can_name_a_samplings_entry_or_a_sampler(pods):
    def variety(**more):
        choices = chat(pods, "x", model="two", n=4, seed=0, **more)["choices"]
        return len({choice["message"]["content"] for choice in choices})

    assert [variety(), variety(sampler="hot"), variety(sampler="hot", temperature=0)] == [1, 4, 1]
    assert variety(sampler="mirostat2") == 4
    assert "did you mean 'hot'" in chat(pods, "x", sampler="hott")["error"]["message"]


def test_an_openai_request_can_ask_for_trimming_and_is_told(pods):
    answer = chat(pods, *["x" * 50] * 21, model="two", overflow="trim")
    assert answer["dropped_messages"] > 10
    assert chat(pods, *["x" * 50] * 21, model="two")["error"]["code"] == "context_length_exceeded"
