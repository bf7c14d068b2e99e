"""Batch files on an Engine that echoes: reading them, the order of work, and resuming."""

import asyncio
import json
import random
import resource
from contextlib import asynccontextmanager
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace

import pytest

from booster_api_openai._batch.steps import run_batch
from booster_api_openai._frontend import OpenAIFrontend
from booster_api_openai._responses.store import StoreOptions
from booster_config_file.in_process import frontend_app
from booster_core import (
    BoosterError,
    Finished,
    InvalidModel,
    InvalidSettings,
    ModelNotFound,
    ServerLimits,
    Started,
    Text,
    Unavailable,
    Usage,
)

SEQUENCES = 3
TOKENS = {"prompt_tokens": 10, "cached_tokens": 4, "output_tokens": 1, "reasoning_tokens": 0}
IN, OUT, ERRORS = Path("in.jsonl"), Path("out.jsonl"), Path("out.errors.jsonl")


class Echo:
    """An Engine whose models `a` and `b` answer with the start of the last message."""

    library = None

    def __init__(self):
        self.asked, self.loads, self.open, self.open_counts = [], [], [], []

    async def model(self, name=None):
        name = "a" if name in (None, "", "default") else name.lower()
        if name not in ("a", "b", "damaged"):
            raise ModelNotFound(f"the model {name} was not found")
        return SimpleNamespace(name=name, task="generate", loaded=None)

    async def models(self):
        return [await self.model(name) for name in "ab"]

    async def load(self, name):
        assert not self.open
        self.loads.append(name)
        if name == "damaged":
            raise InvalidModel("its file is truncated")
        return await self.model(name)

    async def stats(self):
        return [SimpleNamespace(model=name, sequences=SEQUENCES) for name in "ab"]

    async def generate(self, request):
        model, text = (await self.model(request.model)).name, request.messages[-1].content[:30]
        self.asked.append(text)
        self.open.append(text)
        try:
            await asyncio.sleep(0.1 if text == "slow" else 0.002)
            self.open_counts.append(len(self.open))
            if "crash" in self.open:
                await asyncio.sleep(0.01)
                raise Unavailable("the model's process died")
        finally:
            self.open.remove(text)
        yield Started(model=model, prompt_tokens=10)
        yield Text(choice=0, text=text)
        usage = Usage(**TOKENS, queue_s=0, prompt_s=0, output_s=0)
        yield Finished(choice=0, reason="stop", usage=usage)


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def line(text, custom_id=None, system=None, **body):
    messages = [{"role": "system", "content": system}] if system else []
    body["messages"] = [*messages, {"role": "user", "content": text}]
    fields = {"custom_id": custom_id or text, "method": "POST", "url": "/v1/chat/completions"}
    return json.dumps(fields | {"body": body}, ensure_ascii=False)


def run(*lines, output=OUT, model=None, sort=True):
    """Run these lines, or with none the file as it is. The Engine returned has the exit status."""
    if lines:
        IN.write_bytes("".join(f"{each}\n" for each in lines).encode(errors="surrogateescape"))
    engine, limits = Echo(), ServerLimits(body_mb=1, key_requests_per_minute=1)

    @asynccontextmanager
    async def in_process(_):
        async with frontend_app(OpenAIFrontend, StoreOptions(), engine, limits, "id") as app:
            yield engine, app

    config = SimpleNamespace(limits=limits, in_process=in_process)
    engine.status = run_batch(config, IN, output, model=model, sort=sort, silent=False)
    return engine


def records(path):
    return [json.loads(text) for text in path.read_text().splitlines()]


def answers():
    """Each result's id and text, sorted."""
    bodies = [(each["custom_id"], each["response"]["body"]) for each in records(OUT)]
    return sorted((name, body["choices"][0]["message"]["content"]) for name, body in bodies)


def test_a_result_has_openais_shape(capsys):
    assert run(line("Hi", "first")).status == 0
    (result,) = records(OUT)
    assert list(result) == ["id", "custom_id", "response", "error"]
    assert list(result["response"]) == ["status_code", "request_id", "body"]
    assert (result["response"]["status_code"], result["error"]) == (200, None)
    assert (answers(), ERRORS.exists()) == ([("first", "Hi")], False)
    assert "10 prompt tokens (40% cached) and 1 output tokens" in capsys.readouterr().out


def test_a_line_that_asks_for_a_stream_gets_the_whole_answer():
    run(line("Hi", stream=True, stream_options={"include_usage": True}))
    assert answers() == [("Hi", "Hi")]


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ('{"custom_id": "x", ', "is not valid JSON"),
        ("[]", "one JSON object"),
        ("[" * 5000, "is not valid JSON"),
        (line("caf\udce9"), "is not UTF-8"),
        (line("x" * 2**21, "x"), "raise --limit body_mb"),
        (line("other text", "one"), "custom_id: line 1 has the same"),
        ('{"url": "/v1/embeddings", "body": {}}', "custom_id: is required"),
        ('{"custom_id": 7, "url": "/v1/embeddings", "body": {}}', "custom_id: should be"),
        ('{"custom_id": "x", "url": "/v1/embeddings"}', "body: is required"),
        (line("x").replace("POST", "GET"), "method: should be"),
        (line("x").replace("chat/completions", "moderations"), "url: should be one of"),
        (line("x", temperature=9), "temperature: should be"),
        (line("x", n=500), "--limit choices"),
        (line("x", model="nonesuch"), "was not found"),
        (line("x", model=["a"]), "model: should be"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_a_bad_line_is_reported_by_its_number_and_the_others_run(bad, words, caplog):
    assert run(line("one"), "", bad, line("two")).status == 3
    assert answers() == [("one", "one"), ("two", "two")]
    (failure,) = records(ERRORS)
    error = failure["error"] or failure["response"]["body"]["error"]
    assert (failure["line"], words in error["message"]) == (3, True)
    assert caplog.messages == [f"line 3: {error['message']}"]


def test_a_file_of_bad_lines_does_not_flood_the_terminal(caplog):
    assert run(*["nonsense"] * 100).status == 3
    assert (len(caplog.messages), len(records(ERRORS))) == (21, 100)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: ("\n" + text.replace("\n", " \n\t\n")).encode(),
        lambda text: text.replace("\n", "\n\ufeff").encode(),
        lambda text: text.replace('": ', '":').rstrip().encode(),
    ],
    ids=["BOM", "UTF-16", "CRLF", "CR", "blank lines", "joined files", "compact"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(save):
    texts = ["café", "two\u2028lines", "猫"]
    run(line(texts[0]))
    IN.write_bytes(save("".join(f"{line(text)}\n" for text in texts)))
    engine = run()
    assert (engine.status, engine.asked) == (0, texts[1:])
    assert answers() == [(text, text) for text in texts]


@pytest.mark.parametrize(("content", "words"), [(b"\n \n", "is empty"), (None, "cannot be read")])
def test_an_empty_or_missing_input_is_refused_before_anything_is_written(content, words):
    if content:
        IN.write_bytes(content)
    with pytest.raises(InvalidSettings, match=words):
        run()
    assert {*Path().iterdir()} <= {IN}


@pytest.mark.parametrize("sort", [True, False])
def test_requests_that_share_a_long_prefix_start_together(sort):
    asked = [
        (f"{topic}{n}", "Same start. " * 500 + topic * 500) for topic in "xyz" for n in range(8)
    ]
    random.Random(0).shuffle(asked)
    texts = [text for text, _ in asked]
    engine = run(*(line(text, system=system) for text, system in asked), sort=sort)
    if sort:
        assert sorted(topic for topic, _ in groupby(text[0] for text in engine.asked)) == [*"xyz"]
    else:
        assert engine.asked == texts


def test_each_model_loads_once_however_it_is_spelt():
    models = ["b", None, "B", "a", "default", "b"]
    engine = run(*(line(str(n), model=model) for n, model in enumerate(models)))
    assert (engine.loads, "".join(engine.asked)) == (["b", "a"], "025134")


def test_the_model_flag_replaces_the_lines_model():
    assert run(line("Hi", model="gpt-4o"), line("Ho", model="b"), model="a").status == 0
    assert [each["response"]["body"]["model"] for each in records(OUT)] == ["a", "a"]


def test_a_model_that_cannot_load_is_tried_once_and_fails_only_its_lines():
    engine = run(line("1", model="damaged"), line("2"), line("3", model="damaged"))
    assert (engine.status, engine.loads, answers()) == (3, ["damaged", "a"], [("2", "2")])
    assert [each["line"] for each in records(ERRORS)] == [1, 3]


def test_the_batch_stays_full_while_a_slow_request_runs():
    engine = run(line("slow"), *(line(str(n)) for n in range(12)), sort=False)
    assert max(engine.open_counts) == 2 * SEQUENCES
    assert records(OUT)[-1]["custom_id"] == "slow"


def test_a_request_that_crashes_the_worker_fails_alone():
    assert run(line("crash"), line("one"), line("two")).status == 3
    assert answers() == [("one", "one"), ("two", "two")]
    assert [each["response"]["status_code"] for each in records(ERRORS)] == [503]


def test_a_second_run_asks_only_what_has_no_answer():
    run(line("one"), line("two", temperature=9))
    engine = run(line("new"), line("two"), line("one"))
    assert (engine.status, engine.asked, ERRORS.exists()) == (0, ["new", "two"], False)
    assert [name for name, _ in answers()] == ["new", "one", "two"]
    assert run().loads == []


@pytest.mark.parametrize("kept", [1, 12, 100, -2, -1])
@pytest.mark.parametrize("zeros", [b"", bytes(50)], ids=["killed", "power failed"])
def test_a_half_written_last_line_is_made_again(kept, zeros):
    run(line("one"), line("two"))
    first, last = OUT.read_bytes().splitlines(keepends=True)
    OUT.write_bytes(first + last[:kept] + zeros)
    ERRORS.write_bytes(last[:20])
    is_whole = kept == -1 and not zeros
    assert len(run(line("one"), line("two"), line("three")).asked) == (1 if is_whole else 2)
    assert OUT.read_bytes().startswith(first)
    assert [name for name, _ in answers()] == ["one", "three", "two"]


@pytest.mark.parametrize(
    ("lines", "model", "words"),
    [
        ([line("new"), line("edited", "one")], None, "line 2 of the input, or --model, has chan"),
        ([line("one")], "b", "line 1 of the input, or --model, has changed"),
        ([line("new")], None, "answers 'one', but the input has no such request"),
    ],
)
def test_results_of_another_input_are_refused_and_kept(lines, model, words):
    run(line("one"), "nonsense")
    before = OUT.read_bytes(), ERRORS.read_bytes()
    with pytest.raises(InvalidSettings, match=words):
        run(*lines, model=model)
    assert (OUT.read_bytes(), ERRORS.read_bytes()) == before


@pytest.mark.parametrize("path", [OUT, ERRORS])
@pytest.mark.parametrize(
    "content",
    [
        b"my notes",
        b'{"id": 1, "label": "x"}\n',
        b'{"id":"batch_req_67","custom_id":"one","response":{"status_code":200},"error":null}',
        b'{"id":"batch_req_booster_ damaged in the middle\n\n',
        bytes(100),
    ],
)
def test_a_foreign_file_is_refused_and_kept(path, content):
    path.write_bytes(content)
    with pytest.raises(InvalidSettings, match=f"{path} exists, and its line 1 is not"):
        run(line("one"))
    assert path.read_bytes() == content


def test_neither_file_may_be_the_input_or_another_runs_other_file():
    run(line("one"), "nonsense")
    other = OUT.rename("other.errors.jsonl")
    before = [path.read_bytes() for path in (IN, ERRORS, other)]
    for output in IN, ERRORS, Path("other.jsonl"):
        with pytest.raises(InvalidSettings, match="is not what `booster batch` writes there"):
            run(output=output)
    assert [path.read_bytes() for path in (IN, ERRORS, other)] == before


def test_a_full_disk_stops_the_run_and_the_next_goes_on():
    IN.write_text("".join(f"{line(str(n))}\n" for n in range(10)))
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, usual[1]))
    try:
        with pytest.raises(BoosterError, match=r"out\.jsonl cannot be written"):
            run()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert 0 < len(run().asked) < 10
    assert answers() == [(str(n), str(n)) for n in range(10)]
