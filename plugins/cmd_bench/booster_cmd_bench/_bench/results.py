"""Holds a run's samples and computes its figures. The dataclasses' fields are the JSON's keys.

The first server is the subject, and each of the others is a baseline that it is compared with.
"""

import contextlib
import json
import platform
import re
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

FORMAT = 1


@dataclass(frozen=True)
class Spread:
    """The median and the range of a figure over `count` rounds."""

    median: float
    low: float
    high: float
    count: int


def spread(values: Sequence[float]) -> Spread | None:
    if not values:
        return None
    return Spread(statistics.median(values), min(values), max(values), len(values))


@dataclass(frozen=True)
class Sample:
    """One server's result in one round."""

    server: str
    round: int
    value: float | None
    first_token_s: float
    details: dict[str, float] = field(default_factory=dict)
    requests: list[dict[str, float | None]] = field(default_factory=list)


@dataclass
class Series:
    """One workload's samples, in the order in which they were taken."""

    name: str
    title: str
    unit: str
    samples: list[Sample] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)

    def of(self, server: str) -> list[Sample]:
        return [sample for sample in self.samples if sample.server == server]

    def values(self, server: str) -> dict[int, float]:
        return {sample.round: sample.value for sample in self.of(server) if sample.value}

    def value(self, server: str) -> Spread | None:
        return spread(list(self.values(server).values()))

    def first_token_s(self, server: str) -> Spread | None:
        return spread([sample.first_token_s for sample in self.of(server)])

    def ratio(self, subject: str, baseline: str) -> Spread | None:
        """Return the subject's speedup. Ratios within each round cancel the machine's drift."""
        ours, theirs = self.values(subject), self.values(baseline)
        if self.unit == "s":  # less time is better
            ours, theirs = theirs, ours
        return spread([ours[number] / theirs[number] for number in ours if number in theirs])

    def best(self, subject: str, baselines: Sequence[str]) -> str | None:
        """Return the strongest baseline over all rounds. Choosing by round would reward luck."""
        ratios = {name: self.ratio(subject, name) for name in baselines}
        medians = {name: ratio.median for name, ratio in ratios.items() if ratio}
        return min(medians, key=lambda name: medians[name], default=None)


@dataclass
class ServerRecord:
    """What a report says about one server."""

    name: str
    url: str | None
    command: Sequence[str] | None
    model: str
    template_tokens: int
    characters_per_token: float  # in prose
    peak_rss_bytes: int | None = None


@dataclass
class Results:
    """Everything that one run has measured so far."""

    command: str
    started: str
    seed: int
    hardware: dict[str, Any]
    servers: list[ServerRecord] = field(default_factory=list)
    workloads: list[Series] = field(default_factory=list)
    complete: bool = False

    @property
    def names(self) -> list[str]:
        return [server.name for server in self.servers]

    def to_json(self) -> str:
        document = {"format": FORMAT, **asdict(self)}
        subject, *baselines = self.names
        for series, entry in zip(self.workloads, document["workloads"], strict=True):
            entry["summary"] = {
                name: {"value": series.value(name), "first_token_s": series.first_token_s(name)}
                for name in self.names
            }
            entry["ratios"] = {name: series.ratio(subject, name) for name in baselines}
            entry["best_other"] = series.best(subject, baselines)
        return json.dumps(document, indent=1, default=asdict) + "\n"


def usable_cpus() -> int:
    affinity = getattr(psutil.Process(), "cpu_affinity", None)  # macOS has none
    return len(affinity()) if affinity else psutil.cpu_count() or 1


def describe_hardware() -> dict[str, Any]:
    cpu = platform.processor() or platform.machine()
    with contextlib.suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            cpu = found[1]
    return {
        "cpu": cpu,
        "usable_cpus": usable_cpus(),
        "physical_cores": psutil.cpu_count(logical=False),
        "memory_bytes": psutil.virtual_memory().total,
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "booster": version("booster-llm"),
    }
