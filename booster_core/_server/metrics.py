"""The Prometheus metrics. Requests are counted as they pass, and pods are asked at each scrape."""

import time
from collections.abc import Iterator, Sequence

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from .._contracts.engine import ModelStats
from .._contracts.events import Usage
from .quotas import Quotas
from .request_context import RequestContext

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 60, 150, 600)
_RATES = (1, 2.5, 5, 10, 15, 25, 40, 60, 100, 150, 250, 500, 1000)
# Each row has the metric's type, its name after `booster_pod_`, its ModelStats field and its help.
_POD_METRICS = [
    (GaugeMetricFamily, "sequences", "sequences", "Answers that the pod can generate at once."),
    (GaugeMetricFamily, "running", "running", "Answers being generated."),
    (GaugeMetricFamily, "waiting", "waiting", "Answers in the pod's queue."),
    (GaugeMetricFamily, "restarting", "restarting", "1 while a dead worker is being replaced."),
    (CounterMetricFamily, "restarts", "restarts", "Times that the pod's worker died or hung."),
    (CounterMetricFamily, "steps", "steps", "Forward passes."),
    (CounterMetricFamily, "computed_tokens", "computed_tokens", "Tokens put through the model."),
    (CounterMetricFamily, "drafted_tokens", "drafted_tokens", "Draft tokens proposed."),
    (CounterMetricFamily, "accepted_tokens", "accepted_tokens", "Draft tokens accepted."),
    (CounterMetricFamily, "restored_tokens", "restored_tokens", "Tokens from saved prefixes."),
    (CounterMetricFamily, "forward_seconds", "forward_s", "Time in the forward pass."),
    (CounterMetricFamily, "busy_seconds", "busy_s", "Time in steps, the forward pass included."),
]


class Metrics:
    """One server's metrics. Token counts are also added to the request's context, for the log."""

    def __init__(self, quotas: Quotas) -> None:
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = registry = prometheus.CollectorRegistry()
        self._pods: Sequence[ModelStats] = ()

        def counter(name: str, text: str, *labels: str) -> prometheus.Counter:
            return prometheus.Counter(name, text, labels, "booster", registry=registry)

        def histogram(
            name: str, text: str, label: str = "model", buckets: Sequence[float] = _SECONDS
        ) -> prometheus.Histogram:
            return prometheus.Histogram(
                name, text, [label], "booster", registry=registry, buckets=buckets
            )

        self._requests = counter("requests", "Requests that have ended.", "operation", "status")
        self._duration = histogram("request_seconds", "A request's whole time.", "operation")
        self._queue_time = histogram("queue_seconds", "An answer's wait to start.")
        self._first_token = histogram("first_token_seconds", "Time to first token.")
        self._rate = histogram("output_tokens_per_second", "Decode speed.", buckets=_RATES)
        self._prompt = counter("prompt_tokens", "Prompt tokens, cached ones too.", "model")
        self._cached = counter("cached_tokens", "Prompt tokens not computed again.", "model")
        self._output = counter("output_tokens", "Tokens of finished answers.", "model")
        for name, text, counts in [
            ("booster_open_requests", "Requests admitted and not yet ended.", quotas.open),
            ("booster_queued_requests", "Requests that wait for a model.", quotas.waiting),
        ]:
            prometheus.Gauge(name, text, registry=registry).set_function(counts.total)
        prometheus.ProcessCollector(registry=registry)
        registry.register(self)

    def count_request(self, context: RequestContext, took_s: float) -> None:
        self._requests.labels(context.operation, context.status).inc()
        self._duration.labels(context.operation).observe(took_s)

    def count_first_token(self, context: RequestContext, model: str, started_at: float) -> None:
        now = time.perf_counter()
        context.first_token_s = context.first_token_s or now - context.started_at
        self._first_token.labels(model).observe(now - started_at)

    def count_prompt(
        self, context: RequestContext, model: str, tokens: int, cached_tokens: int = 0
    ) -> None:
        context.model = model
        context.prompt_tokens += tokens
        context.cached_tokens += cached_tokens
        self._prompt.labels(model).inc(tokens)
        self._cached.labels(model).inc(cached_tokens)

    def count_answer(self, context: RequestContext, model: str, usage: Usage) -> None:
        context.output_tokens += usage.output_tokens
        self._output.labels(model).inc(usage.output_tokens)
        self._queue_time.labels(model).observe(usage.queue_s)
        if usage.output_tokens > 1 and usage.output_s > 0:  # the first token comes from prefill
            self._rate.labels(model).observe((usage.output_tokens - 1) / usage.output_s)

    def render(self, pods: Sequence[ModelStats]) -> bytes:
        self._pods = pods
        return prometheus.generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        """The registry calls this during `render`, for the pods' metrics."""
        for kind, name, field, text in _POD_METRICS:
            family = kind(f"booster_pod_{name}", text, labels=["model", "pod"])
            for pod in self._pods:
                family.add_metric([pod.model, pod.pod], getattr(pod, field))
            yield family
