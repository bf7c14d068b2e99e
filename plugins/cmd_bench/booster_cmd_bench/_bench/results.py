"""A run's samples, and the figures that follow from them."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

FORMAT = 1


@dataclass(frozen=True)
class Spread:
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

    def ratio(self, subject: str, other: str) -> Spread | None:
        """Of rounds that both have, which cancels the machine's drift. Above 1 is a win."""
        ours, theirs = self.values(subject), self.values(other)
        power = -1 if self.unit == "s" else 1
        return spread([(ours[at] / theirs[at]) ** power for at in ours if at in theirs])

    def best(self, subject: str, others: Sequence[str]) -> str | None:
        """The server that the subject does worst against.

        It is one for all rounds: the best of each round would be the luckiest.
        """
        medians = {name: found.median for name in others if (found := self.ratio(subject, name))}
        return min(medians, key=lambda name: medians[name], default=None)


@dataclass
class ServerRecord:
    name: str
    url: str | None
    command: Sequence[str] | None
    model: str
    template_tokens: int
    characters_per_token: float
    peak_rss_bytes: int | None = None


@dataclass
class Results:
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
        subject, *others = self.names
        for series, entry in zip(self.workloads, document["workloads"], strict=True):
            entry["summary"] = {
                name: {"value": series.value(name), "first_token_s": series.first_token_s(name)}
                for name in self.names
            }
            entry["ratios"] = {name: series.ratio(subject, name) for name in others}
            entry["best_other"] = series.best(subject, others)
        return json.dumps(document, indent=1, default=asdict) + "\n"
