"""Log probabilities: of one token under a row of logits, and of every token of a prompt.

The row at one position of a prompt scores the token at the next. The scheduler asks for those rows
a chunk at a time, so memory does not grow with the prompt. A cached prefix has no rows, and so can
be reused only as far as its logprobs are known. They are kept beside the prefix cache for that: the
endings of a multiple-choice question then share the work on the question.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from .._contracts.backend import Logits
from .._contracts.events import Logprob, PromptLogprobs

_STEP_LOGITS_BYTES = 64 << 20
_MOST_KEPT_LOGPROBS = 16384  # for one prompt, alternatives included


def rows_per_step(vocabulary_size: int) -> int:
    """How many rows of logits one forward pass may compute for prompts."""
    return max(_STEP_LOGITS_BYTES // (4 * vocabulary_size), 1)


def logprob_of(token: int, logits: Logits, alternatives: int, pieces: Sequence[bytes]) -> Logprob:
    """A token's logprob, with that many of the likeliest tokens. `logits` is not changed."""
    count = min(alternatives, len(logits))
    best = int(logits.argmax())
    weights = logits - logits[best]
    log_total = float(logits[best]) + float(np.log(np.exp(weights, out=weights).sum()))
    if count > 1:
        likeliest = np.argpartition(logits, -count)[-count:].tolist()
    else:
        likeliest = [best] if count else []
    likeliest.sort(key=lambda other: (-logits[other], other))
    top = tuple(
        Logprob(
            token=other, piece=pieces[other], logprob=float(logits[other]) - log_total, rank=rank
        )
        for rank, other in enumerate(likeliest, 1)
    )
    return Logprob(
        token=token,
        piece=pieces[token],
        logprob=float(logits[token]) - log_total,
        top=top,
        rank=1 + int(np.count_nonzero(logits > logits[token])),
    )


@dataclass(eq=False)
class KnownLogprobs:
    """The logprobs of a prompt's first tokens, which hold for any prompt that begins alike."""

    alternatives: int
    tokens: list[int] = field(default_factory=list)
    logprobs: list[Logprob] = field(default_factory=list)


class PromptScorer:
    """Scores the tokens of one prompt, in order and once each. A request's choices share one."""

    def __init__(
        self,
        tokens: Sequence[int],
        alternatives: int,
        pieces: Sequence[bytes],
        emit: Callable[[PromptLogprobs], None],
    ) -> None:
        self._tokens, self._pieces, self._emit = tokens, pieces, emit
        self._unreported: list[Logprob] = []
        self.num_scored = 0
        self.known = KnownLogprobs(alternatives)
        self.most_known = min(len(tokens), _MOST_KEPT_LOGPROBS // (1 + alternatives))
        """How many tokens `known` will come to hold."""
        self._add(Logprob(token=tokens[0], piece=pieces[tokens[0]], logprob=0.0))

    @property
    def is_done(self) -> bool:
        return self.num_scored == len(self._tokens)

    def will_learn_from(self, other: "PromptScorer | None") -> int:
        """The most tokens for which another scorer can spare this one the work."""
        if other is self:
            return len(self._tokens)
        if other and other.known.alternatives == self.known.alternatives:
            return other.most_known
        return 0

    def adopt(self, known: KnownLogprobs, num_shared: int) -> None:
        """Take over what is known of a prompt whose first `num_shared` tokens are these."""
        if known.alternatives == self.known.alternatives:
            for logprob in known.logprobs[self.num_scored : min(num_shared, len(self._tokens))]:
                self._add(logprob)

    def score(self, rows: Logits, first_position: int) -> None:
        """Read the rows of consecutive positions. Those that are not needed are skipped."""
        end = min(first_position + len(rows) + 1, len(self._tokens))
        for position in range(self.num_scored, end):
            row = rows[position - 1 - first_position]
            token = self._tokens[position]
            self._add(logprob_of(token, row, self.known.alternatives, self._pieces))

    def report(self) -> None:
        """Emit the logprobs that are new since the last report."""
        if self._unreported:
            self._emit(PromptLogprobs(logprobs=tuple(self._unreported)))
            self._unreported = []

    def _add(self, logprob: Logprob) -> None:
        if self.num_scored < self.most_known:
            self.known.tokens.append(logprob.token)
            self.known.logprobs.append(logprob)
        self._unreported.append(logprob)
        self.num_scored += 1
