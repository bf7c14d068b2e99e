"""The logprobs of text completions: OpenAI's table of columns, and vLLM's list for a prompt."""

from collections.abc import Sequence

from booster_core import Logprob

from ._parsing import Json
from ._replies import finite_logprob, token_text


def logprobs_table(logprobs: Sequence[Logprob], offset: int, alternatives: int) -> Json:
    """OpenAI's table, for tokens whose text begins at `offset`."""
    offsets = []
    for entry in logprobs:
        offsets.append(max(offset, 0))
        offset += count_characters([entry])
    return {
        "tokens": [token_text(entry) for entry in logprobs],
        "token_logprobs": [finite_logprob(entry) for entry in logprobs],
        "top_logprobs": [
            {token_text(top): finite_logprob(top) for top in (*entry.top[:alternatives], entry)}
            for entry in logprobs
        ],
        "text_offset": offsets,
    }


def count_characters(logprobs: Sequence[Logprob]) -> int:
    """The characters that begin in these tokens. UTF-8's continuation bytes begin none."""
    return sum(byte & 0xC0 != 0x80 for entry in logprobs for byte in entry.piece)


def vllm_entry(logprob: Logprob, alternatives: int) -> Json:
    """One item of vLLM's `prompt_logprobs`: the token and its alternatives, by their ids."""
    return {
        str(one.token): {
            "logprob": finite_logprob(one),
            "rank": one.rank,
            "decoded_token": token_text(one),
        }
        for one in (logprob, *logprob.top[:alternatives])
    }
