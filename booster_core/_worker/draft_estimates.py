"""What speculative decoding measures as it runs: acceptance rates, and the cost of draft tokens."""

import math
from collections import deque
from dataclasses import dataclass, field
from statistics import median_low

_CONFIDENCE_BUCKETS = 12
_DECAY = 1 - 1 / 200  # so a bucket remembers about 200 guesses
_SIZES = 7  # so a step has at most 63 draft tokens, all sequences together
_FIXED_COST = 0.4  # assumed for any draft, as it gives up the kernels and the graph for one token
_BASELINE_STEPS = 32  # for which a baseline is trusted
_SAMPLE_STEPS = 200  # for which a cost is trusted, for each time that it was measured


class AcceptanceRate:
    """How often a drafter's tokens are accepted, by the confidence that it gave them.

    A drafter has one over all sequences. That is the prior of the one that each sequence has.
    """

    def __init__(self, prior: "AcceptanceRate | None" = None) -> None:
        self._prior = prior
        self._accepted = [0.0] * _CONFIDENCE_BUCKETS
        self._proposed = [0.0] * _CONFIDENCE_BUCKETS

    def chance(self, confidence: float) -> float:
        bucket = _confidence_bucket(confidence)
        expected = self._prior.chance(confidence) if self._prior else confidence
        # A high chance is expected to hold for long, so one rejection says little against it.
        weight = 3 / (1.02 - expected)
        return (self._accepted[bucket] + weight * expected) / (self._proposed[bucket] + weight)

    def record(self, confidence: float, *, accepted: bool) -> None:
        bucket = _confidence_bucket(confidence)
        self._accepted[bucket] = self._accepted[bucket] * _DECAY + int(accepted)
        self._proposed[bucket] = self._proposed[bucket] * _DECAY + 1
        if self._prior:
            self._prior.record(confidence, accepted=accepted)


def _confidence_bucket(confidence: float) -> int:
    """Buckets narrow towards certainty, where a little more makes a much longer draft pay."""
    return min(int(-2 * math.log2(max(1 - confidence, 1e-3))), _CONFIDENCE_BUCKETS - 1)


@dataclass
class _Samples:
    """The latest costs that were measured for one size of draft under one load."""

    costs: deque[float] = field(default_factory=lambda: deque(maxlen=9))
    median: float | None = None
    expires_at_step: int = 0


class DraftCosts:
    """What one draft token adds to a step, as a share of a baseline step, which has no drafts.

    The cost depends on the load, which is the batch size and the tokens in the KV cache. It also
    depends on the draft's size, the bit length of its token count, which indexes lists of costs.
    """

    def __init__(self, assumed_token_cost: float) -> None:
        self._token_cost = assumed_token_cost
        self._samples: dict[tuple[int, int], dict[int, _Samples]] = {}  # by load, then by size
        self._baselines_s: deque[float] = deque(maxlen=3)
        self.baseline_s = 0.0  # the least of those, or 0 before the first
        self._baseline_load = (0, 0)
        self._baseline_step = -_BASELINE_STEPS
        self._step = 0

    def assumed(self, batch_size: int) -> list[float]:
        """Costs that do not depend on timing."""
        baseline = 1 + self._token_cost * (batch_size - 1)
        counts = [max(2**size - 1, 1) for size in range(_SIZES)]
        return [(self._token_cost + _FIXED_COST / count) / baseline for count in counts]

    def measured(self, batch_size: int, kv_tokens: int) -> list[float]:
        """The costs under this load. Sizes not tried lately get low costs, so that they are tried.

        The list ends one size above the largest that was tried, so exploring costs little.
        """
        by_size = self._samples.get(_load_bucket(batch_size, kv_tokens), {})
        known: dict[int, float] = {}
        for size, samples in sorted(by_size.items()):
            if samples.median is not None and samples.expires_at_step > self._step:
                known[size] = samples.median
                # Costs fall with size as a rule, and it takes a few samples to show an exception.
                if size - 1 in known and len(samples.costs) < 6:
                    known[size] = min(samples.median, 0.9 * known[size - 1])
        if not known:
            return [cost / 2 for cost in self.assumed(batch_size)[: batch_size.bit_length() + 2]]
        largest = max(known)
        costs = [known[min(n for n in known if n >= size)] for size in range(largest + 1)]
        # If the cost has stopped falling with size, it is not expected to start again.
        trend = costs[-1] / known[largest - 1] if known.get(largest - 1) else 0
        return [*costs, costs[-1] * min(max(trend, 0.6), 0.95)][:_SIZES]

    def needs_baseline(self, batch_size: int, kv_tokens: int) -> bool:
        age = self._step - self._baseline_step
        return age >= _BASELINE_STEPS or (age >= 4 and not self._is_alike(batch_size, kv_tokens))

    def record(self, batch_size: int, kv_tokens: int, num_drafted: int, took_s: float) -> float:
        """Learn from a decode step. Returns what each of its draft tokens cost, or 0 if unknown."""
        cost = 0.0
        if not num_drafted:
            if not self._is_alike(batch_size, kv_tokens):
                self._baselines_s.clear()
            self._baselines_s.append(took_s)
            self.baseline_s = min(self._baselines_s)
            self._baseline_load = (batch_size, kv_tokens)
            self._baseline_step = self._step
        elif self.baseline_s:
            cost = max(took_s / self.baseline_s - 1, 0) / num_drafted
            if self._is_alike(batch_size, kv_tokens):
                self._add_sample(batch_size, kv_tokens, num_drafted.bit_length(), cost)
        self._step += 1
        return cost

    def _add_sample(self, batch_size: int, kv_tokens: int, size: int, cost: float) -> None:
        costs = self.measured(batch_size, kv_tokens)
        expected = costs[min(size, len(costs) - 1)]
        by_size = self._samples.setdefault(_load_bucket(batch_size, kv_tokens), {})
        if size not in by_size or by_size[size].expires_at_step <= self._step:
            by_size[size] = _Samples()
        samples = by_size[size]
        samples.costs.append(cost)
        samples.expires_at_step = self._step + _SAMPLE_STEPS * len(samples.costs)
        if len(samples.costs) > 1 or cost <= 1.5 * expected:  # one slow step proves nothing
            samples.median = median_low(samples.costs)

    def _is_alike(self, batch_size: int, kv_tokens: int) -> bool:
        """Whether the baseline was measured under about this load."""
        baseline_batch_size, baseline_kv_tokens = self._baseline_load
        is_near = abs(kv_tokens - baseline_kv_tokens) <= 128 * batch_size + kv_tokens / 16
        return batch_size == baseline_batch_size and is_near


def _load_bucket(batch_size: int, kv_tokens: int) -> tuple[int, int]:
    return batch_size.bit_length(), (kv_tokens // batch_size // 512).bit_length()
