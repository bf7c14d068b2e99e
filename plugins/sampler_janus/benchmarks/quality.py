"""Compares Janus's answers with greedy and top-p decoding: quality.py MODEL [--save FILE]"""

import argparse
import asyncio
import itertools
import json
import re
import unicodedata
from pathlib import Path
from statistics import mean, stdev

from booster_core import GenerateRequest, LocalEngine, Message, ModelSettings, Sampling

SAMPLINGS = {
    "greedy": {"temperature": 0},
    "top-p": {"temperature": 0.8, "top_p": 0.95},
    "Janus": {"sampler": "janus"},
}
QUESTIONS = {
    "Code": [
        "Write a Python class for a bank account with deposit, withdraw and transfer.",
        "Write a JavaScript function that merges two sorted arrays.",
        "Write a C function that reverses a linked list.",
        "Write SQL that creates tables for a library's books, members and loans.",
    ],
    "English": [
        "Tell a story about a lighthouse keeper who finds a letter.",
        "Describe a market in a small town on a rainy morning.",
        "Explain why the seasons change.",
        "Write a long poem about a river.",
    ],
}
# Text to continue, which gives a small model the best chance of staying in the language.
OPENINGS = {
    "Russian": [
        "Рано утром старый рыбак вышел из дома и пошёл к реке. Там он увидел",
        "Москва — столица России. В этом городе есть много",
        "Чтобы приготовить вкусный суп, нужно сначала",
        "Дорогой друг! Вчера я вернулся из путешествия и хочу рассказать тебе",
    ],
    "Greek": [
        "Νωρίς το πρωί ο γέρος ψαράς βγήκε από το σπίτι και πήγε στη θάλασσα. Εκεί είδε",
        "Η Αθήνα είναι η πρωτεύουσα της Ελλάδας. Στην πόλη υπάρχουν πολλά",
        "Για να φτιάξετε μια νόστιμη σούπα, πρέπει πρώτα",
        "Αγαπητέ φίλε! Χθες γύρισα από το ταξίδι και θέλω να σου πω",
    ],
}


def changes_alphabet(word):
    return len({unicodedata.name(letter, "").partition(" ")[0] for letter in word}) > 1


def runs(text):
    """Runs of 16 characters. Runs of words would miss a loop inside one endless word."""
    text = " ".join(text.split())
    return [text[at : at + 16] for at in range(len(text) - 15)]


def repetition(text):
    """The share of a text's runs that also occur earlier in that text."""
    found = runs(text)
    return 1 - len(set(found)) / len(found) if found else 0


def variety(texts):
    """The share of runs that two answers do not have in common, averaged over all pairs."""
    pairs = itertools.combinations([set(runs(text)) for text in texts], 2)
    return mean([1 - len(a & b) / len(a | b) if a | b else 0 for a, b in pairs] or [0])


def row(kind, name, groups):
    """`groups` has a list of answers for each prompt."""
    answers = [answer for group in groups for answer in group]
    words = re.findall(r"[^\W\d_]+", " ".join(answer["text"] for answer in answers).lower())
    # Answers to one prompt are not independent, so the error is taken over prompts.
    repeated = [mean(repetition(answer["text"]) for answer in group) for group in groups]
    cells = (
        kind,
        name,
        f"{mean(answer['tokens'] for answer in answers):.0f}",
        f"{mean(repeated):.0%} ± {100 * stdev(repeated) / len(repeated) ** 0.5:.0f}",
        f"{sum(map(changes_alphabet, words))} of {len(words)}",
        f"{mean(variety([answer['text'] for answer in group]) for group in groups):.0%}",
    )
    return f"| {' | '.join(cells)} |"


async def answers_to(engine, kind, text, sampling, arguments):
    source = {"messages": [Message(role="user", content=text)]}
    seeds = range(1 if sampling.get("temperature") == 0 else arguments.seeds)
    requests = [
        GenerateRequest(
            **(source if kind in QUESTIONS else {"prompt": text}),
            sampling=Sampling(**sampling, seed=seed),
            max_tokens=arguments.tokens,
        )
        for seed in seeds
    ]
    answers = await asyncio.gather(*map(engine.answer, requests))
    return [{"text": answer.text, "tokens": answer.usage.output_tokens} for answer in answers]


async def main(arguments):
    settings = ModelSettings(model=arguments.model, threads=arguments.threads, context=512)
    print("| Text | Sampler | Tokens | Repetition | Words that change alphabet | Variety |")
    print("| --- " * 6 + "|")
    saved = {}
    async with LocalEngine(settings) as engine:
        tasks = {
            (kind, name): asyncio.gather(
                *(answers_to(engine, kind, text, sampling, arguments) for text in texts)
            )
            for kind, texts in (QUESTIONS | OPENINGS).items()
            for name, sampling in SAMPLINGS.items()
        }
        for (kind, name), task in tasks.items():
            saved[f"{kind}, {name}"] = groups = await task
            print(row(kind, name, groups), flush=True)
    return saved


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a GGUF file or a stored model")
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--save", type=Path, help="write the answers to this JSON file")
    arguments = parser.parse_args()
    saved = asyncio.run(main(arguments))
    if arguments.save:
        arguments.save.write_text(json.dumps(saved, ensure_ascii=False, indent=1), "utf-8")
