"""Log probabilities, as chat completions and Responses report them."""

from collections.abc import Sequence

from booster_core import Logprob

from ._bodies import Json

_LEAST = -9999.0  # JSON has no -inf


def entries(logprobs: Sequence[Logprob]) -> list[Json]:
    return [_entry(p) | {"top_logprobs": [_entry(top) for top in p.top]} for p in logprobs]


def token(logprob: Logprob) -> str:
    return logprob.piece.decode(errors="backslashreplace")


def value(logprob: Logprob) -> float:
    return max(_LEAST, logprob.logprob)


def _entry(logprob: Logprob) -> Json:
    return {"token": token(logprob), "logprob": value(logprob), "bytes": list(logprob.piece)}
