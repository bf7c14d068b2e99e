"""Calls a backend as the scheduler would, and checks every row of logits that comes back.

The baseline for a row is what the same backend computes for the same tokens in an empty KV cache.
"""

import random
from collections.abc import Sequence
from itertools import islice

import numpy as np

from .._contracts.backend import (
    Backend,
    CacheFull,
    Checkpointing,
    Drafting,
    Forking,
    Logits,
    Saving,
    Shortlist,
    Shortlisting,
    Span,
)
from ._suite import fail, require, unfailing

_FATAL = "The call was within the contract, and such an exception ends the model's worker."


class BackendDriver:
    """A wrapper of a backend that tracks, in `held`, the tokens that each sequence should hold."""

    def __init__(self, backend: Backend, tolerance: float) -> None:
        self.backend = backend
        self.limits = backend.limits
        self._tolerance = tolerance
        self.held: list[list[int]] = [[] for _ in range(self.limits.sequences)]
        self.last = self.limits.sequences - 1
        vocabulary = backend.vocabulary
        special = vocabulary.control_tokens | vocabulary.added_tokens | vocabulary.banned_tokens
        self._plain = sorted(set(range(min(len(vocabulary.pieces), 2000))) - special)
        self._unchecked: list[tuple[tuple[int, ...], Logits]] = []
        self._baselines: dict[tuple[int, ...], Logits] = {}

    def text(self, count: int, seed: int = 0) -> list[int]:
        """Random tokens of few kinds, so that a model which looks for repeats has some to find."""
        alphabet = random.Random(0).sample(self._plain, min(len(self._plain), 12))
        return random.Random(seed).choices(alphabet, k=count)

    def forward(
        self, *parts: tuple[int, Sequence[int], int], temperatures: Sequence[float] = ()
    ) -> None:
        """Run one batch. Each part is a sequence, its new tokens and a number of rows.

        With a temperature for each part, a backend that is Shortlisting is asked for shortlists.
        """
        spans = [
            Span(seq=seq, start=len(self.held[seq]), tokens=list(tokens), logits=rows)
            for seq, tokens, rows in parts
        ]
        if temperatures and isinstance(self.backend, Shortlisting):
            logits = _through_shortlists(self.backend, spans, temperatures)
        else:
            with unfailing(f"forward({_brief(spans)})", _FATAL, CacheFull):
                logits = self.backend.forward(spans)
        rows = iter(self._validated_copy(logits, spans))
        for seq, tokens, count in parts:
            held = self.held[seq] = [*self.held[seq], *tokens]
            ends = range(len(held) - count + 1, len(held) + 1)
            results = [(tuple(held[:end]), next(rows)) for end in ends]
            del results[2:-2]  # each row that is checked costs a forward pass for its baseline
            self._unchecked += results

    def feed(self, seq: int, tokens: Sequence[int], rows: int = 1) -> None:
        """Append tokens that must fit in the cache, in as few batches as the limits allow."""
        step = self.limits.batch_tokens
        for start in range(0, len(tokens), step):
            chunk = tokens[start : start + step]
            wanted = rows - (len(tokens) - start - len(chunk))
            self.batch((seq, chunk, max(min(wanted, len(chunk)), 0)))

    def batch(self, *parts: tuple[int, Sequence[int], int]) -> None:
        """Like `forward`, for a batch that must fit in the cache."""
        try:
            self.forward(*parts)
        except CacheFull:
            count = sum(map(len, self.held)) + sum(len(tokens) for _, tokens, _ in parts)
            fail(
                f"forward raised CacheFull where the cache would hold {count} tokens, but "
                f"limits.cache_tokens is {self.limits.cache_tokens}. Free the room of the tokens "
                "that truncate drops, and state no more room than there is."
            )

    def reusable(self, seq: int, n: int) -> int:
        with unfailing(f"reusable({seq}, {n})", _FATAL):
            found = self.backend.reusable(seq, n)
        require(
            isinstance(found, int | np.integer) and 0 <= found <= n,
            f"reusable({seq}, {n}) returned {found!r}. Return a length from 0 to n.",
        )
        return found

    def truncate(self, seq: int, n: int) -> None:
        allowed = [CacheFull] if isinstance(self.backend, Checkpointing) else []
        if n < len(self.held[seq]):
            try:
                with unfailing(f"truncate({seq}, {n})", _FATAL, *allowed):
                    self.backend.truncate(seq, n)
            except CacheFull:
                self._require_crowded(f"truncate({seq}, {n})", n)
                n = 0
            del self.held[seq][n:]

    def rewind(self, seq: int, n: int) -> None:
        """Go back to `n` tokens, computing again what cannot be reused."""
        tokens = self.held[seq][:n]
        self.truncate(seq, self.reusable(seq, n))
        self.feed(seq, tokens[len(self.held[seq]) :], rows=0)

    def fork(self, source: int, target: int, n: int) -> None:
        """Share as many of the first `n` tokens as the backend can, which may be none."""
        if isinstance(self.backend, Forking) and (n := self.reusable(source, n)):
            call = f"fork({source}, {target}, {n})"
            try:
                with unfailing(call, _FATAL, CacheFull):
                    self.backend.fork(source, target, n)
                self.held[target] = self.held[source][:n]
            except CacheFull:
                self._require_crowded(call, n)

    def checkpoint(self, seq: int) -> None:
        if isinstance(self.backend, Checkpointing):
            with unfailing(f"checkpoint({seq})", _FATAL):
                self.backend.checkpoint(seq)

    def guess(self, seq: int, token: int) -> None:
        if isinstance(self.backend, Drafting):
            with unfailing(f"guess({seq}, {token})", "Yield nothing where there is no guess."):
                guesses = list(islice(self.backend.guess(seq, token), 4))
            size = len(self.backend.vocabulary.pieces)
            require(
                all(0 <= guess < size and 0 <= chance <= 1 for guess, chance in guesses),
                f"guess gave {guesses}. Yield an id and a chance from 0 to 1.",
            )

    def save(self, seq: int, start: int, end: int) -> memoryview:
        assert isinstance(self.backend, Saving)
        with unfailing(f"save({seq}, {start}, {end})", _FATAL):
            state = self.backend.save(seq, start, end)
        require(
            isinstance(state, memoryview) and len(state) == state.nbytes > 0,
            "save must return a flat memoryview of bytes, such as memoryview(array.tobytes()).",
        )
        return state

    def load(self, seq: int, state: memoryview, tokens: Sequence[int]) -> None:
        """Raises CacheFull or ValueError. The state comes as from a file, by its bytes alone."""
        assert isinstance(self.backend, Saving)
        start = len(self.held[seq])
        demand = "It may raise only CacheFull, or ValueError for state that it cannot use."
        with unfailing(f"load({seq}, {start}, state)", demand, CacheFull, ValueError):
            self.backend.load(seq, start, memoryview(bytearray(state)))
        self.held[seq] = [*self.held[seq], *tokens]

    def clear(self) -> None:
        for seq in range(self.limits.sequences):
            self.truncate(seq, 0)

    def calibrate(self) -> None:
        """Check on a fresh backend that clearing a sequence works, as all baselines need."""
        self.feed(0, self.text(9))
        self._baselines.update(self._unchecked)
        self.clear()
        self.feed(0, self.text(20, seed=1))
        self.clear()
        self._unchecked.clear()
        self.feed(0, self.text(9))
        self.check(
            "After truncate(seq, 0) a sequence must be as new, and the same tokens must give the "
            "same logits. Drop all of its state, and never return an array that you still need: "
            "the caller writes over it."
        )

    def check(self, demand: str) -> None:
        """Compare each row since the last check with its baseline, and clear the cache."""
        results, self._unchecked = self._unchecked, []
        assert results
        for tokens, row in results:
            error = logit_error(row, self.baseline(tokens))
            require(
                error <= self._tolerance,
                f"{demand}\nAfter {len(tokens)} tokens, the logits differ by {error:.2g} of their "
                "spread from those of the same tokens in an empty cache. If that is only rounding, "
                f"raise your test class's `tolerance` from {self._tolerance:g}.",
            )
        self.clear()

    def baseline(self, tokens: tuple[int, ...]) -> Logits:
        """The logits after these tokens alone in the cache."""
        if tokens not in self._baselines:
            self.clear()
            self.feed(0, tokens)
            self._baselines[tokens] = self._unchecked.pop()[1]
        return self._baselines[tokens]

    def _require_crowded(self, call: str, added_tokens: int) -> None:
        """Without this check, a backend could pass by refusing every fork and rewind."""
        count = sum(map(len, self.held)) + added_tokens
        require(
            count > self.limits.cache_tokens // 2,
            f"{call} raised CacheFull where the cache would hold only {count} of its "
            f"{self.limits.cache_tokens} tokens. Raise it only when there is no room.",
        )

    def _validated_copy(self, logits: Logits, spans: Sequence[Span]) -> Logits:
        """Copy the logits, and then overwrite the original array, as samplers may."""
        shape = (sum(span.logits for span in spans), len(self.backend.vocabulary.pieces))
        is_array = isinstance(logits, np.ndarray)
        found = f"{logits.dtype} of shape {logits.shape}" if is_array else type(logits).__name__
        require(
            is_array and logits.dtype == np.float32 and logits.shape == shape,
            f"forward({_brief(spans)}) returned {found}. Return a float32 array of shape {shape}: "
            "a row for each of a span's last `logits` tokens, and a column for each piece.",
        )
        copy = logits.copy()
        require(
            np.isfinite(copy.max(axis=1)).all(),
            f"forward({_brief(spans)}) returned NaN, +inf or a row of -inf. Return numbers, and "
            "never an array that you still need: the caller writes over it.",
        )
        if len(copy):
            require(logits.flags.writeable, "Samplers change the logits. Return a writable array.")
            logits[:] = np.nan
        return copy


def logit_error(row: Logits, baseline: Logits) -> float:
    """The RMS error as a share of the spread. A shift of the whole row does not count."""
    possible = np.isfinite(baseline)
    if not np.array_equal(possible, np.isfinite(row)):
        return np.inf
    return float((row[possible] - baseline[possible]).std() / (baseline[possible].std() or 1))


def _through_shortlists(
    backend: Shortlisting, spans: Sequence[Span], temperatures: Sequence[float]
) -> Logits:
    """The whole rows of a pass, each of which is checked against its shortlist."""
    by_row = np.repeat(temperatures, [span.logits for span in spans]).tolist()
    with unfailing(f"forward_shortlists({_brief(spans)})", _FATAL, CacheFull):
        shortlists = backend.forward_shortlists(spans, temperatures)
    require(len(shortlists) == len(by_row), "forward_shortlists must give a result for each row.")
    require(any(shortlists), "forward_shortlists gave only None, for rows of ordinary logits.")
    with unfailing("whole_logits", _FATAL):
        rows = [backend.whole_logits(row).copy() for row in range(len(by_row))]
    for shortlist, row, temperature in zip(shortlists, rows, by_row, strict=True):
        if shortlist:
            _check_shortlist(shortlist, row, temperature)
    return np.array(rows)


def _check_shortlist(shortlist: Shortlist, row: Logits, temperature: float) -> None:
    listed = np.flatnonzero(row >= shortlist.logits.min())
    require(
        np.array_equal(np.sort(shortlist.tokens), listed)
        and np.array_equal(shortlist.logits, row[shortlist.tokens]),
        "A shortlist must hold, once each and with the logits of whole_logits, all the tokens "
        "whose logit is at least its lowest one.",
    )
    total = np.exp((row.astype(np.float64) - row.max()) / temperature).sum()
    require(
        shortlist.temperature == temperature and abs(shortlist.total_weight / total - 1) < 1e-4,
        f"A shortlist has the total weight {shortlist.total_weight} at {shortlist.temperature}, "
        f"not {total} at {temperature}. Sum over the whole row, at its span's temperature.",
    )


def _brief(spans: Sequence[Span]) -> str:
    return ", ".join(
        f"Span(seq={s.seq}, start={s.start}, {len(s.tokens)} tokens, logits={s.logits})"
        for s in spans
    )
