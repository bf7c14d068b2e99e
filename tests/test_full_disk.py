"""A full disk costs the cache, never an acknowledged job.

The disk is a small tmpfs. Without the right to mount one, it is a folder that a preloaded library
holds to the same size, so the servers meet the same ENOSPC in the same calls.
"""

import errno
import os
import shutil
import sqlite3
import subprocess
import time
import uuid
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from booster_cache_prefixes.disk import RESERVE_BYTES
from support.plugins import install_plugin
from support.server import Server, wait_until
from support.tiny_models import write_tiny_model

SIZE = RESERVE_BYTES + 16 * 2**20
FORMAT_1 = Path(__file__).parents[1] / "plugins/api_jobs/tests/format_1.sql"
LIBRARY = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>
#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static __thread long used;
static long pages(long bytes) { return (bytes + 4095) / 4096; }
static int add(const char *path, const struct stat *file, int kind) {
    used += kind == FTW_F ? pages(file->st_size) : 0;
    return 0;
}
static long free_pages(void) {
    used = 0;
    ftw(getenv("SMALL_DISK"), add, 8);
    return used < pages(SIZE) ? pages(SIZE) - used : 0;
}
static int is_inside(const char *path) {
    return !strncmp(path, getenv("SMALL_DISK"), strlen(getenv("SMALL_DISK")));
}
static int fits(int fd, off64_t at, size_t count) {
    char link[32], path[4096] = "";
    struct stat file;
    if (fstat(fd, &file) || !S_ISREG(file.st_mode)) return 1;
    sprintf(link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) < 0 || !is_inside(path)) return 1;
    if (at < 0) at = lseek(fd, 0, SEEK_CUR);
    if (pages(at + count) - pages(file.st_size) <= free_pages()) return 1;
    errno = ENOSPC;
    return 0;
}
ssize_t write(int fd, const void *data, size_t count) {
    return fits(fd, -1, count) ? REAL(write)(fd, data, count) : -1;
}
ssize_t pwrite(int fd, const void *data, size_t count, off_t at) {
    return fits(fd, at, count) ? REAL(pwrite)(fd, data, count, at) : -1;
}
ssize_t pwrite64(int fd, const void *data, size_t count, off64_t at) {
    return pwrite(fd, data, count, at);
}
int statvfs64(const char *path, struct statvfs64 *disk) {
    int failed = REAL(statvfs64)(path, disk);
    if (!failed && is_inside(path)) disk->f_frsize = 4096, disk->f_bavail = free_pages();
    return failed;
}
"""


class SmallDisk:
    def __init__(self, path, is_mounted):
        self.path, self._is_mounted = path, is_mounted
        self._ballast = path / "ballast"
        self._ballast.touch()

    @property
    def free(self):
        if self._is_mounted:
            return shutil.disk_usage(self.path).free
        sizes = (file.stat().st_size for file in self.path.rglob("*") if file.is_file())
        return SIZE - sum(-(-size // 4096) * 4096 for size in sizes)

    def fill(self, but=0):
        """As another program would."""
        with self._ballast.open("ab") as file:
            if not self._is_mounted:
                file.truncate(file.tell() + self.free - but)
                return
            while (room := self.free - but) > 0:
                try:
                    os.posix_fallocate(file.fileno(), file.seek(0, os.SEEK_END), room)
                except OSError as error:
                    if error.errno != errno.ENOSPC:  # the server may have taken some of the room
                        raise

    def empty(self):
        self._ballast.write_bytes(b"")

    def prefixes(self):
        return list(self.path.glob("prefixes/*/*.prefix"))


@pytest.fixture
def disk(tmp_path, monkeypatch):
    (path := tmp_path.resolve() / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={SIZE}", "tmpfs", path]
    is_mounted = subprocess.run(mount, capture_output=True).returncode == 0
    if not is_mounted:
        library = tmp_path / "small_disk.so"
        command = ["cc", "-shared", "-fPIC", f"-DSIZE={SIZE}", "-o", library, "-xc", "-", "-ldl"]
        subprocess.run(command, input=LIBRARY, text=True, check=True)
        monkeypatch.setenv("SMALL_DISK", str(path))
        monkeypatch.setenv("LD_PRELOAD", str(library))
    yield SmallDisk(path, is_mounted)
    if is_mounted:
        subprocess.run(["umount", "--lazy", path], check=True)


@pytest.fixture
def slow(disk, tmp_path, monkeypatch):
    """A server with one sequence, on the backend that never ends an answer itself."""
    install_plugin(tmp_path, monkeypatch, "faults", module="support.fault_plugin")
    model = write_tiny_model(tmp_path / "tiny.gguf", context=10**5)
    return lambda: Server(
        "--model", model, "--backend", "slow", "--sequences", 1, "--swap", disk.path
    )


def post(server, job_id, **more):
    body = {"id": job_id, "prompt": "Hi", "max_tokens": 4, "temperature": 0} | more
    return server.call("POST", "/jobs", body)


def acknowledged(server, **more):
    status, answer = post(server, job_id := str(uuid.uuid4()), **more)
    assert status == 200, answer
    return job_id


def refused(server):
    status, answer = post(server, job_id := str(uuid.uuid4()))
    assert (status, "free disk space" in answer["error"]) == (503, True)
    return job_id


def get(server, job_id):
    status, job = server.call("GET", f"/jobs/{job_id}")
    assert status == 200, job
    return job


def output(server, job_id):
    wait_until(lambda: get(server, job_id)["status"] == "finished", 60)
    return get(server, job_id)["output"]


def chat(server, text="Hi", **more):
    body = {"messages": [{"role": "user", "content": text}], "max_tokens": 4, "temperature": 0}
    status, answer = server.call("POST", "/v1/chat/completions", body | more)
    assert status == 200, answer
    return answer["choices"][0]["message"]["content"]


@pytest.mark.long
def test_the_cache_makes_way_for_jobs_and_comes_back(disk, smollm2):
    with Server("--model", smollm2, "--context", 512, "--swap", disk.path) as server:
        answer = chat(server)
        wait_until(disk.prefixes, 30)
        # Filling takes a while, and would also take any room that the worker freed meanwhile.
        (worker,) = psutil.Process(server.process.pid).children()
        worker.suspend()
        disk.fill()
        worker.resume()
        assert chat(server) == answer
        wait_until(lambda: not disk.prefixes(), 30)
        assert output(server, acknowledged(server)) == answer
        assert disk.prefixes() == []
        disk.empty()

        def is_saved_again():
            chat(server, max_tokens=1)
            time.sleep(0.3)  # prefixes are saved when the model is idle
            return disk.prefixes()

        wait_until(is_saved_again, 30)
        assert server.log.count("prefixes cannot be kept") == 1


def test_jobs_wait_for_room_and_hold_up_no_other_request(disk, slow):
    with slow() as server:
        done = acknowledged(server)
        answer = output(server, done)
        running, queued = acknowledged(server, max_tokens=150), acknowledged(server, max_tokens=150)
        wait_until(lambda: get(server, running)["output"], 30)
        disk.fill()
        lost = refused(server)
        assert server.call("DELETE", f"/jobs/{queued}")[0] == 503
        assert get(server, done)["output"] == chat(server) == answer
        wait_until(lambda: len(get(server, running)["output"]) == 150, 30)
        assert get(server, running)["status"] == "processing"
        assert server.log.count("jobs are unavailable") == 1
        disk.empty()
        assert output(server, running) == output(server, queued) == chat(server, max_tokens=150)
        assert server.call("GET", f"/jobs/{lost}")[0] == 404


@pytest.mark.parametrize("end", [pytest.param("terminate", marks=pytest.mark.long), "kill"])
def test_jobs_outlive_a_restart_on_a_full_disk(disk, slow, end, tmp_path):
    with slow() as server:
        done = acknowledged(server)
        answer = output(server, done)
        (brake := tmp_path / "tiny.brake").touch()  # so that the long job outlasts every timeout
        waiting = [acknowledged(server, max_tokens=150)]
        wait_until(lambda: get(server, waiting[0])["output"], 30)
        waiting.append(acknowledged(server, max_tokens=4))  # only now, so that it cannot overtake
        disk.fill()
        getattr(server.process, end)()
        server.process.wait(30)
    disk.fill()
    with slow() as server:
        assert get(server, done)["output"] == answer
        assert get(server, waiting[1])["status"] == "queued"
        brake.unlink()
        disk.empty()
        assert [len(output(server, job_id)) for job_id in waiting] == [150, 4]


@pytest.mark.long
def test_a_database_that_was_closed_is_read_on_a_full_disk(disk, slow):
    """SQLite deleted its side files then, and wants them back even to read."""
    with slow() as server:
        answer = output(server, done := acknowledged(server))
    assert not list(disk.path.glob("*-shm"))
    disk.fill()
    with slow() as server:
        assert get(server, done)["output"] == answer
        refused(server)
        disk.empty()
        assert output(server, acknowledged(server)) == answer


def test_an_upgrade_of_the_database_waits_for_room(disk, slow):
    path = disk.path / "jobs-default-37a8eec1.sqlite"
    with closing(sqlite3.connect(path)) as db:
        db.executescript(f"PRAGMA journal_mode=WAL; {FORMAT_1.read_text()}")
        db.execute("UPDATE jobs SET ended = ? WHERE ended IS NOT NULL", (time.time(),))
        db.commit()

    def contents():
        with closing(sqlite3.connect(path)) as db:
            return list(db.iterdump())

    before = contents()
    disk.fill()
    with slow() as server:
        assert "its upgrade to format 4 needs 1 MiB" in post(server, str(uuid.uuid4()))[1]["error"]
        # The room is there, and then is not: the upgrade's writes fail half-way.
        process = psutil.Process(server.process.pid)
        limits = process.rlimit(psutil.RLIMIT_FSIZE)
        process.rlimit(psutil.RLIMIT_FSIZE, (40_000, limits[1]))
        disk.empty()
        assert "cannot be written" in post(server, str(uuid.uuid4()))[1]["error"]
        assert contents() == before
        process.rlimit(psutil.RLIMIT_FSIZE, limits)
        assert output(server, "11111111-1111-4111-8111-111111111111") == "Hello."
        assert len(output(server, "22222222-2222-4222-8222-222222222222")) == 4
