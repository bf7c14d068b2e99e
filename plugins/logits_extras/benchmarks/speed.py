"""Prints the CPU time that each logit processor takes for a token, at a vocabulary of 128k.

Each figure is the mean over an answer of 200 tokens, in the fastest of 25 runs.
"""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from booster_core import LogitProcessorSetup, Logits, Vocabulary
from booster_logits_extras._dry import Dry, DryOptions
from booster_logits_extras._top_n_sigma import TopNSigma, TopNSigmaOptions
from booster_logits_extras._xtc import Xtc, XtcOptions

SIZE = 128 * 1024
STEPS = 200
RUNS = 25
VOCABULARY = Vocabulary(pieces=[b" %d" % token for token in range(SIZE)], encode=lambda text: [])


def report(title: str, processor: Any, options: object, row: Logits, text: Sequence[int]) -> None:
    """The last tokens of `text` are the answer, and the others are its prompt."""
    prompt, answer, logits = text[:-STEPS], text[-STEPS:], row.copy()
    means_ms = []
    for run in range(RUNS):
        rng = np.random.default_rng(run)
        setup = LogitProcessorSetup(options=options, prompt=prompt, max_tokens=STEPS, rng=rng)
        adjust = processor.start(setup)
        output: list[int] = []
        took_s = 0.0
        for token in answer:
            logits[:] = row
            logits[:4] += rng.standard_normal(4, np.float32)
            began = time.thread_time()
            adjust(logits, output)
            took_s += time.thread_time() - began
            output.append(token)
        means_ms.append(1000 * took_s / STEPS)
    print(f"{title:<56}{min(means_ms):.3f} ms")


def main() -> None:
    rng = np.random.default_rng(0)
    row = rng.normal(0, 2.5, SIZE).astype(np.float32)
    row[:4] = [20, 19.5, 19, 18.5]  # several likely tokens, whose odds change at each step
    masked = row.copy()
    masked[4:][rng.random(SIZE - 4) < 0.5] = -np.inf
    zipf = 1 / np.arange(1, SIZE + 1)
    prose = rng.choice(SIZE, SIZE, p=zipf / zipf.sum()).tolist()

    dry = Dry(VOCABULARY)
    report("DRY, default window", dry, DryOptions(dry_multiplier=0.8), row, prose)
    whole = DryOptions(dry_multiplier=0.8, dry_penalty_last_n=-1)
    texts = {
        "8k tokens with Zipf's frequencies": prose[:8192],
        "128k tokens with Zipf's frequencies": prose,
        "128k tokens, all the same": [7] * SIZE,
        "128k tokens, a loop of 16": prose[:16] * (SIZE // 16),
        "128k tokens, a loop of 64": prose[:64] * (SIZE // 64),
        "128k tokens, 2 kinds at random": rng.integers(2, size=SIZE).tolist(),
        "128k tokens, 4 kinds at random": rng.integers(4, size=SIZE).tolist(),
    }
    for title, text in texts.items():
        report(f"DRY over {title}", dry, whole, row, text)
    for suffix, logits in {"": row, ", half the tokens forbidden": masked}.items():
        for n in (1, 8):
            sigma = TopNSigmaOptions(top_n_sigma=n)
            report(f"top-n-sigma of {n}{suffix}", TopNSigma(VOCABULARY), sigma, logits, prose)
        always = XtcOptions(xtc_probability=1)
        report(f"XTC at every token{suffix}", Xtc(VOCABULARY), always, logits, prose)
    row[:4] -= 6
    report("XTC at every token, with a heavy tail", Xtc(VOCABULARY), always, row, prose)


if __name__ == "__main__":
    main()
