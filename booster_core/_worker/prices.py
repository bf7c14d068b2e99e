"""What drafted tokens add to a step's time, measured on the steps themselves."""

import math
from collections import deque
from dataclasses import dataclass, field
from statistics import median_low

_SIZES = 7  # so a step has at most 63 drafted tokens, all streams together
_ANY_DRAFT = 0.4  # what leaving the kernels and the graph for one token is assumed to add
_YARDSTICK_STEPS = 32  # for which a plain step's time is trusted
_TRUST_STEPS = 200  # for which a price is, for each time that it was measured


@dataclass
class _Sample:
    prices: deque[float] = field(default_factory=lambda: deque(maxlen=9))
    price: float | None = None
    expires: int = 0


class Prices:
    """A price is what one drafted token costs, as a share of a step without any.

    It depends on the load, which is the streams and the tokens that they hold, and on the draft's
    size, which is the bit length of its count of tokens. Lists of prices go by size.
    """

    def __init__(self, draft_cost: float) -> None:
        self._each = draft_cost
        self._samples: dict[tuple[int, int], dict[int, _Sample]] = {}
        self._plain: deque[float] = deque(maxlen=3)
        self._plain_load = (0, 0)
        self._plain_step = -_YARDSTICK_STEPS
        self._step = 0

    @property
    def plain_s(self) -> float:
        """The time of a recent step without drafts; 0 before the first."""
        return min(self._plain, default=0.0)

    def assumed(self, streams: int) -> list[float]:
        """Prices that owe nothing to timing."""
        step = 1 + self._each * (streams - 1)
        return [(self._each + _ANY_DRAFT / max(2**n - 1, 1)) / step for n in range(_SIZES)]

    def measured(self, streams: int, depth: int) -> list[float]:
        """Sizes that were not tried lately get hopeful prices, so that they will be.

        The list ends one size above those that were, so that finding a high price costs little.
        """
        known: dict[int, float] = {}
        for size, sample in sorted(self._samples.get(_kind(streams, depth), {}).items()):
            if sample.price is not None and sample.expires > self._step:
                # Prices fall with size as a rule, and it takes a few steps to show an exception.
                rule = 0.9 * known.get(size - 1, math.inf) if len(sample.prices) < 6 else math.inf
                known[size] = min(sample.price, rule)
        if not known:
            return [price / 2 for price in self.assumed(streams)[: streams.bit_length() + 2]]
        largest = max(known)
        prices = [known[min(n for n in known if n >= size)] for size in range(largest + 1)]
        # If the price has stopped falling with size, it is not expected to start again.
        trend = prices[-1] / known[largest - 1] if known.get(largest - 1) else 0
        return [*prices, prices[-1] * min(max(trend, 0.6), 0.95)][:_SIZES]

    def needs_yardstick(self, streams: int, depth: int) -> bool:
        age = self._step - self._plain_step
        return age >= _YARDSTICK_STEPS or (age >= 4 and not self._is_alike(streams, depth))

    def record(self, streams: int, depth: int, drafted: int, took_s: float) -> float:
        """Returns the price that this step paid; 0 if it had no drafts, or no yardstick."""
        price = max(took_s / self.plain_s - 1, 0) / drafted if drafted and self.plain_s else 0
        alike = self._is_alike(streams, depth)
        if not drafted:
            if not alike:
                self._plain.clear()
            self._plain.append(took_s)
            self._plain_load, self._plain_step = (streams, depth), self._step
        elif alike and self.plain_s:
            size, sizes = drafted.bit_length(), self._samples.setdefault(_kind(streams, depth), {})
            expected = self.measured(streams, depth)[: size + 1][-1]
            if size not in sizes or sizes[size].expires <= self._step:
                sizes[size] = _Sample()
            sample = sizes[size]
            sample.prices.append(price)
            sample.expires = self._step + _TRUST_STEPS * len(sample.prices)
            if len(sample.prices) > 1 or price <= 1.5 * expected:  # one slow step proves nothing
                sample.price = median_low(sample.prices)
        self._step += 1
        return price

    def _is_alike(self, streams: int, depth: int) -> bool:
        plain_streams, plain_depth = self._plain_load
        return streams == plain_streams and abs(depth - plain_depth) <= 128 * streams + depth / 16


def _kind(streams: int, depth: int) -> tuple[int, int]:
    return streams.bit_length(), (depth // streams // 512).bit_length()
