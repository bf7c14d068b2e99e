"""What the Engine is told not to store, and to forget."""

import asyncio
import random
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from booster_core import Unavailable
from support.server import wait_until

FILE = "state/responses-default-37a8eec1.sqlite"
BODIES = {
    "chat/completions": {"messages": [{"role": "user", "content": "Hi"}]},
    "completions": {"prompt": "Hi"},
    "infill": {"input_prefix": "a", "input_suffix": "b"},
    "responses": {"input": "Hi"},
}


def ask(scripted, text="Hi", previous=None, **more):
    """The response's id, and the record of its request."""
    body = {"input": text, "previous_response_id": previous, **more}
    return scripted.post("responses", body)["id"], scripted.asked[-1].record


def delete(scripted, response_id):
    return scripted.http.delete(f"/v1/responses/{response_id}").status_code


def files(tmp_path):
    return b"".join(path.read_bytes() for path in tmp_path.glob("state/*"))


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr("booster_core._server.eraser._PAUSE_S", 0.01)
    monkeypatch.setattr("booster_api_openai._responses.store._MIN_SWEEP_INTERVAL_S", 0.01)


@pytest.mark.parametrize("path", BODIES)
def test_only_store_false_keeps_a_request_off_the_disk(scripted, path):
    given = [{}, {"store": None}, {"store": True}, {"store": False}]
    stores = [scripted.translated(path, BODIES[path] | each).store for each in given]
    assert stores == [True, True, True, False]


@pytest.mark.parametrize("path", BODIES)
def test_a_store_that_is_no_boolean_is_refused(scripted, path):
    assert scripted.post(path, BODIES[path] | {"store": "never"}, 400)["error"]["param"] == "store"


def test_a_server_that_stores_no_responses_keeps_them_off_the_disk(start):
    assert start(store_mb=0).translated("responses", {"input": "Hi"}).store is False


def test_all_turns_of_a_conversation_have_one_record(scripted):
    first, record = ask(scripted)
    second, _ = ask(scripted, previous=first)
    ask(scripted, previous=second, store=False)
    ask(scripted)
    assert [request.record == record for request in scripted.asked] == [True, True, True, False]


@pytest.mark.parametrize("turn", [0, 1])
def test_deleting_any_turn_forgets_its_conversation_and_no_other(scripted, turn):
    first, record = ask(scripted)
    second, _ = ask(scripted, previous=first)
    ask(scripted)
    assert (delete(scripted, [first, second][turn]), scripted.forgotten) == (200, {record})


def test_continuing_a_conversation_forgets_nothing(start):
    scripted = start()
    ask(scripted, previous=ask(scripted)[0])
    start()
    assert not scripted.forgotten


def test_a_response_that_was_never_stored_is_forgotten_when_it_is_deleted(start):
    first, record = ask(scripted := start(store_mb=1))
    too_large, _ = ask(scripted, "x" * 2**20, first)
    assert (delete(scripted, too_large), scripted.forgotten) == (404, {record})


def test_a_turn_that_reaches_the_engine_after_a_deletion_is_forgotten_too(scripted):
    first, record = ask(scripted)
    generate = scripted.generate

    async def generate_late(request):
        assert await asyncio.to_thread(delete, scripted, first) == 200
        scripted.forgotten.clear()
        async for event in generate(request):
            yield event

    scripted.generate = generate_late
    ask(scripted, previous=first, store=False)
    wait_until(lambda: scripted.forgotten == {record})


def test_an_expired_response_goes_without_another_request(start, tmp_path):
    _, record = ask(scripted := start(retention_s=0.2), "a secret")
    wait_until(lambda: scripted.forgotten == {record})
    assert b"a secret" not in files(tmp_path)


def test_a_response_that_is_evicted_is_forgotten(start):
    scripted = start(store_mb=1)
    records = [ask(scripted, "x" * 400_000)[1] for _ in range(3)]
    wait_until(lambda: scripted.forgotten == {records[0]})


def test_switching_the_store_off_forgets_all_that_it_held(start, tmp_path):
    _, record = ask(start(), "a secret")
    scripted = start(store_mb=0)
    wait_until(lambda: scripted.forgotten == {record})
    assert b"a secret" not in files(tmp_path)


def test_what_one_server_could_not_forget_the_next_one_does(start):
    async def fail(records):
        raise Unavailable("its files cannot be deleted")

    response_id, record = ask(scripted := start())
    scripted.forget = fail
    assert delete(scripted, response_id) == 503
    scripted = start()
    wait_until(lambda: scripted.forgotten == {record})


def test_a_conversation_from_an_earlier_format_is_forgotten_by_any_of_its_turns(start, tmp_path):
    (tmp_path / "state").mkdir()
    with closing(sqlite3.connect(tmp_path / FILE)) as db:
        db.executescript(Path(__file__).with_name("responses_format_1.sql").read_text())
    second = f"resp_{'2' * 32}"
    _, record = ask(scripted := start(retention_s=1e10), previous=second)
    assert (delete(scripted, second), scripted.forgotten) == (200, {record})
    assert b"It is sunny." not in files(tmp_path)


def test_no_copy_is_left_of_rows_that_sqlite_has_moved(scripted, tmp_path):
    """With `secure_delete` alone, a few of these responses would stay in the file."""
    ask(scripted)
    chance, numbers = random.Random(1), range(2, 8000)
    erased = chance.sample(numbers, 6000)
    with closing(sqlite3.connect(tmp_path / FILE)) as db:
        db.execute("PRAGMA secure_delete=1")
        query = "INSERT INTO bodies (number, input, output, response) VALUES (?, ?, '', '')"
        db.executemany(query, [(each, f"<{each}>" * chance.randint(3, 30)) for each in numbers])
        db.executemany("DELETE FROM bodies WHERE number = ?", [(each,) for each in erased])
        db.commit()
    assert set(map(int, re.findall(rb"<(\d+)><\1>", files(tmp_path)))) == {*numbers} - {*erased}
