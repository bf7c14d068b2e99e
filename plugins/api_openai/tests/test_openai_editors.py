"""llama-server's routes, with the requests of llama.vim, llama.vscode and Continue."""

import json

import pytest

from booster_core import Sampling, SourceFile

HELPERS = "".join(f"def scale_{n}(x):\n    return x * {n}\n\n\n" for n in range(2, 6))
EXTRA = [{"text": HELPERS, "time": [1, 2], "filename": "helpers.py"}]
CURSOR = {
    "input_prefix": "def add(a, b):\n",
    "prompt": "    return a",
    "input_suffix": "\n\n\ndef subtract(a, b):\n    return a - b\n",
}
TIMINGS = [
    f"timings/{phase}_{what}"
    for phase in ("prompt", "predicted")
    for what in ("n", "ms", "per_token_ms", "per_second")
]
SHARED = {"id_slot": 0, "input_extra": EXTRA, "cache_prompt": True, "t_max_prompt_ms": 500}
WARMING = SHARED | {"input_prefix": "", "input_suffix": "", "prompt": "", "n_predict": 0}
WARMING |= {"samplers": [], "t_max_predict_ms": 1}
COMPLETING = SHARED | CURSOR | {"n_predict": 128, "n_indent": 4, "top_k": 40, "stream": False}
COMPLETING |= {"samplers": ["top_k", "top_p", "infill"]}
VIM_WARMING = WARMING | {"temperature": 0.0, "t_max_prompt_ms": 1, "response_fields": [""]}
VIM = COMPLETING | {"stop": [], "top_p": 0.9, "t_max_predict_ms": 250}
VIM |= {"response_fields": ["content", *TIMINGS, "truncated", "tokens_cached"]}
VSCODE = COMPLETING | {"n_cmpl": 3, "top_p": 0.99, "t_max_predict_ms": 500}


@pytest.fixture(scope="module")
def infill(granite, specialists):
    def infill(body, status=200):
        got, headers, data = specialists.fetch("POST", "/infill", body | {"model": "granite"})
        assert got == status, data
        assert "x-ignored-fields" not in headers
        return json.loads(data)

    return infill


def post(server, path, body):
    status, answer = server.call("POST", path, body)
    assert status == 200, answer
    return answer


def test_llama_vim_warms_the_cache_and_then_gets_a_completion(infill):
    assert infill(VIM_WARMING) == {}
    answer = infill(VIM)
    assert answer["content"].rstrip() == " + b"
    assert list(answer) == VIM["response_fields"]
    assert answer["tokens_cached"] > len(HELPERS) // 4 > answer["timings/prompt_n"]
    assert not answer["truncated"]


def test_llama_vscode_gets_a_list_of_completions(infill):
    warmed = infill(WARMING)
    assert (warmed["content"], warmed["tokens_predicted"]) == ("", 0)
    answers = infill(VSCODE)
    assert [(each["index"], each["content"].rstrip()) for each in answers] == [
        (index, " + b") for index in range(3)
    ]
    assert answers[0]["generation_settings"]["n_ctx"] == 2048


@pytest.mark.long
def test_an_editors_request_is_cut_to_fit_unless_it_says_otherwise(infill):
    long = VIM | {"input_extra": EXTRA * 40, "input_prefix": HELPERS * 40 + CURSOR["input_prefix"]}
    answer = infill(long)
    assert (answer["truncated"], answer["content"].rstrip()) == (True, " + b")
    error = infill(long | {"overflow": "error"}, 400)["error"]
    assert (error["code"], error["param"]) == ("context_length_exceeded", "input_prefix")


def test_an_editors_fields_reach_the_engine(scripted):
    asked = scripted.translated("infill", VIM)
    assert asked.files == (SourceFile(name="helpers.py", text=HELPERS),)
    assert (asked.min_indent, asked.soft_timeout_s, asked.overflow) == (4, 0.25, "trim")
    chain = {"chain": ["top_k", "top_p", "infill"]}
    unlisted = {"dry_multiplier": 0, "xtc_probability": 0, "top_n_sigma": 0}
    assert asked.sampling == Sampling(
        sampler="standard", options=chain, top_k=40, top_p=0.9, processor_options=unlisted
    )


@pytest.mark.parametrize("path", ["completion", "completions"])
@pytest.mark.parametrize(
    ("samplers", "chain"),
    [
        (["penalties", "dry", "top_n_sigma", "typ_p", "xtc"], ["penalties", "typical_p"]),
        (["Top-K", "nucleus", "temp"], ["top_k", "top_p", "temperature"]),
        ("mt", ["min_p", "temperature"]),
        ([], []),
    ],
)
def test_samplers_become_the_standard_samplers_chain(scripted, path, samplers, chain):
    asked = scripted.translated(path, {"prompt": "a", "samplers": samplers})
    assert asked.sampling.options == {"chain": chain}


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"samplers": ["top_k", "top_q"]}, "samplers.1"),
        ({"samplers": ["top_k"] * 17}, "samplers"),
        ({"samplers": ["top_k"], "sampler": "janus"}, "samplers"),
        ({"n_indent": -1}, "n_indent"),
        ({"t_max_predict_ms": "soon"}, "t_max_predict_ms"),
        ({"n_predict": -7}, "n_predict"),
        ({"n_cmpl": 0}, "n_cmpl"),
        ({"n_cmpl": 1000}, "n_cmpl"),
        ({"n_probs": 21}, "n_probs"),
        ({"prompt": [[1, "mixed"]]}, "prompt.1"),
        ({"lora": [{"id": 0, "scale": 0.5}]}, "lora"),
        ({"dynatemp_range": 0.5}, "dynatemp_range"),
    ],
)
def test_a_bad_field_is_named(scripted, fields, param):
    assert scripted.post("completion", {"prompt": "a", **fields}, 400)["error"]["param"] == param


def test_llama_servers_spellings_of_a_random_seed_and_of_mirostat(scripted):
    body = {"prompt": "a", "seed": -1, "mirostat": 2, "samplers": ["top_k"]}
    sampling = scripted.translated("completion", body).sampling
    assert (sampling.seed, sampling.sampler) == (None, "mirostat2")


def test_continue_streams_a_completion(server):
    body = {"model": "smollm2", "prompt": "1, 2, 3,", "stream": True, "n_predict": 4096}
    body |= {"stop": ["6", "<|im_end|>"], "temperature": 0.01}
    status, _, data = server.fetch(
        "POST", "/completion", body, {"Authorization": "Bearer undefined"}
    )
    assert status == 200
    lines = data.decode().splitlines()
    chunks = [json.loads(line[6:]) for line in lines if line.startswith("data: ")]
    assert "".join(chunk["content"] for chunk in chunks) == " 4, 5, "
    assert [chunks[-1][key] for key in ("stop", "stop_type", "stopping_word")] == [
        True,
        "word",
        "6",
    ]


def test_a_completion_takes_several_prompts_and_gives_tokens_and_probabilities(server):
    ids = post(server, "/tokenize", {"content": "5, 6, 7,"})["tokens"]
    body = {"prompt": ["1, 2, 3,", ids], "n_predict": 2, "temperature": 0}
    first, second = post(server, "/completion", body | {"return_tokens": True, "n_probs": 3})
    assert (first["content"], second["content"], second["stop_type"]) == (" 4", " 8", "limit")
    probabilities = second["completion_probabilities"]
    assert [each["id"] for each in probabilities] == second["tokens"]
    assert [len(each["top_logprobs"]) for each in probabilities] == [3, 3]


def test_the_applied_template_is_the_prompt_of_a_chat(server):
    tools = [{"type": "function", "function": {"name": "weather", "parameters": {}}}]
    chat = {"messages": [{"role": "user", "content": "Is 1 < 2?"}], "tools": tools}
    prompt = post(server, "/apply-template", chat)["prompt"]
    assert prompt.endswith("Is 1 < 2?<|im_end|>\n<|im_start|>assistant\n")
    count = {"content": prompt, "add_special": False, "parse_special": True}
    usage = post(server, "/v1/chat/completions", chat | {"max_tokens": 1})["usage"]
    assert len(post(server, "/tokenize", count)["tokens"]) == usage["prompt_tokens"]


def test_props_describe_the_model(server):
    status, props = server.call("GET", "/props?model=smollm2&autoload=false")
    assert (status, props["default_generation_settings"]["n_ctx"]) == (200, 2048)
    assert (props["model_path"], props["modalities"]["vision"]) == ("smollm2", False)
    assert "<|im_start|>" in props["chat_template"]
    assert server.call("GET", "/props?model=missing")[0] == 404


def test_llama_vim_warms_up_a_chat_and_then_asks_for_an_edit(server):
    chat = {"id_slot": 1, "messages": [{"role": "user", "content": "Count to three, editor."}]}
    warming = chat | {"samplers": [], "n_predict": 0, "cache_prompt": True, "response_fields": [""]}
    usage = post(server, "/v1/chat/completions", warming)["usage"]
    assert usage["completion_tokens"] == 0
    edit = chat | {"min_p": 0.1, "temperature": 0.1, "samplers": ["min_p", "temperature"]}
    again = post(server, "/v1/chat/completions", edit | {"n_predict": 2})["usage"]
    assert again["prompt_tokens_details"]["cached_tokens"] == usage["prompt_tokens"] - 1
    assert again["completion_tokens"] == 2
