"""What Prometheus reads. Requests are counted as they pass, and pods are asked at each scrape."""

from collections.abc import Iterator, Sequence

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from .._contracts.engine import ModelStats
from .._contracts.events import Usage
from .quotas import Quotas
from .request_context import Visit

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 60, 150, 600)
_RATES = (1, 2.5, 5, 10, 15, 25, 40, 60, 100, 150, 250, 500, 1000)
# The field of ModelStats, the metric's name after `booster_pod_`, and its help.
_POD_GAUGES = [
    ("sequences", "sequences", "Answers that it can write at once."),
    ("running", "running", "Answers being written."),
    ("waiting", "waiting", "Answers in its queue."),
    ("restarting", "restarting", "1 from its worker's death until another has loaded."),
]
_POD_COUNTERS = [
    ("restarts", "restarts", "Times that its worker died or hung."),
    ("steps", "steps", "Forward passes."),
    ("computed_tokens", "computed_tokens", "Tokens put through the model."),
    ("drafted_tokens", "drafted_tokens", "Tokens guessed ahead."),
    ("accepted_tokens", "accepted_tokens", "Guessed tokens that were right."),
    ("restored_tokens", "restored_tokens", "Prompt tokens loaded from saved prefixes."),
    ("forward_s", "forward_seconds", "Time in the forward pass."),
    ("busy_s", "busy_seconds", "Time spent stepping."),
]


class Metrics:
    def __init__(self, quotas: Quotas) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = registry = CollectorRegistry()
        self._pods: Sequence[ModelStats] = ()

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"booster_{name}", text, labels, registry=registry)

        def histogram(name: str, text: str, label: str, buckets: Sequence[float]) -> Histogram:
            return Histogram(f"booster_{name}", text, [label], registry=registry, buckets=buckets)

        self._requests = counter("requests", "Requests that have ended.", "operation", "status")
        self._took = histogram("request_seconds", "Their whole time.", "operation", _SECONDS)
        self._queued = histogram("queue_seconds", "An answer's wait to start.", "model", _SECONDS)
        self._first = histogram("first_token_seconds", "Time to first token.", "model", _SECONDS)
        self._rate = histogram("output_tokens_per_second", "Of each answer.", "model", _RATES)
        self._prompt = counter("prompt_tokens", "Prompt tokens, cached ones too.", "model")
        self._cached = counter("cached_tokens", "Prompt tokens not computed again.", "model")
        self._output = counter("output_tokens", "Tokens of finished answers.", "model")
        for name, text, counts in [
            ("open_requests", "Requests that were admitted and have not ended.", quotas.open),
            ("queued_requests", "Requests that wait for a model.", quotas.waiting),
        ]:
            Gauge(f"booster_{name}", text, registry=registry).set_function(counts.total)
        ProcessCollector(registry=registry)
        registry.register(self)

    def count_request(self, visit: Visit, took_s: float) -> None:
        self._requests.labels(visit.operation, visit.status).inc()
        self._took.labels(visit.operation).observe(took_s)

    def count_first_token(self, model: str, after_s: float) -> None:
        self._first.labels(model).observe(after_s)

    def count_prompt(self, model: str, tokens: int, cached_tokens: int) -> None:
        self._prompt.labels(model).inc(tokens)
        self._cached.labels(model).inc(cached_tokens)

    def count_answer(self, model: str, usage: Usage) -> None:
        self._output.labels(model).inc(usage.output_tokens)
        self._queued.labels(model).observe(usage.queue_s)
        if usage.output_tokens > 1 and usage.output_s > 0:  # the first comes with the prompt
            self._rate.labels(model).observe((usage.output_tokens - 1) / usage.output_s)

    def render(self, pods: Sequence[ModelStats]) -> bytes:
        self._pods = pods
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        for kind, rows in (GaugeMetricFamily, _POD_GAUGES), (CounterMetricFamily, _POD_COUNTERS):
            for field, name, text in rows:
                family = kind(f"booster_pod_{name}", text, labels=["model", "pod"])
                for pod in self._pods:
                    family.add_metric([pod.model, pod.pod], getattr(pod, field))
                yield family
