"""The standard sampler's penalties for repetition, presence and frequency."""

from collections.abc import Sequence

import numpy as np

from booster_core import Logits, Sampling


class Penalties:
    """Repetition sees the last tokens, prompt included; presence and frequency see the output."""

    def __init__(self, sampling: Sampling, prompt: Sequence[int]) -> None:
        self._repetition = sampling.repetition_penalty or 1
        self._window = sampling.repetition_window or 0
        self._presence = sampling.presence_penalty or 0
        self._frequency = sampling.frequency_penalty or 0
        self._sees_recent = self._repetition != 1 and self._window != 0
        self._counts_output = bool(self._presence or self._frequency)
        self.are_on = self._sees_recent or self._counts_output
        self.only_lower = self._repetition >= 1 and min(self._presence, self._frequency) >= 0
        self._num_seen = 0
        self._recent = np.array(prompt if self._sees_recent else (), np.intp)
        self._present = np.zeros(0, np.intp)  # the output's tokens, each once
        self._subtracted = np.zeros(0, np.float32)  # from the logit of each of those
        self._index_of: dict[int, int] = {}  # into those two arrays

    @property
    def most_tokens(self) -> int:
        """The last `apply` changed no more logits than this."""
        return len(self._recent) + len(self._present)

    def apply(self, logits: Logits, output: Sequence[int]) -> None:
        fresh = output[self._num_seen :]
        self._num_seen = len(output)
        if self._sees_recent:
            recent = np.concatenate([self._recent, np.asarray(fresh, np.intp)])
            self._recent = recent = recent[-self._window :] if self._window > 0 else recent
            values = logits[recent]
            logits[recent] = np.where(
                values > 0, values / self._repetition, values * self._repetition
            )
        if self._counts_output:
            for token in fresh:
                self._count(token)
            logits[self._present] -= self._subtracted

    def _count(self, token: int) -> None:
        if token in self._index_of:
            self._subtracted[self._index_of[token]] += self._frequency
        else:
            self._index_of[token] = len(self._present)
            self._present = np.append(self._present, token)
            first = np.float32(self._frequency + self._presence)
            self._subtracted = np.append(self._subtracted, first)
