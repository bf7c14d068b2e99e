"""The store without a server: its format, and what its queries cost."""

import asyncio
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path

import pytest

from booster_api_jobs._database import Database, upgrade_script
from booster_api_jobs._listing import PageQuery
from booster_api_jobs._requests import parse_job
from booster_api_jobs._store import Options, Store


def layout(*scripts):
    with closing(sqlite3.connect(":memory:")) as db:
        for script in scripts:
            db.executescript(script)
        return db.execute("SELECT name, sql FROM sqlite_master ORDER BY name").fetchall()


def sample(version):
    return Path(__file__).with_name(f"format_{version}.sql").read_text()


def test_a_new_database_and_an_upgraded_one_are_like_the_latest_sample():
    assert layout(upgrade_script(0)) == layout(sample(4))
    for version in (1, 2, 3):
        assert layout(sample(version), upgrade_script(version)) == layout(sample(4))


@pytest.mark.parametrize("version", [1, 2, 3])
def test_an_upgrade_keeps_every_value_and_counts_what_is_there(version):
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(sample(version))
        db.row_factory = lambda cursor, row: dict(sqlite3.Row(cursor, row))

        def rows():
            tables = ("jobs", "sessions", "messages")
            return [row for table in tables for row in db.execute(f"SELECT * FROM {table}")]

        before = rows()
        db.executescript(upgrade_script(version))
        for old, new in zip(before, rows(), strict=True):
            assert new.items() >= ({"tenant": ""} | old).items()
        linked = db.execute("SELECT content, job FROM messages WHERE job IS NOT NULL").fetchall()
        assert linked == [{"content": "Hi", "job": 1}, {"content": "Hello.", "job": 1}]
        tallies = db.execute("SELECT unfinished, sessions FROM tallies WHERE unfinished").fetchall()
        assert tallies == [{"unfinished": 1, "sessions": 1}]


@pytest.mark.parametrize("sessions", [lambda n: None, lambda n: "one", str])
def test_a_job_costs_the_same_whatever_the_backlog(tmp_path, sessions):
    async def steps(backlog):
        store, counted = Store(Database(tmp_path, str(backlog)), Options(max_sessions=1)), []

        def job(n):
            body = {"id": str(uuid.uuid4()), "prompt": "Hi", "session": sessions(n)}
            return parse_job(body, any_id=False)

        await store.database.run(lambda db: db.execute("PRAGMA synchronous=OFF").close())
        for n in range(backlog):
            await store.add("ab"[n % 2], job(n), "tiny")
        await store.database.run(lambda db: db.set_progress_handler(lambda: counted.append(1), 1))
        await store.add("a", last := job(backlog), "tiny")
        number = min(await store.runnable({"tiny": 2}))
        await store.load(number)
        await store.start(number)
        await store.end(number, {"status": "finished", "output": "", "dropped_messages": 0})
        await store.sweep()
        for more in ({}, {"unfinished": True}, {"session": sessions(0) or "none"}):
            _, cursor = await store.page("a", PageQuery(limit=1, **more))
            await store.page("a", PageQuery(limit=1, after=cursor or "", **more))
        await store.erase_job("a", last.id)
        await store.database.close()
        return len(counted)

    assert asyncio.run(steps(400)) < 1.1 * asyncio.run(steps(10))


def test_pages_lose_no_job_to_erasures_posts_or_equal_times(tmp_path):
    async def main():
        store, listed, cursor = Store(Database(tmp_path, "paged"), Options()), [], ""

        async def post(tenant, job_id):
            await store.add(tenant, parse_job({"id": job_id, "prompt": "Hi"}, any_id=True), "tiny")

        for n in range(7):
            await post("a", f"é &{n}")
            await post("b", f"theirs {n}")
        await store.database.run(lambda db: db.execute("UPDATE jobs SET posted = 0.1").close())
        while cursor is not None:
            page, cursor = await store.page("a", PageQuery(limit=3, after=cursor))
            listed += [row["id"] for row in page]
            await store.erase_job("a", listed[-1])
            await post("a", f"newer than {listed[-1]}")
        await store.database.close()
        return listed

    assert asyncio.run(main()) == [f"é &{n}" for n in reversed(range(7))]
