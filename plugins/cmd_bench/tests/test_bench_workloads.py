"""What each workload sends and yields. The mock's pace is a floor, so only that side is tight."""

import re

import pytest

from booster_cmd_bench._bench.workloads import copied_share, output_rate
from booster_cmd_bench._client import Reply, Request
from booster_cmd_bench._corpus import Corpus
from booster_core import BoosterError


def sample(series):
    return series["samples"][0]


def timed(server):
    """The requests after the warm-up."""
    return server.requests[3:]


def reply_of(tokens, chunk_tokens):
    """Ten tokens a second, after a long wait for the first."""
    ends = [*range(chunk_tokens, tokens, chunk_tokens), tokens]
    pieces = [(7 + end / 10, " word" * chunk_tokens) for end in ends]
    return Reply(Request("", tokens), 0, pieces[-1][0], pieces, output_tokens=tokens)


@pytest.mark.parametrize("tokens", [20, 128])
@pytest.mark.parametrize("chunk_tokens", [1, 3, 8])
def test_a_rate_depends_on_neither_chunks_nor_length(tokens, chunk_tokens):
    assert output_rate(reply_of(tokens, chunk_tokens)) == pytest.approx(10)


def test_chunks_that_arrive_together_are_one_delivery():
    reply = reply_of(40, 4)
    reply.chunks[:1] = [(reply.chunks[0][0], "x")] * 4
    assert output_rate(reply) == pytest.approx(10)


@pytest.mark.parametrize("field", ["content", "reasoning_content", "reasoning"])
def test_a_stream_is_timed_from_its_first_output(bench, mock, field):
    server = mock(field=field, prompt_token_s=0.0005, token_s=0.008, chunk_tokens=4)
    found = sample(bench(server.url, "-w", "chat", "--output-tokens", 40).chat)
    (request,) = found["requests"]
    assert (request["output_tokens"], request["pieces"]) == (40, 10)
    assert found["first_token_s"] >= 0.02  # the role's empty chunk came at once
    # A busy client may find more than one chunk waiting.
    assert round(found["value"] * (request["total_s"] - request["first_token_s"])) in range(
        8, 37, 4
    )


def test_an_answer_too_short_to_time_is_left_out_and_said_so(bench, mock):
    result = bench(mock(answer_tokens=3).url, "-w", "chat")
    assert result.chat["summary"].popitem()[1]["value"] is None
    assert "1 of 1 rounds are left out" in result.text


def test_prompts_are_sized_by_the_servers_tokenizer(bench, mock):
    result = bench(mock().url, "--output-tokens", 16)
    sizes = {"prompt": 1000, "depth": 2500, "shared": 900, "stall": 1000}
    found = {name: sample(getattr(result, name))["requests"][0]["prompt_tokens"] for name in sizes}
    assert found == pytest.approx(sizes, rel=0.1)
    assert not hasattr(result, "restart")


def test_the_deep_prefix_is_primed_once_and_each_question_is_new(bench, mock):
    server = mock()
    bench(server.url, "-w", "depth=2", "--output-tokens", 16)
    systems, questions = zip(*(request["messages"] for request in timed(server)), strict=True)
    assert [request["max_tokens"] for request in timed(server)] == [1, 16, 16]
    assert len({message["content"] for message in systems}) == 1
    assert len({message["content"] for message in questions}) == 3


def test_eight_streams_stay_eight_when_answers_end_early(bench, mock):
    found = sample(bench(mock(answer_tokens=50).url, "-w", "streams").streams)
    assert [request["output_tokens"] for request in found["requests"]] == [50, 50, 28] * 8
    assert found["value"] <= 8 / 0.0005


def test_the_number_of_streams_can_be_chosen(bench, mock):
    series = bench(mock().url, "-w", "streams", "--streams", 16, "--output-tokens", 16).streams
    assert series["title"] == "16 chat streams"
    assert [request["output_tokens"] for request in sample(series)["requests"]] == [16] * 16


def test_each_round_shares_a_new_system_text_among_eight(bench, mock):
    server = mock()
    bench(server.url, "-w", "shared=2")
    systems = [request["messages"][0]["content"] for request in timed(server)]
    assert [systems.count(text) for text in set(systems)] == [8, 8]


@pytest.mark.parametrize("copies", [True, False])
def test_a_rewrite_is_greedy_and_reports_what_was_copied(bench, mock, copies):
    server = mock(copies=copies)
    result = bench(server.url, "-w", "rewrite")
    assert timed(server)[0]["temperature"] == 0
    assert (sample(result.rewrite)["details"]["copied"] > 0.5) == copies
    assert ("hardly a rewrite" in result.text) != copies


def test_only_long_runs_count_as_copied():
    assert copied_share("a b c d e f x a b y z q", "a b c d e f g") == 0.5


def test_a_stall_shows_as_a_gap(bench, mock):
    server = mock(stalls=True, prompt_token_s=0.0003, token_s=0.005)
    found = sample(bench(server.url, "-w", "stall").stall)
    assert found["value"] >= 0.25


def test_a_stream_that_ends_before_the_prompt_proves_nothing(bench, mock):
    server = mock(answer_tokens=4, prompt_token_s=0.0005)
    assert sample(bench(server.url, "-w", "stall").stall)["value"] is None


def test_a_form_is_timed_whole_and_sized_without_its_whitespace(bench, mock):
    result = bench(f"tight={mock().url}", f"loose={mock(indent=2).url}", "-w", "form")
    samples = {found["server"]: found for found in result.form["samples"]}
    tight, loose = samples["tight"]["details"], samples["loose"]["details"]
    assert tight["characters"] == loose["characters"]
    assert tight["tokens"] < loose["tokens"]
    times = [request["total_s"] for request in samples["loose"]["requests"]]
    assert samples["loose"]["value"] == pytest.approx(sum(times) / 4)
    assert "A form's characters without whitespace" in result.text


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (None, "may ignore response_format"),
        ({"extra": 1}, "is not the form"),
        ({"priority": "urgent"}, "priority is 'urgent'"),
        ({"city": ""}, "city is ''"),
        ({"quantity": 100}, "quantity is 100"),
        ({"quantity": True}, "quantity is True"),
    ],
)
def test_an_invalid_form_is_a_failure(bench, mock, form, message):
    result = bench(mock(form=form).url, "-w", "form")
    assert message in result.form["failures"].popitem()[1]


def test_embedding_sends_fresh_texts_and_never_a_chat(bench, mock):
    server = mock()
    found = sample(bench(server.url, "-w", "embed=2").embed)
    assert not any("messages" in request for request in server.requests)
    first, second = (request["input"] for request in timed(server))
    assert len(first) == 256
    assert len({*first, *second}) > 500
    assert found["value"] == pytest.approx(256 / found["requests"][0]["total_s"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fault": "cut"}, "255 usable vectors for 256"),
        ({"fault": "vector", "vector": [0, 0]}, "0 usable vectors"),
        ({"fault": "vector", "vector": [None]}, "not embeddings"),
    ],
)
def test_missing_or_empty_vectors_are_a_failure(bench, mock, settings, message):
    assert message in bench(mock(**settings).url, "-w", "embed").embed["failures"].popitem()[1]


def test_embedding_is_not_mixed_with_chats(bench, mock):
    assert "run it alone" in bench(mock().url, "-w", "chat", "-w", "embed").error


def test_requests_hold_only_standard_fields(bench, mock):
    server = mock()
    bench(server.url, "-w", "chat")
    (request,) = timed(server)
    assert {key: request[key] for key in request.keys() - {"messages", "at", "key"}} == {
        "model": "first",
        "max_tokens": 128,
        "temperature": 0.8,
        "top_p": 0.95,
        "frequency_penalty": 0,
        "presence_penalty": 0,
        "stream": True,
        "stream_options": {"include_usage": True},
    }


def test_a_seed_repeats_the_text_but_not_its_opening(bench, mock):
    servers = mock(), mock()
    for server in servers:
        bench(server.url, "-w", "prompt")
    one, other = (timed(server)[0]["messages"][0]["content"] for server in servers)
    assert one[:6] != other[:6]
    assert one[7:] == other[7:]


def test_no_sentence_or_function_comes_twice():
    corpus = Corpus(1)
    sentences = [part for _ in range(10) for part in corpus.prose(4000).split(". ")[:-1]]
    functions = [part for _ in range(20) for part in re.split(r"\n\ndef ", corpus.code(1000))]
    assert len(set(sentences)) == len(sentences) > 200
    assert len(set(functions)) == len(functions)


def test_running_out_of_text_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr("sysconfig.get_path", lambda _: tmp_path)
    with pytest.raises(BoosterError, match="no fresh text left"):
        Corpus(1).prose(10)


@pytest.mark.long
def test_a_real_model_copies_the_code(bench, server):
    result = bench(server.url, "-w", "rewrite=2")
    assert result.error is None
    assert result.json["servers"][0]["model"] == "smollm2"
    assert max(found["details"]["copied"] for found in result.rewrite["samples"]) > 0.5
