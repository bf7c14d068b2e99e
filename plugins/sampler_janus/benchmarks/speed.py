"""Measures the time that Janus takes for a token: speed.py GGUF...

A file need hold only a vocabulary, like those in llama.cpp's `models` folder.
"""

import sys
import time
from pathlib import Path

import numpy as np

from booster_backend_llamacpp._native import llama
from booster_backend_llamacpp._vocabulary import read_vocabulary
from booster_core import SamplerSetup, Sampling
from booster_sampler_janus._sampler import JanusSampler, Options

STEPS = 2000
ENGLISH = "The old fisherman left his house early and walked down to the river"
RUSSIAN = "Рано утром старый рыбак вышел из дома и пошёл к реке"
# The text so far, the text of the best token, and what is added to all logits.
CASES = {
    "English": (ENGLISH, " and", 0),
    "Russian": (RUSSIAN, " и", 0),
    "Russian, best token Latin": (RUSSIAN, "ing", 0),
    "Negative logits": (ENGLISH, " and", -100),
}


def load(path):
    params = llama.llama_model_default_params()
    params.vocab_only = True
    return read_vocabulary(llama.llama_model_load_from_file(bytes(path), params))


def times_us(vocabulary, sampler, text, best, shift):
    rng = np.random.default_rng(0)
    rows = rng.normal(shift, 2.5, (16, len(vocabulary.pieces))).astype(np.float32)
    for row in rows:  # close rivals, so that there is a draw to make
        row[rng.integers(len(row), size=8)] = shift + rng.uniform(19.5, 20, 8)
        row[vocabulary.pieces.index(best.encode())] = shift + 21
    output = vocabulary.encode(" ".join([text] * 30))
    sampling = Sampling(temperature=0.8, top_p=0.95)
    setup = SamplerSetup(sampling=sampling, options=Options(), prompt=[], max_tokens=1024, rng=rng)
    pick = sampler.start(setup)
    for step in range(STEPS):
        logits = rows[step % len(rows)].copy()
        start = time.perf_counter()
        pick(logits, output)
        yield (time.perf_counter() - start) * 1e6


def main(paths):
    print(f"Microseconds a token: the median of {STEPS}, and the 99th percentile.")
    print(f"| Vocabulary | Tokens | Setup | {' | '.join(CASES)} |")
    print("| --- " * (3 + len(CASES)) + "|")
    for path in paths:
        vocabulary = load(path)
        start = time.process_time()
        sampler = JanusSampler(vocabulary)
        cells = [path.stem, f"{len(vocabulary.pieces):,}", f"{time.process_time() - start:.2f} s"]
        for case in CASES.values():
            median, slow = np.percentile(list(times_us(vocabulary, sampler, *case)), [50, 99])
            cells.append(f"{median:.0f} ({slow:.0f})")
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main([Path(argument) for argument in sys.argv[1:]])
