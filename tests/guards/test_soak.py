"""The short form of benchmarks/soak.py."""

import pytest

from support.soak import soak
from support.soak_calls import PROTOCOLS


@pytest.mark.long
def test_a_busy_server_outlives_hang_ups_and_kills_and_does_not_grow(tiny, tmp_path):
    flags = ["--backend=llamacpp", "--threads=1"]
    report = soak(tiny, tmp_path, requests=1000, max_tokens=24, flags=flags)
    print(report)
    assert not report.faults
    assert report.outcomes.total() == 1000
    for protocol in PROTOCOLS:
        assert report.outcomes[protocol, "answered"] > report.outcomes[protocol, "hung up"] > 0
    assert report.jobs == report.outcomes["jobs", "answered"]
    assert len(report.failed_by_kill) == 5
    assert sum(report.failed_by_kill), "no kill met a running request"
