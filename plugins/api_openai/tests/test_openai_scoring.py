"""The logprobs of prompts, as evaluations read them."""

import json
import os
import subprocess

import pytest

from booster_core import Logprob, PromptLogprobs
from support.assets import GRANITE, original_folder, pull
from support.client_installs import python_with
from support.server import Server

TEXT = "Ein Café in Paris, the capital of France"
SCORING = {"echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}
QUESTIONS = [
    ("The capital of France is", ["Paris", "a kind of cheese", "Rome"]),
    ("Water boils at sea level at a temperature of", ["100 degrees Celsius", "12 kelvin", "noon"]),
    ("A spider has", ["eight legs", "two wings and a beak", "wheels"]),
    ("In Python, a function is defined with the keyword", ["def", "func", "procedure"]),
    ("Auf Deutsch sagt man am Morgen", ["Guten Morgen", "Gute Nacht 🌙", "Tschüß"]),
]


def complete(server, **body):
    status, answer = server.call("POST", "/v1/completions", body)
    assert status == 200, answer
    return answer


def tokens_of(server, text):
    return server.call("POST", "/tokenize", {"prompt": text})[1]["tokens"]


def test_an_echo_has_a_row_for_each_token_of_the_prompt_and_the_answer(server):
    answer = complete(server, prompt=TEXT, **SCORING)
    (choice,) = answer["choices"]
    table = choice["logprobs"]
    assert "".join(table["tokens"]) == choice["text"] != TEXT
    assert {len(column) for column in table.values()} == {answer["usage"]["total_tokens"]}
    assert table["token_logprobs"][0] is table["top_logprobs"][0] is None
    for token, offset in zip(table["tokens"], table["text_offset"], strict=True):
        assert choice["text"].startswith(token, offset)
    assert table["token_logprobs"][-2] == max(table["top_logprobs"][-2].values()) > -1  # France


def test_a_prompt_scores_as_it_did_when_it_was_generated(server):
    generated = complete(server, prompt="1, 2, 3,", max_tokens=4, logprobs=0, temperature=0)
    (choice,) = generated["choices"]
    scored = complete(server, prompt="1, 2, 3," + choice["text"], **SCORING | {"max_tokens": 0})
    assert scored["usage"]["completion_tokens"] == 0
    logprobs = scored["choices"][0]["logprobs"]["token_logprobs"]
    assert logprobs[-4:] == pytest.approx(choice["logprobs"]["token_logprobs"], abs=0.1)


def test_an_end_token_has_its_row_too(server):
    (end,) = tokens_of(server, server.call("GET", "/tokenizer_info")[1]["eos_token"])
    (choice,) = complete(server, prompt=TEXT, logit_bias={end: 100}, **SCORING)["choices"]
    assert (choice["text"], choice["finish_reason"]) == (TEXT, "stop")
    assert choice["logprobs"]["tokens"][-2:] == [" France", "<|im_end|>"]


def test_a_streamed_batch_has_the_rows_of_the_whole_one(server):
    prompts = [tokens_of(server, f"{TEXT}, {ending}") for ending in ("is old", "was closed today")]
    body = {"prompt": prompts, "n": 2, "seed": 1, **SCORING}
    whole = complete(server, **body)["choices"]
    data = server.fetch("POST", "/v1/completions", body | {"stream": True})[2].decode()
    chunks = [json.loads(line[6:]) for line in data.splitlines() if line.startswith("data: {")]
    assert [len(choice["logprobs"]["tokens"]) - 1 for choice in whole] == [
        len(prompt) for prompt in prompts for _ in range(2)
    ]
    for choice in whole:
        parts = [one for c in chunks for one in c["choices"] if one["index"] == choice["index"]]
        for name in ("tokens", "text_offset", "token_logprobs"):
            streamed = [cell for part in parts for cell in part["logprobs"][name]]
            assert streamed[:-1] == pytest.approx(choice["logprobs"][name][:-1], abs=0.3)


def test_vllms_prompt_logprobs_come_by_token_id_with_ranks(server):
    tokens = tokens_of(server, TEXT)
    (choice,) = complete(server, prompt=TEXT, prompt_logprobs=2, max_tokens=0)["choices"]
    assert (choice["text"], choice["logprobs"], choice["prompt_logprobs"][0]) == ("", None, None)
    for token, entry in zip(tokens[1:], choice["prompt_logprobs"][1:], strict=True):
        assert {each["rank"] for each in entry.values()} == {1, 2, entry[str(token)]["rank"]}


def test_tokens_that_the_tokenizer_put_in_front_have_the_offset_0(scripted):
    pieces = [b"<s>", b" a", b" b"] + [b"c"] * 6
    logprobs = tuple(Logprob(token=1, piece=piece, logprob=-1) for piece in pieces)
    scripted.script = [PromptLogprobs(logprobs=logprobs[:2]), PromptLogprobs(logprobs=logprobs[2:])]
    (choice,) = scripted.post("completions", {"prompt": "a bcccccc", **SCORING})["choices"]
    assert choice["logprobs"]["text_offset"] == [0, 0, 1, 3, 4, 5, 6, 7, 8]


@pytest.mark.parametrize(
    ("prompt", "n"), [([5] * 200, 128), ("word " * 200, 128), (["word " * 200] * 2, 64)]
)
def test_too_many_logprobs_are_refused(server, prompt, n):
    body = {"prompt": prompt, "echo": True, "logprobs": 20, "n": n}
    status, answer = server.call("POST", "/v1/completions", body)
    assert (status, answer["error"]["param"]) == (400, "prompt")
    assert "--limit token_ids" in answer["error"]["message"]


def reference_loglikelihoods(folder):
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    for question, endings in QUESTIONS:
        for ending in endings:
            tokens = torch.tensor(tokenizer.encode(f"{question} {ending}"))
            with torch.no_grad():
                rows = model(tokens[None]).logits[0, :-1].log_softmax(-1)
            logprobs = rows.gather(1, tokens[1:, None])
            yield float(logprobs[len(tokenizer.encode(question)) - 1 :].sum())


@pytest.fixture(scope="module")
def granite_f16(tmp_path_factory):
    """A home with the model, and what transformers makes of each ending."""
    home, folder = tmp_path_factory.mktemp("granite-f16"), original_folder(GRANITE)
    pull(home, f"{folder}:F16", "granite")
    return home, list(reference_loglikelihoods(folder))


@pytest.mark.long
@pytest.mark.parametrize(("backend", "batch_size"), [("opencl", 1), ("llamacpp", 4)])
def test_lm_evaluation_harness_scores_as_transformers_does(
    granite_f16, backend, batch_size, tmp_path
):
    home, reference = granite_f16
    rows = [{"question": question, "endings": endings} for question, endings in QUESTIONS]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    task = {
        "task": "local_choices",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(tmp_path / "rows.json")}},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "question",
        "doc_to_choice": "endings",
        "doc_to_target": 0,
        "metric_list": [{"metric": "acc"}],
    }
    (tmp_path / "task.yaml").write_text(json.dumps(task))
    python = python_with("lm-eval", "lm-eval[api]==0.4.13")
    offline = {"HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}
    with Server("--model", "granite", "--backend", backend, "--context", "2048", home=home) as up:
        command = [python, "-m", "lm_eval", "--model", "local-completions", "--model_args"]
        command += [f"model=granite,base_url={up.url}/v1/completions,tokenizer_backend=remote"]
        command += ["--tasks", "local_choices", "--include_path", tmp_path, "--log_samples"]
        command += ["--batch_size", str(batch_size), "--output_path", tmp_path / "out"]
        subprocess.run(command, env=os.environ | offline, check=True, timeout=400)
        assert up.stats()["cached_tokens"]
    (log,) = (tmp_path / "out").rglob("samples_*.jsonl")
    samples = [json.loads(line) for line in log.read_text().splitlines()]
    samples.sort(key=lambda sample: sample["doc_id"])
    scores = [float(score) for sample in samples for score, _ in sample["filtered_resps"]]
    assert scores == pytest.approx(reference, rel=0.01)
