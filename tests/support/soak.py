"""Many clients use one server in every protocol, while some hang up and its worker is killed.

There are three rounds: a warm-up, one with the kills, and one in which the last worker ages. After
each, the server comes to rest and is measured.
"""

import json
import random
import threading
import time
import uuid
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from statistics import median

import psutil
from prometheus_client.parser import text_string_to_metric_families

from support.server import Server
from support.soak_calls import MOMENTS, PATIENCE_S, PROTOCOLS, Ask, Client, Refused

SEQUENCES = 8
GROWTH_MB = 8
"""What counts as flat, for memory. Open files may not grow at all."""
_ROUNDS = (0.2, 0.55, 0.25)
_KEYS = {name: f"the-key-of-{name}-in-the-soak" for name in ("busy", "second", "third", "operator")}
_WRONG_KEY = "a-key-that-was-never-given"
_GAUGES = ("open_requests", "queued_requests", "pod_running", "pod_waiting", "pod_restarting")
_WORDS = ["river", "stone", "light", "house", "green", "small", "and", "the", "runs", "over"]


@dataclass(frozen=True)
class Held:
    memory_mb: float
    files: int


@dataclass
class Report:
    outcomes: Counter = field(default_factory=Counter)
    """By protocol and outcome."""
    failed_by_kill: list[int] = field(default_factory=list)
    jobs: int = 0
    """Acknowledged, and then seen to have finished."""
    server: list[Held] = field(default_factory=list)
    worker: list[Held] = field(default_factory=list)
    times_s: list[list[float]] = field(default_factory=list)
    """Of the answered requests, in each round."""
    took_s: float = 0
    faults: list[str] = field(default_factory=list)

    def __str__(self):
        kinds = sorted({outcome for _, outcome in self.outcomes})
        lines = [" " * 18 + "".join(f"{kind:>12}" for kind in kinds)]
        for name, protocols in [*((name, [name]) for name in PROTOCOLS), ("all", PROTOCOLS)]:
            counts = (sum(self.outcomes[each, kind] for each in protocols) for kind in kinds)
            lines.append(f"{name:18}" + "".join(f"{count:12}" for count in counts))
        lines.append(f"{self.outcomes.total()} requests in {self.took_s:.0f} s")
        spans = (f"{median(each):.2f} and {max(each):.1f} s" for each in self.times_s if each)
        lines.append(f"median and longest answer of each round: {'; '.join(spans)}")
        lines.append(f"failed by each kill, of at most {SEQUENCES} running: {self.failed_by_kill}")
        lines.append(f"acknowledged jobs that finished: {self.jobs}")
        for name, samples in ("server", self.server), ("worker", self.worker):
            held = "; ".join(f"{each.memory_mb:.1f} MB, {each.files} files" for each in samples)
            lines.append(f"{name} after each round: {held}")
        return "\n".join([*lines, f"faults: {len(self.faults)}", *self.faults[:20]])


def soak(model, folder, *, requests=5000, clients=64, kills=5, max_tokens=8, flags=(), seed=0):
    """Serve `model` with its state in `folder`, and give the Report, with any faults."""
    flags = [*flags, "--model", model, "--context=512", f"--sequences={SEQUENCES}"]
    flags += ["--swap", folder, "--grpc-port=0"]
    # A cache may grow up to its limit, so that has to be near.
    flags += ["--prefix-memory-mb=2", "--prefix-disk-mb=32"]
    # The busy key has about half of the clients, so it meets this now and then.
    flags += [f"--limit=key_requests={max(clients * 3 // 8, 2)}"]
    flags += [f"--api-key={name}:{key}" for name, key in _KEYS.items()]
    asks = _asks(random.Random(seed), requests, max_tokens)
    first, second = round(requests * _ROUNDS[0]), round(requests * sum(_ROUNDS[:2]))
    with Server(*flags) as server:
        run, began = _Run(server, clients), time.monotonic()
        for part, count in (asks[:first], 0), (asks[first:second], kills), (asks[second:], 0):
            run.round(part, count)
        run.report.took_s = time.monotonic() - began
        run.judge(kills)
        return run.report


def _asks(rng, count, max_tokens):
    asks = []
    for number in range(count):
        key = rng.choices([*_KEYS.values(), _WRONG_KEY], (50, 24, 24, 0, 2))[0]
        asks.append(
            Ask(
                protocol=rng.choice(PROTOCOLS),
                streams=rng.random() < 0.5,
                key=key,
                text=" ".join(rng.choices(_WORDS, k=rng.randint(1, 6))),
                max_tokens=rng.randint(1, max_tokens),
                leaves=rng.choice(MOMENTS) if number % 5 == 4 else None,
                pause_s=rng.random() * 0.3,
                job_id=str(uuid.UUID(int=rng.getrandbits(128), version=4)),
                session=rng.choice([None, f"session-{number // 100}"]),
            )
        )
    return asks


class _Run:
    def __init__(self, server, clients):
        self.report = Report()
        self._server, self._clients = server, clients
        self._process = psutil.Process(server.process.pid)
        self._addresses = server.port, server.grpc_address
        self._jobs = []
        self._counting = threading.Lock()

    def round(self, asks, kills):
        left = deque(asks)
        self.report.times_s.append([])
        with ThreadPoolExecutor(self._clients) as threads:
            work = [threads.submit(self._work, left) for _ in range(self._clients)]
            try:
                for kill in range(kills):
                    then = len(asks) * (kills - kill) // (kills + 1)
                    _wait(lambda then=then: len(left) <= then, "the clients to go on")
                    self._kill()
                for each in work:
                    each.result()
            finally:
                left.clear()
        with closing(Client(*self._addresses)) as client:
            while self._jobs:
                self._check_job(client, *self._jobs.pop())
        self._measure()

    def judge(self, kills):
        report, faults = self.report, self.report.faults
        if max(report.failed_by_kill, default=0) > SEQUENCES:
            faults.append("a kill failed more requests than can run at once")
        if (restarts := self._metrics()["pod_restarts_total"]) != kills:
            faults.append(f"the worker restarted {restarts:g} times, after {kills} kills")
        # The worker of the warm-up is gone. The last one warmed up in the round of the kills.
        for name, before, after in [
            ("server", report.server[0], report.server[2]),
            ("worker", report.worker[1], report.worker[2]),
        ]:
            if after.memory_mb - before.memory_mb > GROWTH_MB or after.files > before.files:
                faults.append(f"the {name} grew from {before} to {after}")
        log = self._server.log
        faults += [line for line in log.splitlines() if " status=500 " in line]
        hang_ups = sum(report.outcomes[protocol, "hung up"] for protocol in PROTOCOLS)
        if (logged := log.count(" status=499 ")) > hang_ups:
            faults.append(f"the log has {logged} hang-ups, but there were {hang_ups}")
        if any(key in log for key in [*_KEYS.values(), _WRONG_KEY]):
            faults.append("a key is in the log")

    def _work(self, left):
        with closing(Client(*self._addresses)) as client, suppress(IndexError):
            while True:
                ask, began = left.popleft(), time.monotonic()
                try:
                    outcome = self._outcome(client, ask)
                except Exception as error:
                    outcome = "fault"
                    self.report.faults.append(f"{error!r} for {ask}")
                    client.close()
                with self._counting:
                    self.report.outcomes[ask.protocol, outcome] += 1
                    if outcome == "answered":
                        self.report.times_s[-1].append(time.monotonic() - began)
                    if outcome == "killed":
                        self.report.failed_by_kill[-1] += 1

    def _outcome(self, client, ask):
        try:
            client.ask(ask)
        except Refused as refusal:
            return self._refused(ask, refusal)
        if ask.protocol == "jobs" and ask.key != _WRONG_KEY:
            self._jobs.append((ask, not ask.leaves))
        if ask.leaves:
            return "hung up"
        assert ask.key != _WRONG_KEY, "a wrong key was answered"
        return "answered"

    def _refused(self, ask, refusal):
        assert (refusal.status == 401) == (ask.key == _WRONG_KEY), refusal
        if refusal.status != 503:
            time.sleep(refusal.wait_s)
            return f"refused {refusal.status}"
        assert refusal.by_kill, refusal
        assert self.report.failed_by_kill, "the worker died by itself"
        assert ask.protocol != "jobs", "a job was refused for the worker's death"
        assert refusal.had_begun or not ask.streams, "a kill failed it before it had started"
        return "killed"

    def _kill(self):
        def is_at_work():
            now = self._metrics()
            is_new = now["pod_restarts_total"] >= len(self.report.failed_by_kill)
            # It has finished answers, so the last kill's errors have long been read.
            is_up = is_new and not now["pod_restarting"] and now["pod_steps_total"] > 20
            return is_up and (now["pod_running"] or now["open_requests"] == 1)

        _wait(is_at_work, "a new worker to work")
        self.report.failed_by_kill.append(0)
        self._worker().kill()

    def _check_job(self, client, ask, is_acknowledged):
        def ended():
            status, text = client.get(f"/jobs/{ask.job_id}", ask.key)
            job = json.loads(text)
            return (
                status != 429
                and job.get("status") not in ("queued", "processing")
                and (status, job)
            )

        status, job = _wait(ended, f"the job {ask.job_id} to end")
        if job.get("status") == "finished" and job["prompt"] == ask.text:
            self.report.jobs += is_acknowledged
        elif is_acknowledged or status != 404:
            self.report.faults.append(f"a job was lost or failed: {job} for {ask}")

    def _measure(self):
        def is_at_rest():
            now = self._metrics()
            now["open_requests"] -= 1  # this one
            return not any(now[name] for name in _GAUGES)

        def has_no_client():
            connections = self._process.net_connections("tcp")
            return all(each.status == psutil.CONN_LISTEN for each in connections)

        _wait(is_at_rest, "the queue's gauges to be zero")
        _wait(has_no_client, "the connections to close")
        self.report.server.append(_held(self._process))
        self.report.worker.append(_held(self._worker()))

    def _worker(self):
        (worker,) = self._process.children()
        return worker

    def _metrics(self):
        with closing(Client(*self._addresses)) as client:
            status, text = client.get("/metrics", _KEYS["operator"])
        assert status == 200, text
        lines = (line for line in text.splitlines() if line.startswith("booster_"))
        plain = "\n".join(line for line in lines if "operation=" not in line and "le=" not in line)
        samples = (s for family in text_string_to_metric_families(plain) for s in family.samples)
        return {sample.name.removeprefix("booster_"): sample.value for sample in samples}


def _held(process):
    """The least of a few looks, since saving prefixes opens a file for a moment."""
    looks = []
    for _ in range(5):
        time.sleep(0.05)
        looks.append((process.memory_info().rss / 2**20, process.num_fds()))
    return Held(*map(min, zip(*looks, strict=True)))


def _wait(condition, what):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.1)
    return result
