"""Stored responses: chains, restarts, bounds and the file's format."""

import sqlite3
import stat
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import openai
import pytest

from booster_core import Message, ToolCall

FILE = "state/responses-default-37a8eec1.sqlite"
DAY_S = 24 * 3600


def ask(scripted, text, previous=None, **more):
    body = {"input": text, "previous_response_id": previous, **more}
    return scripted.post("responses", body)["id"]


def is_stored(scripted, response_id):
    return scripted.http.get(f"/v1/responses/{response_id}").status_code == 200


def contents(scripted):
    return [message.content for message in scripted.asked[-1].messages]


def run_sql(path, script):
    path.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(ahead_s=0, time=lambda: time.time() + clock.ahead_s)
    monkeypatch.setattr("booster_api_openai._responses.store.time", clock)
    return clock


@pytest.fixture
def caller(monkeypatch):
    caller = SimpleNamespace(tenant="")
    monkeypatch.setattr("booster_api_openai._responses.store.current_caller", lambda: caller)
    return caller


def test_a_conversation_goes_on_after_a_restart_without_its_instructions(start):
    before = start()
    second = ask(before, "two", ask(before, "one", instructions="Old."))
    ask(after := start(), "three", second, instructions="New.")
    assert contents(after) == ["New.", "one", "Hi", "two", "Hi", "three"]


def test_a_conversation_can_branch(scripted):
    first = ask(scripted, "one")
    ask(scripted, "left", first)
    ask(scripted, "right", first)
    assert contents(scripted) == ["one", "Hi", "right"]


def test_a_streamed_response_is_stored_as_it_was_sent(scripted):
    sent = scripted.events("responses", {"input": "one", "metadata": {"a": "b"}})[-1]["response"]
    assert scripted.http.get(f"/v1/responses/{sent['id']}").json() == sent


def test_input_items_come_in_pages(scripted):
    last = ask(scripted, "three", ask(scripted, "two", ask(scripted, "one")))
    page = scripted.client.responses.input_items.list(last, limit=2)
    assert (len(page.data), page.has_more) == (2, True)
    assert [item.content[0].text for item in page] == ["three", "Hi", "two", "Hi", "one"]


@pytest.mark.parametrize("query", ["limit=0", "order=up", "after=msg_1"])
def test_a_bad_page_is_refused(scripted, query):
    response = scripted.http.get(f"/v1/responses/{ask(scripted, 'one')}/input_items?{query}")
    assert (response.status_code, response.json()["error"]["param"]) == (400, query.split("=")[0])


def test_a_stored_item_can_be_sent_by_reference(scripted):
    item = scripted.post("responses", {"input": "one"})["output"][0]
    ask(scripted, [{"role": "user", "content": "?"}, {"type": "item_reference", "id": item["id"]}])
    assert contents(scripted) == ["?", "Hi"]


def test_a_deleted_response_is_gone_from_the_file_and_from_its_conversation(scripted, tmp_path):
    first = ask(scripted, "a secret")
    second = ask(scripted, "two", first)
    scripted.client.responses.delete(first)
    assert b"a secret" not in (tmp_path / FILE).read_bytes()
    with pytest.raises(openai.NotFoundError, match="deleted"):
        scripted.client.responses.delete(first)
    with pytest.raises(openai.BadRequestError, match=f"{first}.*an earlier turn"):
        scripted.client.responses.create(model="", input="?", previous_response_id=second)


@pytest.mark.parametrize(("options", "store"), [({}, False), ({"store_mb": 0}, None)])
def test_nothing_is_written_when_storing_is_off(start, tmp_path, options, store):
    assert start(**options).post("responses", {"input": "a", "store": store})["store"] is False
    assert not (tmp_path / "state").exists()


def test_asking_to_store_where_nothing_is_stored_is_refused(start):
    error = start(store_mb=0).post("responses", {"input": "a", "store": True}, 400)["error"]
    assert "store_mb" in error["message"]


def test_only_its_owner_can_read_the_file(scripted, tmp_path):
    ask(scripted, "one")
    paths = [tmp_path / "state", tmp_path / FILE]
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o600]


def test_a_key_that_fills_the_store_evicts_only_its_own(start, caller):
    scripted, text = start(store_mb=1), "x" * 200_000
    kept = ask(scripted, text)
    caller.tenant = "greedy"
    ids = [ask(scripted, text) for _ in range(8)]
    assert [is_stored(scripted, each) for each in ids] == [False] * 4 + [True] * 4
    caller.tenant = ""
    assert is_stored(scripted, kept)


def test_a_key_that_holds_less_takes_room_from_one_that_holds_more(start, caller):
    scripted, text = start(store_mb=1), "x" * 300_000
    ids = [ask(scripted, text) for _ in range(3)]
    caller.tenant = "newcomer"
    assert is_stored(scripted, ask(scripted, text))
    caller.tenant = ""
    assert [is_stored(scripted, each) for each in ids] == [False, True, True]


def test_a_conversation_that_needs_the_room_of_smaller_keys_evicts_nothing(start, caller):
    theirs = ask(scripted := start(store_mb=1), "x" * 200_000)
    caller.tenant = "greedy"
    own = ask(scripted, "one")
    assert scripted.post("responses", {"input": "x" * 950_000})["store"] is False
    assert is_stored(scripted, own)
    caller.tenant = ""
    assert is_stored(scripted, theirs)


def test_the_file_grows_linearly_along_a_chain(scripted, tmp_path):
    last = None
    for _ in range(20):
        last = ask(scripted, "x" * 50_000, last)
    assert (tmp_path / FILE).stat().st_size < 1.2 * 20 * 50_000


def test_an_expired_response_is_named_with_the_setting(start, clock, tmp_path):
    first = ask(scripted := start(retention_s=DAY_S), "long ago")
    clock.ahead_s = 2 * DAY_S
    error = scripted.post("responses", {"input": "?", "previous_response_id": first}, 400)["error"]
    assert (error["code"], error["param"]) == (
        "previous_response_not_found",
        "previous_response_id",
    )
    assert "retention_s" in error["message"]
    assert not is_stored(start(retention_s=DAY_S), first)
    assert b"long ago" not in (tmp_path / FILE).read_bytes()


def test_continuing_a_conversation_keeps_all_of_it(start, clock):
    scripted, last = start(retention_s=DAY_S), None
    for turn in range(4):
        clock.ahead_s = turn * 0.9 * DAY_S
        last = ask(scripted, str(turn), last)
    assert contents(scripted)[::2] == ["0", "1", "2", "3"]


def test_a_full_store_drops_what_was_used_longest_ago(start, tmp_path):
    scripted, text = start(store_mb=1), "x" * 300_000
    old, idle = ask(scripted, text), ask(scripted, text)
    ids = [old, idle, ask(scripted, text, old), ask(scripted, text)]
    assert [is_stored(scripted, each) for each in ids] == [True, False, True, True]
    assert (tmp_path / FILE).stat().st_size <= 2**20


def test_a_response_larger_than_the_store_evicts_nothing(start):
    first = ask(scripted := start(store_mb=1), "one")
    assert scripted.post("responses", {"input": "x" * 2**21})["store"] is False
    assert is_stored(scripted, first)


def sample(version):
    return Path(__file__).with_name(f"responses_format_{version}.sql").read_text()


def test_a_new_file_is_like_the_latest_sample(scripted, tmp_path):
    def layout(path):
        with closing(sqlite3.connect(path)) as db:
            query = "SELECT user_version, sql FROM pragma_user_version, sqlite_master ORDER BY name"
            return db.execute(query).fetchall()

    ask(scripted, "one")
    run_sql(tmp_path / "sample", sample(3))
    assert layout(tmp_path / FILE) == layout(tmp_path / "sample")


@pytest.mark.parametrize(("version", "tenant"), [(1, ""), (2, "a"), (3, "a")])
def test_a_file_of_each_format_opens(start, tmp_path, caller, version, tenant):
    run_sql(tmp_path / FILE, sample(version))
    caller.tenant = tenant
    scripted, last = start(retention_s=1e10), f"resp_{'2' * 32}"
    assert scripted.client.responses.retrieve(last).output_text == "It is sunny."
    ask(scripted, "Thanks", last)
    calls = [ToolCall(id="call_1", name="weather", arguments='{"city": "Zürich"}')]
    assert scripted.asked[0].messages == (
        Message(role="user", content="Weather here?", images=[{"data": b"1", "at": 13}]),
        Message(role="assistant", content="", reasoning="I should look.", tool_calls=calls),
        Message(role="tool", content="sunny", tool_call_id="call_1"),
        Message(role="assistant", content="It is sunny."),
        Message(role="user", content="Thanks"),
    )
    with closing(sqlite3.connect(tmp_path / FILE)) as db:
        assert db.execute("SELECT DISTINCT conversation FROM responses").fetchall() == [("1" * 16,)]
        assert db.execute("PRAGMA page_size").fetchone() == (1024,)
        held = db.execute("SELECT tenant, sum(size) FROM responses").fetchall()
        assert db.execute("SELECT * FROM shares").fetchall() == held


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: run_sql(path, "PRAGMA user_version=4"), "format 4"),
        (lambda path: run_sql(path, "CREATE TABLE other (a)"), "another program's"),
        (lambda path: path.write_text("nonsense" * 100), "is damaged"),
    ],
    ids=["newer", "foreign", "damaged"],
)
def test_an_unusable_file_is_left_alone_and_stops_only_storing(start, tmp_path, damage, message):
    (tmp_path / "state").mkdir()
    damage(path := tmp_path / FILE)
    before, scripted = path.read_bytes(), start()
    assert scripted.post("responses", {"input": "a"})["store"] is False
    for more in ({"store": True}, {"previous_response_id": "resp_1"}):
        assert message in scripted.post("responses", {"input": "a"} | more, 503)["error"]["message"]
    assert path.read_bytes() == before
