"""What drafted tokens add to a step's time, measured on the steps themselves."""

from collections import deque
from dataclasses import dataclass
from statistics import median

LONGEST_DRAFT = 63
"""In one step, all streams together."""
_SIZES = LONGEST_DRAFT.bit_length() + 1
# A plain step is the yardstick for this many steps. A price is tried anew after the other.
_YARDSTICK_STEPS = 32
_PRICE_STEPS = 1024
_HOPE = 0.8


@dataclass
class _Sample:
    prices: deque[float]
    price: float = 0.0
    step: int = -_PRICE_STEPS


class Prices:
    """A price is what one drafted token costs, as a share of a step without any.

    It depends on the load: how many streams there are, and how many tokens they hold.
    """

    def __init__(self, *, on_gpu: bool) -> None:
        self._assumed = 0.05 if on_gpu else 0.3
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
        """Prices that owe nothing to timing, by the bit length of the count of drafted tokens."""
        return [self._assumed / (1 + self._assumed * (streams - 1))] * _SIZES

    def measured(self, streams: int, depth: int) -> list[float]:
        """As `assumed`. A size that was not tried lately is hoped to beat the nearest that was.

        Sizes are tried one after the other, so that finding a high price costs little.
        """
        prices = self.assumed(streams)
        tried = {
            size: sample.price
            for size, sample in self._samples.get(_kind(streams, depth), {}).items()
            if sample.step > self._step - _PRICE_STEPS
        }
        for size in range(_SIZES) if tried else ():
            nearest = min(tried, key=lambda other: abs(other - size + 0.1))
            prices[size] = tried[nearest] * (1 if size == nearest else _HOPE)
        largest = max([streams.bit_length(), *tried]) + 1
        return prices[: largest + 1]

    def needs_yardstick(self, streams: int, depth: int) -> bool:
        age = self._step - self._plain_step
        return age >= _YARDSTICK_STEPS or (age >= 4 and not self._is_alike(streams, depth))

    def record(self, streams: int, depth: int, drafted: int, took_s: float) -> None:
        self._step += 1
        alike = self._is_alike(streams, depth)
        if not drafted:
            if not alike:
                self._plain.clear()
            self._plain.append(took_s)
            self._plain_load, self._plain_step = (streams, depth), self._step
        elif alike and self.plain_s:
            size, sizes = drafted.bit_length(), self._samples.setdefault(_kind(streams, depth), {})
            if size not in sizes or sizes[size].step <= self._step - _PRICE_STEPS:
                # The expected price counts as the first, so that one slow step condemns nothing.
                sizes[size] = _Sample(
                    deque(self.measured(streams, depth)[size : size + 1], maxlen=9)
                )
            sample = sizes[size]
            sample.prices.append(max(took_s / self.plain_s - 1, 0) / drafted)
            sample.price, sample.step = median(sample.prices), self._step

    def _is_alike(self, streams: int, depth: int) -> bool:
        plain_streams, plain_depth = self._plain_load
        return streams == plain_streams and abs(depth - plain_depth) <= 128 * streams + depth / 16


def _kind(streams: int, depth: int) -> tuple[int, int]:
    return streams.bit_length(), (depth // streams // 512).bit_length()
