"""What is left of deleted jobs in the database's files, and what the Engine is told to forget."""

import asyncio
import random
import re
import sqlite3
import time
from contextlib import asynccontextmanager, closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from booster_api_jobs._database import Database
from booster_api_jobs._dispatcher import Dispatcher
from booster_api_jobs._requests import parse_job
from booster_api_jobs._store import Options, Store
from booster_core import Finished, Started, Text, Unavailable, Usage
from support.frontends import open_gate

FILE = "jobs-default-37a8eec1.sqlite"
FINISHED = {"status": "finished", "output": "Hello.", "dropped_messages": 0}


@pytest.fixture(autouse=True)
def plain_sqlite(monkeypatch):
    """Some systems build SQLite with `secure_delete` on. Upstream's default is off."""
    connect = sqlite3.connect

    def connect_plainly(*args, **kwargs):
        db = connect(*args, **kwargs)
        db.execute("PRAGMA secure_delete=0")
        return db

    monkeypatch.setattr(sqlite3, "connect", connect_plainly)
    monkeypatch.setattr("booster_core._server.eraser._PAUSE_S", 0.01)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(ahead_s=0, time=lambda: time.time() + clock.ahead_s)
    monkeypatch.setattr("booster_api_jobs._store.time", clock)
    return clock


class Recording:
    """An Engine that answers at once, and notes each prompt's record and what it has to forget."""

    def __init__(self):
        self.records, self.forgotten, self.fails = {}, set(), False

    async def stats(self):
        return []

    async def generate(self, request):
        self.records[request.messages[-1].content] = request.record
        yield Started(model="tiny", prompt_tokens=1)
        yield Text(choice=0, text="Hello.")
        counts = dict.fromkeys(["prompt_tokens", "cached_tokens", "output_tokens"], 1)
        usage = Usage(**counts, reasoning_tokens=0, queue_s=0, prompt_s=0, output_s=0)
        yield Finished(choice=0, reason="stop", usage=usage)

    async def forget(self, records):
        if self.fails:
            raise Unavailable("its files cannot be deleted")
        self.forgotten |= set(records)


def job(prompt, **more):
    return parse_job({"id": prompt, "prompt": prompt, "overflow": "trim"} | more, any_id=True)


def store_in(folder, **options):
    return Store(Database(folder, "default"), Options(**options))


def files(folder):
    return b"".join(path.read_bytes() for path in folder.glob("jobs-*"))


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


@asynccontextmanager
async def serving(folder, **options):
    engine, store = Recording(), store_in(folder, **options)
    dispatcher = Dispatcher(engine, gate := open_gate(), store)

    async def run(prompt, tenant="", **more):
        await store.add(tenant, job(prompt, **more), "tiny")
        dispatcher.wake()
        await until(lambda: prompt in engine.records and not dispatcher._tasks)
        return engine.records[prompt]

    async with dispatcher.running():
        yield SimpleNamespace(engine=engine, gate=gate, store=store, dispatcher=dispatcher, run=run)


def test_a_record_is_one_jobs_or_one_sessions_of_one_key(tmp_path):
    async def main():
        async with serving(tmp_path) as jobs:
            turns = [await jobs.run(text, session="s") for text in ("one", "two")]
            others = [
                await jobs.run("s"),
                await jobs.run("t"),
                await jobs.run("u", "b", session="s"),
            ]
        assert turns[0] == turns[1]
        assert len({"", turns[0], *others}) == 5

    asyncio.run(main())


def test_an_expired_job_is_forgotten_and_leaves_the_files(tmp_path):
    async def main():
        async with serving(tmp_path, retention_s=0.05) as jobs:
            record = await jobs.run("a secret")
            await until(lambda: jobs.engine.forgotten == {record})
            assert b"a secret" not in files(tmp_path)

    asyncio.run(main())


@pytest.mark.parametrize(("system", "is_forgotten"), [("Old.", False), ("New.", True)])
def test_a_session_keeps_its_cache_while_it_has_all_that_expired(
    tmp_path, clock, system, is_forgotten
):
    async def main():
        async with serving(tmp_path, retention_s=100) as jobs:
            record = await jobs.run("one", session="s", system="Old.")
            await jobs.run("two", session="s", system=system)
            clock.ahead_s = 200
            await jobs.store.sweep()
        assert jobs.engine.forgotten == ({record} if is_forgotten else set())
        assert (b"Old." not in files(tmp_path)) == is_forgotten

    asyncio.run(main())


def test_a_session_past_the_limit_is_forgotten_and_its_jobs_can_still_be_erased(tmp_path):
    async def main():
        async with serving(tmp_path, max_sessions=1) as jobs:
            record = await jobs.run("a secret", session="old")
            await jobs.run("two", session="new")
            await until(lambda: jobs.engine.forgotten == {record})
            assert (await jobs.store.find("", "a secret"))["result"]
            await jobs.dispatcher.erase(jobs.store.erase_session("", "old"))
            assert b"a secret" not in files(tmp_path)

    asyncio.run(main())


@pytest.mark.parametrize("session", [None, "s"])
def test_an_erasure_returns_once_the_engine_has_forgotten(tmp_path, session):
    async def main():
        async with serving(tmp_path) as jobs:
            record = await jobs.run("one", session=session)
            await jobs.run("other")
            await jobs.dispatcher.erase(jobs.store.erase_job("", "one"))
            assert jobs.engine.forgotten == {record}

    asyncio.run(main())


def test_what_one_server_could_not_forget_the_next_one_does(tmp_path):
    async def main():
        async with serving(tmp_path) as jobs:
            record, jobs.engine.fails = await jobs.run("one", session="s"), True
            with pytest.raises(Unavailable, match="still has copies, as its files"):
                await jobs.dispatcher.erase(jobs.store.erase_session("", "s"))
        async with serving(tmp_path) as jobs:
            await until(lambda: jobs.engine.forgotten == {record})

    asyncio.run(main())


ROWS = {
    "jobs": "(rowid, tenant, key, id, queue, posted, settings, system, prompt, result) "
    "VALUES (?1, '', ?1, '', '', 0, ?2, '', '', '')",
    "sessions": "(rowid, tenant, name, system) VALUES (?1, '', ?1, ?2)",
    "messages": "(rowid, tenant, session, position, role, content) VALUES (?1, '', '', ?1, '', ?2)",
}


@pytest.mark.parametrize("table", ROWS)
def test_no_copy_is_left_of_rows_that_sqlite_has_moved(tmp_path, table):
    """With `secure_delete` alone, a few of these rows would stay in the file."""
    chance, numbers = random.Random(1), range(1, 8000)
    erased = chance.sample(numbers, 6000)

    def churn(db):
        db.execute("PRAGMA foreign_keys=0")
        rows = [(each, f"<{each}>" * chance.randint(3, 30)) for each in numbers]
        db.executemany(f"INSERT INTO {table} {ROWS[table]}", rows)
        db.executemany(f"DELETE FROM {table} WHERE rowid = ?", [(each,) for each in erased])

    async def main():
        database = Database(tmp_path, "default")
        await database.run(churn)
        await database.truncate_wal()
        found = set(map(int, re.findall(rb"<(\d+)><\1>", files(tmp_path))))
        await database.close()
        assert found == {*numbers} - {*erased}

    asyncio.run(main())


@pytest.mark.parametrize("version", [1, 2])
def test_an_upgrade_drops_what_an_earlier_release_deleted(tmp_path, version):
    with closing(sqlite3.connect(tmp_path / FILE)) as db:
        sample = Path(__file__).with_name(f"format_{version}.sql").read_text()
        db.executescript(f"PRAGMA journal_mode=WAL; {sample}")
        db.execute("UPDATE jobs SET prompt = ? WHERE number = 2", ("long ago " * 50_000,))
        db.executescript("PRAGMA wal_checkpoint; DELETE FROM jobs WHERE number = 2")
    assert b"long ago" in files(tmp_path)

    async def main():
        store = store_in(tmp_path)
        await store.erase_job("a" if version == 2 else "", "11111111-1111-4111-8111-111111111111")
        await store.database.close()

    asyncio.run(main())
    assert b"long ago" not in files(tmp_path)
    assert b"Hello." not in files(tmp_path)


def test_trimming_counts_messages_across_an_erased_turn(tmp_path):
    async def main():
        store = store_in(tmp_path)
        for prompt in "12345":
            await store.add("", job(prompt, session="s"), "tiny")
        for number in (1, 2, 3):
            await store.end(number, FINISHED)
        await store.erase_job("", "1")
        await store.end(4, FINISHED | {"dropped_messages": 2})
        _, history = await store.load(5)
        await store.database.close()
        assert [message.content for message in history[::2]] == ["3", "4"]

    asyncio.run(main())


def test_a_job_whose_key_goes_while_it_waits_in_the_engine_is_held(tmp_path):
    async def main():
        async with serving(tmp_path) as jobs:
            jobs.gate.has_key = lambda tenant: not jobs.engine.records
            await jobs.run("one")
            assert (await jobs.store.find("", "one"))["result"] is None

    asyncio.run(main())


def test_held_jobs_are_stopped_once_their_key_has_been_gone_for_the_retention(tmp_path, clock):
    async def main():
        store = store_in(tmp_path, retention_s=100)
        await store.add("a", job("one"), "tiny")
        stopped = []
        for ahead_s, revoked in [(0, {"a"}), (90, set()), (150, {"a"}), (240, {"a"}), (260, {"a"})]:
            clock.ahead_s = ahead_s
            stopped.append(await store.track_revoked(revoked))
        result = (await store.find("a", "one"))["result"]
        await store.database.close()
        assert stopped == [False, False, False, False, True]
        assert '"reason": "revoked"' in result

    asyncio.run(main())


def test_an_erased_jobs_messages_and_schema_leave_the_file(tmp_path):
    async def main():
        store = store_in(tmp_path)
        messages = [{"role": "user", "content": "a secret message"}]
        body = {"id": "1", "messages": messages, "json_schema": {"const": "a secret schema"}}
        await store.add("", parse_job(body, any_id=True), "tiny")
        await store.database.truncate_wal()
        assert files(tmp_path).count(b"a secret") == 2
        await store.erase_job("", "1")
        await store.database.close()

    asyncio.run(main())
    assert b"a secret" not in files(tmp_path)
