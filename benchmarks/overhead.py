"""How the Engine's own time, outside the forward pass, grows with the work."""

import argparse
import asyncio
import random
import statistics
import tempfile
import time
from pathlib import Path

from booster_core import GenerateRequest, LocalEngine, ModelSettings

# Requests at once, and the words in each prompt.
PAIRS = [((20, 10), (200, 10)), ((1, 500), (1, 5000))]
WORDS = ["river", "stone", "light", "house", "green", "small", "and", "the", "runs", "over"]


async def overhead_s(engine: LocalEngine, requests: int, words: int) -> float:
    prompts = [
        f"{random.random()} {' '.join(random.choices(WORDS, k=words))}" for _ in range(requests)
    ]
    await asyncio.sleep(1)  # for the last round's prefixes to be saved
    (before,), began = await engine.stats(), time.perf_counter()
    await asyncio.gather(*(engine.answer(GenerateRequest(prompt=p, max_tokens=8)) for p in prompts))
    (after,) = await engine.stats()
    return time.perf_counter() - began - (after.forward_s - before.forward_s)


async def measure(settings: ModelSettings, rounds: int) -> None:
    async with LocalEngine(settings) as engine:
        await overhead_s(engine, 20, 10)
        for pair in PAIRS:
            times = [[await overhead_s(engine, *work) for work in pair] for _ in range(rounds)]
            small, large = map(statistics.median, zip(*times, strict=True))
            sizes = " and ".join(f"{requests} x {words} words" for requests, words in pair)
            print(f"{sizes}: {small * 1000:.0f} and {large * 1000:.0f} ms, {large / small:.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a GGUF file or a stored model, with a context of 8K or more")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        settings = ModelSettings(
            model=arguments.model, backend="llamacpp", prefix_folder=Path(folder)
        )
        asyncio.run(measure(settings, arguments.rounds))


if __name__ == "__main__":
    main()
