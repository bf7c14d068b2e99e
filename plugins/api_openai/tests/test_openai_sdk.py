"""The official SDK, over a socket, against SmolLM2."""

import math
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk

# The SDK marks the completions route as deprecated. Its clients still use it.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

FRANCE = [{"role": "user", "content": "What is the capital of France?"}]


@pytest.fixture
def client(server):
    # Not the strict one: the SDK's type for a completion has no room for an unfinished chunk.
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0) as client:
        yield client


def chat(client, messages=FRANCE, **more):
    settings = {"model": "smollm2", "temperature": 0, "max_tokens": 12} | more
    return client.chat.completions.create(messages=messages, **settings)


def complete(client, prompt, **more):
    settings = {"model": "smollm2", "temperature": 0, "max_tokens": 12} | more
    return client.completions.create(prompt=prompt, **settings)


def test_a_question_gets_the_right_answer(client):
    answer = chat(client, logprobs=True)
    ChatCompletion.model_validate(answer.to_dict())
    assert answer.choices[0].message.content.startswith("The capital of France is Paris")
    assert (answer.model, answer.usage.prompt_tokens) == ("smollm2", 37)


def test_a_stream_carries_the_same_answer(client):
    chunks = [
        ChatCompletionChunk.model_validate(c.to_dict())
        for c in chat(client, stream=True, max_tokens=6)
    ]
    assert chunks[0].choices[0].delta.role == "assistant"
    assert (
        "".join(c.choices[0].delta.content or "" for c in chunks)
        == "The capital of France is Paris"
    )
    assert [c.choices[0].finish_reason for c in chunks] == [None] * 7 + ["length"]
    assert len({chunk.id for chunk in chunks}) == 1
    assert not any(chunk.usage for chunk in chunks)


def test_the_sdks_stream_helper_gathers_an_answer(client):
    with client.chat.completions.stream(
        model="smollm2", messages=FRANCE, temperature=0, stop="Paris"
    ) as stream:
        assert (
            stream.get_final_completion().choices[0].message.content == "The capital of France is "
        )


def test_usage_comes_last_when_asked_for(client):
    *_, last = chat(client, stream=True, max_tokens=3, n=2, stream_options={"include_usage": True})
    assert last.choices == []
    assert (last.usage.prompt_tokens, last.usage.completion_tokens, last.usage.total_tokens) == (
        37,
        6,
        43,
    )


def test_the_model_ends_its_own_turn(client):
    answer = chat(client, [{"role": "user", "content": "Hi"}], max_tokens=200).choices[0]
    assert answer.finish_reason == "stop"
    assert "<|" not in answer.message.content


def test_the_next_turn_reports_cached_tokens(client):
    opening = [{"role": "system", "content": "You know many rivers."}, *FRANCE]
    first = chat(client, opening)
    reply = {"role": "assistant", "content": first.choices[0].message.content}
    second = chat(client, [*opening, reply, {"role": "user", "content": "And of Japan?"}])
    assert first.usage.prompt_tokens_details.cached_tokens < 10
    assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.total_tokens - 1


@pytest.mark.parametrize("stop", ["al of Fr", ["never", "al of Fr"]])
def test_a_stop_string_may_span_tokens(client, stop):
    choice = chat(client, stop=stop, logprobs=True).choices[0]
    assert (choice.message.content, choice.finish_reason) == ("The capit", "stop")
    assert [entry.token for entry in choice.logprobs.content] == ["The", " capital"]


def test_a_seed_repeats_each_of_several_choices(client):
    def texts(seed):
        answer = complete(client, "Once", temperature=1.5, n=3, seed=seed, max_tokens=6)
        assert [choice.index for choice in answer.choices] == [0, 1, 2]
        return [choice.text for choice in answer.choices]

    assert texts(1) == texts(1) != texts(2)
    assert len(set(texts(-1))) == 3


def test_logprobs_are_the_models_own(client):
    answer = chat(client, logprobs=True, top_logprobs=20, max_tokens=6, temperature=0.1, seed=0)
    entries = answer.choices[0].logprobs.content
    assert (
        b"".join(bytes(entry.bytes) for entry in entries).decode()
        == answer.choices[0].message.content
    )
    for entry in entries:
        top = [other.logprob for other in entry.top_logprobs]
        assert top == sorted(top, reverse=True)
        assert (len(top), top[0]) == (20, entry.logprob)
        assert 0.8 < sum(map(math.exp, top)) <= 1.0001
    assert entries[0].logprob < -0.01  # at temperature 0.1 it would be about 0


def test_logit_bias_forces_a_token(client):
    assert (
        complete(client, "a", logit_bias={"260": 100}, max_tokens=3).choices[0].text == " the" * 3
    )


def test_characters_split_across_tokens_arrive_whole(client):
    chunks = list(
        complete(client, "🙂🙃" * 10, stream=True, stream_options={"include_usage": True})
    )
    texts = [chunk.choices[0].text for chunk in chunks[:-2]]
    assert set("".join(texts)) == {"🙂", "🙃"}
    assert len(texts) < chunks[-1].usage.completion_tokens


def test_developer_messages_and_content_parts_are_understood(client):
    parts = [{"type": "text", "text": "Be"}, {"type": "text", "text": "brief."}]
    plain = chat(client, [{"role": "system", "content": "Be\nbrief."}, *FRANCE], max_tokens=1)
    other = chat(
        client, [{"role": "developer", "content": parts}, *FRANCE], max_completion_tokens=2
    )
    assert other.usage.prompt_tokens_details.cached_tokens == plain.usage.prompt_tokens - 1
    assert other.usage.completion_tokens == 2


@pytest.mark.parametrize("stream", [False, True])
def test_several_prompts_are_answered_in_order(client, stream):
    answer = complete(client, ["1, 2, 3,", "5, 6, 7,"], n=2, max_tokens=2, echo=True, stream=stream)
    texts = [""] * 4
    for part in answer if stream else [answer]:
        for choice in part.choices:
            texts[choice.index] += choice.text
    assert texts == ["1, 2, 3, 4"] * 2 + ["5, 6, 7, 8"] * 2


def test_a_prompt_may_be_token_ids(client):
    assert (
        complete(client, [504, 3575, 282, 4649, 314], echo=True, max_tokens=1).choices[0].text
        == "The capital of France is Paris"
    )


def test_completions_have_the_older_logprobs(client):
    logprobs = complete(client, "1, 2, 3,", logprobs=2, max_tokens=3).choices[0].logprobs
    assert (logprobs.tokens, logprobs.text_offset) == ([" ", "4", ","], [0, 1, 2])
    assert [max(top.values()) for top in logprobs.top_logprobs] == logprobs.token_logprobs


def test_more_clients_than_sequences_each_get_their_own_answer(client):
    def count_on(n):
        return complete(client, f"{n}, {n + 1}, {n + 2}, {n + 3},", max_tokens=3).choices[0].text

    with ThreadPoolExecutor(24) as pool:
        assert list(pool.map(count_on, range(10, 34))) == [f" {n + 4}" for n in range(10, 34)]


def test_models_are_listed_and_described(client):
    assert [model.id for model in client.models.list()] == ["smollm2"]
    assert client.models.retrieve("smollm2.gguf").max_model_len == 2048


def test_an_unknown_model_is_a_404_with_the_known_ones(client):
    with pytest.raises(openai.NotFoundError, match="smollm2") as caught:
        chat(client, model="gpt-4o")
    assert caught.value.code == "model_not_found"


def test_a_prompt_longer_than_the_context_is_refused_before_the_stream(client):
    with pytest.raises(openai.BadRequestError, match=r"3000 tokens.*2048") as caught:
        complete(client, ["short", " a" * 3000], stream=True)
    assert caught.value.code == "context_length_exceeded"
