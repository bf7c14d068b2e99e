import os

import pytest

from booster_core import ModelSettings
from booster_core._models.memory_plan import least_tokens, size_cache
from booster_core._system.resources import free_memory_bytes, usable_cores


def machine(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return root


SIBLINGS = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
V2 = {"proc/self/cgroup": "0::/pod/app"}
V1 = {"proc/self/cgroup": "4:cpu,cpuacct:/docker/abc\n3:memory:/docker/abc"}


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        (
            {SIBLINGS.format(n): f"{n % 4},{n % 4 + 4}" for n in range(8)},
            4,
        ),
        (V2 | {"sys/fs/cgroup/pod/app/cpu.max": "max 100000"}, 8),
        (V2 | {"sys/fs/cgroup/pod/cpu.max": "350000 100000"}, 3),
        (V2 | {"sys/fs/cgroup/cpu.max": "50000 100000"}, 1),
        (
            V1
            | {
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "200000",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
            2,
        ),
    ],
)
def test_usable_cores(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    assert usable_cores(machine(tmp_path, files)) == cores


@pytest.mark.parametrize(
    "files",
    [
        V2
        | {
            "sys/fs/cgroup/pod/memory.max": "5000",
            "sys/fs/cgroup/pod/memory.stat": "anon 1000\nfile 3000",
        },
        V1
        | {
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "5000",
            "sys/fs/cgroup/memory/memory.stat": "total_rss 1000",
        },
    ],
)
def test_a_containers_memory_limit_counts(tmp_path, files):
    assert free_memory_bytes(machine(tmp_path, files)) == 4000


@pytest.mark.parametrize(
    ("settings", "trained", "fitting", "expected"),
    [
        ({}, 8192, 10**7, (8192, 32768)),
        ({}, 131072, 10**7, (32768, 32768)),
        ({}, 8192, 8192, (4096, 4096)),
        ({"sequences": 1}, 8192, 10**7, (8192, 8192)),
        ({"context": "2K"}, 8192, 10**7, (8192, 16384)),
        ({"context": 8192}, 8192, 9000, (8192, 8192)),
        ({"cache_tokens": 1000}, 8192, 10**7, (1000, 1000)),
    ],
)
def test_context_and_cache_follow_settings_and_memory(settings, trained, fitting, expected):
    settings = ModelSettings(model="m", **settings)
    tokens = size_cache(settings, trained, fitting // 2, least_tokens(settings, trained))
    assert (min(tokens, trained), tokens) == expected
