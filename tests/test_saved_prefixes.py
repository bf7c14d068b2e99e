"""Prefixes in memory and on disk, and checkpoints, on a fake backend."""

import errno
import os
import random
import shutil
import stat
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from booster_cache_prefixes import disk, opening, upkeep
from booster_cache_prefixes.part import read_part
from booster_core import ModelSettings
from booster_core._contracts.prefix_store import EVERYTHING, Origin
from booster_core._worker.origin import model_label, record_label
from support.core import read_model_file
from support.fake_backend import END, CheckpointingFakeBackend, FullFakeBackend, SavingFakeBackend
from support.scheduling import Job, make, run
from support.server import wait_until

LONG = [n % 251 for n in range(700)]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "prefixes"


@pytest.fixture
def model(tiny, tmp_path):
    return Path(shutil.copy(tiny, tmp_path))


@pytest.fixture
def start(model, folder):
    """Starts a scheduler, as a new worker would."""

    def start(kind=FullFakeBackend, model=model, sequences=2, context=1000, **settings):
        settings = ModelSettings(model=model, prefix_folder=folder, **settings)
        store = opening.prepare_store(read_model_file(model), settings)(make(kind)[1]).store
        return make(kind, store=store, sequences=sequences, context=context)[0]

    return start


def cached(scheduler, prompt, tenant="", count=3, origin=None):
    run(scheduler, job := Job(prompt, count, tenant, origin=origin))
    assert job.output == job.alone()
    return job.cached


def save(scheduler, *prompts):
    for prompt in prompts:
        cached(scheduler, prompt)
    scheduler.close()


def files(folder):
    return sorted(folder.glob("*/*"), key=lambda path: read_part(path).start)


@pytest.mark.parametrize("kind", [FullFakeBackend, SavingFakeBackend])
@pytest.mark.parametrize("off", ["prefix_memory_mb", "prefix_disk_mb"])
def test_an_evicted_prefix_comes_back_from_either_place(start, kind, off):
    scheduler = start(kind, **{off: 0})
    for prompt in (LONG, [1, 1], [2, 2], [3, 3]):
        cached(scheduler, prompt)
    assert cached(scheduler, [*LONG[:600], 255]) == 600
    assert scheduler.cache.restored_tokens == 600


def with_copy_time(scheduler, part_s):
    """The fake backend computes a part in about 0.8 s."""
    backend = scheduler._backend
    save = backend.save

    def slow_save(*arguments):
        backend.now_s += part_s
        return save(*arguments)

    backend.save = slow_save
    return scheduler


@pytest.mark.parametrize(("part_s", "expected"), [(0.1, 600), (0.4, 256)])
def test_eviction_stops_copying_once_computing_proves_about_as_fast(start, part_s, expected):
    scheduler = with_copy_time(start(), part_s)
    for prompt in (LONG, [1, 1], [2, 2], [3, 3]):
        cached(scheduler, prompt)
    assert cached(scheduler, [*LONG[:600], 255]) == expected


def test_slow_copies_wait_for_idle_time_or_the_shutdown(start, folder):
    scheduler = with_copy_time(start(), 0.4)
    store = scheduler.cache.store
    cached(scheduler, LONG)
    assert store.save_ahead(busy=True)
    store.store.wait()
    assert not store.save_ahead(busy=True)
    assert store.save_ahead(busy=False)
    store.store.wait()
    assert len(files(folder)) == 2
    scheduler.close()
    assert len(files(folder)) == 3


def test_a_prefix_outlives_a_restart(start):
    save(start(), LONG)
    assert cached(start(), LONG) == len(LONG) - 1


def open_sample(folder, version):
    shutil.copytree(Path(__file__).with_name(f"prefixes-{version}"), folder)
    for path in folder.glob("*/*"):
        path.touch()  # a checkout may be older than prefixes get
    settings = ModelSettings(model="m", prefix_folder=folder)
    return opening.open_store(f"{'a' * 12}-{'b' * 12}", "sample", settings)


def test_files_of_version_1_are_deleted_since_they_name_no_owner(folder):
    assert open_sample(folder, 1).find("", [1, 2, 3, 4]) == []
    assert files(folder) == []


def test_files_of_version_2_open_whole(folder, caplog):
    store = open_sample(folder, 2)

    def found(tenant, *tokens):
        return [(bytes(store.state(part)), reach) for part, reach in store.find(tenant, tokens)]

    assert found("", 1, 2, 3, 4, 70_000, 6) == [(b"first", 3), (b"second", 5)]
    assert found("key", 1, 2, 3, 4) == [(b"whole", 4)]
    assert found("key", 1, 2, 3, 9) == [(b"whole", 2)]
    assert not caplog.messages
    upkeep.erase([folder], {record_label("job 1")})
    assert found("", 1, 2, 3, 4, 70_000, 6) == [(b"first", 3)]
    upkeep.erase([folder], {model_label("tiny")})
    assert files(folder) == []


def test_idle_time_saves_it_before_any_shutdown(start, folder):
    cached(scheduler := start(), LONG)
    while scheduler.cache.store.save_ahead(busy=False):
        pass
    scheduler.cache.store.store.wait()
    assert cached(start(), LONG) == len(LONG) - 1


def test_a_worker_can_take_in_what_its_predecessor_saved_after_it_started(start):
    old, new = start(), start()
    save(old, LONG)
    new.cache.store.rescan()
    assert cached(new, LONG) == len(LONG) - 1


def test_a_running_answer_is_saved_at_shutdown(start):
    (scheduler := start()).submit(job := Job(LONG, 200))
    while not job.output:
        scheduler.step()
    scheduler.close()
    assert cached(start(), LONG) == len(LONG) - 1


def test_with_the_disk_off_nothing_is_written(start, folder):
    save(start(prefix_disk_mb=0), LONG)
    assert not folder.exists()


def test_a_shared_prefix_is_stored_once(start, folder):
    save(start(), *([*LONG, *[251 + n] * 8] for n in range(5)))
    stored = sum(len(read_part(path).tokens) for path in files(folder))
    assert stored == 700 + 5 * 10 + 700 % 256  # the first one's last part is not for sharing


def test_only_what_the_cache_lacks_is_loaded(start):
    save(start(), LONG)
    scheduler = start()
    cached(scheduler, [*LONG[:520], 255])
    before = scheduler.cache.restored_tokens
    assert cached(scheduler, LONG) == 699
    assert scheduler.cache.restored_tokens - before == 699 - 512


def test_requests_that_arrive_together_load_their_prefix_once(start):
    save(start(), LONG)
    run(scheduler := start(sequences=4), *(Job([*LONG, 255, n]) for n in range(4)))
    assert scheduler.cache.restored_tokens == 700


def test_another_tenant_gets_nothing(start):
    save(start(), LONG)
    assert cached(start(), LONG, "other") == 0


def test_a_smaller_context_loads_what_fits(start):
    save(start(), LONG)
    assert cached(start(context=600), LONG[:590]) == 512


def test_files_and_folders_are_private_whatever_the_umask(start, folder):
    folder.mkdir(0o777)
    before = os.umask(0)
    try:
        save(start(), LONG)
    finally:
        os.umask(before)
    modes = {stat.S_IMODE(path.stat().st_mode) for path in [folder, *folder.rglob("*")]}
    assert modes == {0o700, 0o600}


def flip(at):
    return lambda data: data[:at] + bytes([data[at] ^ 1]) + data[at:][1:]


@pytest.mark.parametrize(
    "damage",
    [
        *map(flip, [0, 8, 12, 28, 32, 36, 40, 47, 48, 64, 500, -50, -1]),
        lambda data: data[:-1],
        lambda data: data[:20],
        lambda data: b"",
        lambda data: data + b"x",
        lambda data: bytes(len(data)),
    ],
)
@pytest.mark.parametrize("when", ["before the start", "while running"])
def test_a_damaged_file_is_discarded_and_the_rest_is_used(start, folder, damage, when, caplog):
    save(start(), LONG)
    scheduler = start() if when == "while running" else None
    path = files(folder)[1]
    path.write_bytes(damage(path.read_bytes()))
    scheduler = scheduler or start()
    assert cached(scheduler, LONG) == 256
    assert "is discarded" in caplog.text
    scheduler.close()
    assert cached(start(), LONG) == len(LONG) - 1


def test_a_file_under_another_ones_name_is_not_trusted(start, folder):
    save(start(), LONG)
    first, second, _ = files(folder)
    shutil.copy(first, second)
    assert cached(start(), LONG) == 256


def test_state_that_the_backend_refuses_is_discarded(start, folder):
    class Refusing(FullFakeBackend):
        def load(self, seq, start, state):
            raise ValueError("no")

    save(start(), LONG[:100])
    scheduler = start(Refusing)
    assert cached(scheduler, LONG) == 0
    scheduler.cache.store.store.wait()
    assert files(folder) == []


def overwrite(model, at):
    """Change one byte, and keep the size and the mtime, as `cp -p` can."""
    status = model.stat()
    model.write_bytes(flip(at)(model.read_bytes()))
    os.utime(model, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("at", [-1, -12345])
@pytest.mark.parametrize("is_linked_too", [False, True])
def test_a_changed_model_file_makes_its_prefixes_stale(start, model, folder, at, is_linked_too):
    save(start(), LONG)
    overwrite(model, at)
    if is_linked_too:
        model.with_suffix(".link").hardlink_to(model)
    assert cached(start(), LONG) == 0
    assert files(folder) == []


@pytest.mark.parametrize("link_stays", [True, False])
def test_a_hard_link_to_the_model_file_keeps_its_prefixes(start, model, link_stays):
    save(start(), LONG)
    before = model.stat().st_ctime_ns
    (link := model.with_suffix(".link")).hardlink_to(model)
    if not link_stays:
        link.unlink()
    assert model.stat().st_ctime_ns != before
    assert cached(start(), LONG) == len(LONG) - 1


@pytest.fixture
def large(monkeypatch):
    """Makes the tiny model far larger than the sample that identifies it."""
    monkeypatch.setattr(opening, "_BLOCK_BYTES", 1024)


@pytest.mark.parametrize("is_linked_too", [False, True])
def test_a_change_outside_the_sample_makes_prefixes_stale(start, model, large, is_linked_too):
    save(start(), LONG)
    assert cached(start(), LONG) == len(LONG) - 1
    overwrite(model, -12345)
    if is_linked_too:
        model.with_suffix(".link").hardlink_to(model)
    assert cached(start(), LONG) == 0


@pytest.mark.parametrize("change", ["mtime", "sampled byte"])
def test_a_stored_model_keeps_its_prefixes_until_it_changes(start, tiny, tmp_path, large, change):
    (tmp_path / ("a" * 64)).mkdir()
    stored = Path(shutil.copy(tiny, tmp_path / ("a" * 64)))
    save(start(model=stored), LONG)
    (tmp_path / "link").hardlink_to(stored)
    assert cached(start(model=stored), LONG) == len(LONG) - 1
    if change == "mtime":
        os.utime(stored, (1, 1))
    else:
        overwrite(stored, stored.stat().st_size // 64 * 50)
    assert cached(start(model=stored), LONG) == 0


def test_identifying_a_huge_model_reads_little_of_it(model, monkeypatch):
    file, sizes = read_model_file(model), []
    os.truncate(model, 40 * 2**30)  # a hole, which takes no space
    counter = SimpleNamespace(update=lambda block: sizes.append(len(block)), hexdigest=str)
    monkeypatch.setattr(opening.xxhash, "xxh3_128", lambda: counter)
    opening.identify(file)
    model.unlink()
    assert sum(sizes) == 16 * 2**20


def test_weights_that_change_while_they_load_neither_use_nor_save_prefixes(start, model, folder):
    save(start(), LONG)
    before = files(folder)
    settings = ModelSettings(model=model, prefix_folder=folder)
    connect = opening.prepare_store(read_model_file(model), settings)
    overwrite(model, -1)
    scheduler, _ = make(FullFakeBackend, store=connect(make(FullFakeBackend)[1]).store)
    assert cached(scheduler, [*LONG, 255]) == 0
    scheduler.close()
    assert files(folder) == before


def test_another_build_or_cache_type_neither_uses_nor_deletes_them(start):
    class Other(FullFakeBackend):
        state_format = "other"

    save(start(), LONG)
    assert cached(start(Other), LONG) == 0
    assert cached(start(), LONG) == len(LONG) - 1


def test_the_folder_may_be_deleted_at_any_time(start, folder):
    save(start(), LONG)
    scheduler = start()
    shutil.rmtree(folder)
    assert cached(scheduler, LONG) == 0
    scheduler.close()
    assert cached(start(), LONG) == len(LONG) - 1


def test_all_models_share_the_cap_and_the_least_recently_used_go(start, folder, model, tiny):
    prompts = [[n] * 50 for n in range(12)]
    save(start(model=tiny, prefix_disk_mb=1), *prompts[:6])
    save(start(model=tiny, prefix_disk_mb=1), prompts[0])
    (stranger := folder / "notes.txt").write_text("not ours")
    save(start(prefix_disk_mb=1), *prompts[6:])
    assert len(files(folder)) == 2**20 // disk.LEAST_BYTES
    assert stranger.exists()
    scheduler = start(model=tiny)
    assert [cached(scheduler, prompt) for prompt in prompts[:2]] == [49, 0]


class Bulky(FullFakeBackend):
    def save(self, seq, start, end):
        return memoryview(bytes(super().save(seq, start, end)).ljust(400_000))


def test_a_prefix_larger_than_the_cap_keeps_its_beginning(start):
    save(start(Bulky, prefix_disk_mb=1, prefix_memory_mb=0), LONG)
    assert cached(start(Bulky), LONG) == 512


@pytest.fixture
def space(folder, monkeypatch):
    """Its `bytes` are what the disk has for the cache, beyond the reserve."""
    space, real = SimpleNamespace(bytes=10**9), shutil.disk_usage

    def disk_usage(path):
        if not Path(path).is_relative_to(folder.parent):
            return real(path)
        used = sum(file.stat().st_size for file in folder.glob("*/*.prefix"))
        return SimpleNamespace(free=disk.RESERVE_BYTES + space.bytes - used)

    monkeypatch.setattr(shutil, "disk_usage", disk_usage)
    return space


def test_on_a_small_disk_new_prefixes_replace_the_oldest(start, space):
    space.bytes, prompts = 1_400_000, [[n] * 50 for n in range(5)]
    for prompt in prompts:
        save(start(Bulky), prompt)
    scheduler = start(Bulky, sequences=8)
    assert [cached(scheduler, prompt) for prompt in prompts] == [0, 0, 49, 49, 49]


def test_an_idle_cache_gives_back_only_what_the_reserve_lacks(start, folder, space):
    prompts = [[n] * 50 for n in range(4)]
    for prompt in prompts:
        save(start(Bulky), prompt)
    scheduler = start(Bulky, sequences=8)
    space.bytes = 1_000_000
    wait_until(lambda: len(list(folder.glob("*/*"))) < 3, 10)
    assert [cached(scheduler, prompt) for prompt in prompts] == [0, 0, 49, 49]


def test_a_prefix_that_found_no_room_is_written_when_it_is_next_used(start, folder, space):
    space.bytes = -1
    save(scheduler := start(), LONG)
    assert files(folder) == []
    space.bytes = 10**9
    wait_until(lambda: scheduler.cache.store.store._disk.capacity_bytes, 10)
    save(scheduler, [*LONG, 255])
    assert cached(start(), LONG) == len(LONG) - 1


def test_a_disk_with_no_room_for_the_folder_is_used_later(start, folder, monkeypatch):
    def mkdir(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "mkdir", mkdir)
        scheduler = start()
    save(scheduler, LONG)
    assert cached(start(), LONG) == len(LONG) - 1


def test_a_quota_that_is_reached_makes_the_cache_give_way(start, folder, monkeypatch, caplog):
    def write(*_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    save(start(), LONG)
    monkeypatch.setattr(disk, "write_part", write)
    save(start(), [5] * 100)
    assert (files(folder), caplog.text.count("nearly full")) == ([], 1)


def test_a_full_disk_costs_the_prefixes_and_one_warning(start, folder, space, caplog):
    space.bytes = -1
    save(start(), LONG, [5] * 100)
    assert files(folder) == []
    assert caplog.text.count(f"{folder}: the disk is nearly full") == 1


@pytest.mark.parametrize("problem", ["a file", "another user's"])
def test_an_unusable_folder_leaves_memory_and_a_warning(
    start, folder, problem, monkeypatch, caplog
):
    if problem == "a file":
        folder.touch()
    else:
        monkeypatch.setattr(os, "getuid", lambda: os.geteuid() + 1)
    scheduler = start(sequences=1)
    assert [cached(scheduler, prompt) for prompt in (LONG, [9, 9], LONG)] == [0, 0, 699]
    assert "--prefix-disk-mb 0" in caplog.text


SYSTEM, QUESTION, OPENING = [*range(40), END], [*range(50, 80), END], [90, 91, 92]


def test_a_recurrent_model_reuses_a_conversation_whose_answer_was_reworded(start):
    scheduler = start(CheckpointingFakeBackend)
    history = SYSTEM + QUESTION
    cached(scheduler, history + OPENING)
    for _ in range(5):
        known = len(history)
        history = [*history, 90, 7, 7, END, *QUESTION]
        assert cached(scheduler, history + OPENING) == known


def test_a_recurrent_model_reuses_its_system_text_and_its_last_answer(start):
    scheduler = start(CheckpointingFakeBackend, sequences=4)
    answered = [*SYSTEM, *QUESTION, 7, 7, END]
    cached(scheduler, answered + QUESTION + OPENING)
    assert cached(scheduler, [*answered, 8, END, *OPENING]) == len(answered)
    assert cached(scheduler, [*SYSTEM, 8, END, *OPENING]) == len(SYSTEM)


def test_a_recurrent_model_computes_a_shared_prefix_once(start):
    scheduler = start(CheckpointingFakeBackend, sequences=4)
    run(scheduler, *(Job([*LONG, *[n] * 30], count=1) for n in range(4)))
    assert scheduler.computed_tokens == 700 + 4 * 30


def test_those_who_come_too_late_for_a_recurrent_leader_follow_one_another(start):
    scheduler = start(CheckpointingFakeBackend, sequences=8)
    scheduler.submit(first := Job([*LONG[:400], *[255] * 50], count=200))
    while not first.output:
        scheduler.step()
    run(scheduler, *(late := [Job([*LONG[:400], *[n] * 30], count=1) for n in range(7)]))
    assert [job.cached for job in late] == [0] + [400] * 6


def test_a_long_conversation_is_not_loaded_for_a_short_system_text(start):
    save(start(CheckpointingFakeBackend), [*SYSTEM, *LONG, END, *OPENING])
    assert cached(start(CheckpointingFakeBackend), SYSTEM + QUESTION) == 0


def test_state_that_could_not_be_kept_is_not_copied(start):
    class Huge(CheckpointingFakeBackend):
        def state_bytes(self, seq):
            return 2**40

        def save(self, seq, start, end):
            pytest.fail("it was copied")

    save(start(Huge), LONG)
    assert cached(start(Huge), LONG) == 0


def test_checkpoints_outlive_a_restart_and_a_conversation_is_stored_once(start, folder):
    history = SYSTEM + QUESTION
    for _ in range(3):
        scheduler = start(CheckpointingFakeBackend)
        for _ in range(4):
            history = [*history, 90, 7, 7, END, *QUESTION]
            cached(scheduler, history + OPENING)
        scheduler.close()
    assert len(files(folder)) == 1
    assert cached(start(CheckpointingFakeBackend), [*history, 90, 8, 8]) == len(history)


SECRET = [252, 253, 254] * 8
SAVING_KINDS = [FullFakeBackend, SavingFakeBackend, CheckpointingFakeBackend]


def of(record, store=True):
    return Origin(frozenset([EVERYTHING, record_label(record)]), store)


def is_on_disk(folder, tokens):
    """Parts are joined along their chains, so that no boundary hides the tokens."""
    parts = {part.id: part for part in map(read_part, files(folder))}

    def text(part):
        before = text(parts[part.parent]) if part.parent in parts else ""
        return before + "".join(map(chr, part.tokens))

    return any("".join(map(chr, tokens)) in text(part) for part in parts.values())


def forget(scheduler, folder, record):
    scheduler.forget(labels := {record_label(record)})
    upkeep.erase([folder], labels)


@pytest.mark.parametrize("kind", SAVING_KINDS)
def test_what_may_not_be_stored_is_cached_in_memory_alone(start, folder, kind):
    scheduler, prompt = start(kind, sequences=1), [*SYSTEM, *SECRET, *LONG[:100], END, 9]
    cached(scheduler, prompt, origin=of("", store=False))
    cached(scheduler, [7] * 20)
    assert cached(scheduler, prompt, origin=of("", store=False)) == len(prompt) - 1
    save(scheduler, stored := [*SYSTEM, *QUESTION, 9])
    assert not is_on_disk(folder, SECRET[:3])
    assert cached(start(kind), stored) == len(stored) - 1


@pytest.mark.parametrize("kind", SAVING_KINDS)
def test_a_turn_that_may_not_be_stored_costs_the_earlier_ones_nothing(start, folder, kind):
    scheduler, history = start(kind, sequences=1), [*SYSTEM, *QUESTION]
    cached(scheduler, [*history, 9], count=1)
    cached(scheduler, [*history, 9, *SECRET], origin=of("", store=False))
    scheduler.close()
    assert not is_on_disk(folder, SECRET[:3])
    assert cached(start(kind), [*history, 9]) == len(history)


@pytest.mark.parametrize("kind", SAVING_KINDS)
@pytest.mark.parametrize("when", ["unsaved", "in memory", "saved"])
def test_a_forgotten_record_leaves_the_cache_memory_and_the_disk(start, folder, kind, when):
    scheduler, prompt = start(kind), [*SECRET, *LONG[:300]]
    cached(scheduler, prompt, origin=of("a"))
    if when == "in memory":
        cached(scheduler, [1] * 20)
        cached(scheduler, [2] * 20)
    if when != "unsaved":
        scheduler.close()
        assert is_on_disk(folder, SECRET)
    forget(scheduler, folder, "a")
    scheduler.close()
    assert not is_on_disk(folder, SECRET[:3])
    assert cached(scheduler, prompt) == 0


def test_a_record_that_is_forgotten_while_it_runs_is_answered_and_not_kept(start, folder):
    (scheduler := start()).submit(job := Job(LONG, 20, origin=of("a")))
    while not job.output:
        scheduler.step()
    job.origin.erased = frozenset([record_label("a")])
    run(scheduler)
    scheduler.close()
    assert (job.output, files(folder)) == (job.alone(), [])
    assert cached(scheduler, LONG) == 0


def test_a_prefix_stays_for_as_long_as_any_request_that_has_it(start, folder):
    scheduler, first, second = start(), [*LONG, *SECRET], [*LONG, *[255] * 20]
    for record, prompt in (("a", first), ("b", second)):
        cached(scheduler, prompt, origin=of(record))
        scheduler.close()
    forget(scheduler, folder, "a")
    assert not is_on_disk(folder, SECRET[:3])
    assert cached(start(), second) == len(second) - 1
    for _ in range(2):  # the first worker finds the files under their new names
        cached(scheduler, [_] * 20, origin=of("b"))
    assert cached(scheduler, second, origin=of("b")) == len(second) - 1
    scheduler.close()
    forget(scheduler, folder, "b")
    assert files(folder) == []


@pytest.mark.parametrize("seed", range(12))
def test_the_disk_holds_only_prefixes_of_requests_that_are_stored_and_kept(start, folder, seed):
    rng = random.Random(seed)
    kind, jobs, erased = rng.choice(SAVING_KINDS), {}, set()
    scheduler = start(kind)
    for record in map(str, range(25)):
        earlier = rng.choice([[], *(job.tokens for job in jobs.values())])[:500]
        shared = earlier[: rng.choice([len(earlier), rng.randint(0, len(earlier))])]
        prompt = shared + rng.choices([0, 1, 2, END], k=rng.choice([1, 20, 300]))
        run(scheduler, jobs.setdefault(record, Job(prompt, origin=of(record, rng.random() < 0.7))))
        if rng.random() < 0.3:
            erased.add(victim := rng.choice(list(jobs)))
            forget(scheduler, folder, victim)
        if rng.random() < 0.3:
            scheduler.close()
            scheduler = rng.choice([scheduler, start(kind)])
    scheduler.close()
    kept = [job.tokens for record, job in jobs.items() if job.origin.store and record not in erased]
    assert all(job.output == job.alone() for job in jobs.values())
    parts = list(map(read_part, files(folder)))
    assert parts
    for part in parts:
        assert part.tokens.tolist() in [tokens[part.start : part.end] for tokens in kept]


def grow_old(folder, days):
    for path in files(folder):
        os.utime(path, (path.stat().st_mtime - days * 86400,) * 2)


def test_text_expires_although_its_beginning_is_used_every_day(start, folder):
    save(start(), [*SYSTEM, *SECRET])
    for day in range(3):
        assert is_on_disk(folder, SECRET)
        grow_old(folder, 3)
        save(start(), [*SYSTEM, *[100 + day] * 20])
    assert not is_on_disk(folder, SECRET[:3])
    assert cached(start(), [*SYSTEM, 7]) == len(SYSTEM)


def test_a_sequence_that_was_idle_past_the_age_is_not_saved_at_the_end(start, folder):
    scheduler = start(CheckpointingFakeBackend)
    cached(scheduler, LONG, origin=Origin(arrived=time.time() - 8 * 86400))
    scheduler.close()
    assert files(folder) == []


def test_clearing_reaches_what_another_process_has_not_saved_yet(start, folder):
    save(scheduler := start(), LONG)
    cached(scheduler, SECRET)
    upkeep.erase([folder], {EVERYTHING})
    scheduler.close()
    assert files(folder) == []
    save(scheduler, [*LONG, 255])
    assert cached(start(), LONG) == len(LONG) - 1
