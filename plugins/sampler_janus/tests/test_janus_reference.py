"""Janus against its rules written out plainly: a token at a time, and sharing no code with it."""

import math
import re
import unicodedata
from collections import Counter
from functools import cache

import numpy as np
import pytest

from booster_sampler_janus._classes import TokenClasses
from booster_sampler_janus._sampler import JanusSampler, Options
from support.vocabularies import vocabulary

ALPHABETS = re.findall(
    r"\w+",
    """CYRILLIC GREEK ARMENIAN GEORGIAN HANGUL MONGOLIAN ETHIOPIC ARABIC HEBREW SYRIAC THAANA NKO
    TIFINAGH CANADIAN DEVANAGARI BENGALI GURMUKHI GUJARATI ORIYA TAMIL TELUGU KANNADA MALAYALAM
    SINHALA""",
)
EVERY = frozenset([*ALPHABETS, "LATIN", "OTHER"])
TEXTS = [
    "The river ran on, and on. The keeper (a quiet man) watched it: 12 boats — unremarkable",
    "def f(a, b):\n    x = [a * 2, b - 1]\n    return {x[0]: x[1] + 10};\n\n```",
    "Старый рыбак вышел из дома, и пошёл к реке, где стояла его лодка",
    "Ο γέρος ψαράς βγήκε από το σπίτι και πήγε στη θάλασσα",
    "خرج الصياد العجوز من بيته، وذهب إلى النهر",
    "बूढ़ा मछुआरा घर से निकला और नदी की ओर चला",
    "年老いた漁師はPythonでコードを書きました",
]


@cache
def script(character):
    """None for what is no part of a word."""
    first = unicodedata.name(character, "?").split()[0]
    if character in "\u200c\u200d":
        return EVERY
    if not unicodedata.category(character).startswith(("L", "M")):
        return None
    if first in ("COMBINING", "MODIFIER", "VARIATION"):
        return EVERY
    return frozenset([first if first in EVERY else "OTHER"])


@cache
def characters_by_start():
    found = {}
    for character in map(chr, range(0x80, 0x10000)):
        if unicodedata.category(character) not in ("Cn", "Cs"):
            data = character.encode()
            for size in range(1, len(data)):
                found.setdefault(data[:size], []).append(character)
    return found


@cache
def could_become(start):
    characters = characters_by_start().get(start, [])
    letters = [script(character) for character in characters if script(character)]
    if len(letters) <= len(characters) / 2 or letters.count(EVERY) > len(letters) / 2:
        return EVERY
    borrowers = {"BENGALI", "GURMUKHI", "ORIYA"} if "।" in characters else set()
    return frozenset(borrowers).union(*(letter for letter in letters if letter != EVERY))


def whole_and_unfinished(data):
    ending = re.search(
        rb"([\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]?|[\xf0-\xf4][\x80-\xbf]{0,2})?\Z", data
    )
    return data[: ending.start()].decode(errors="ignore"), ending.group()


def describe(piece):
    """Its class, its weight and its scripts."""
    text, unfinished = whole_and_unfinished(piece)
    scripts = EVERY.intersection(could_become(unfinished), *filter(None, map(script, text)))
    partial = text.encode() != piece
    if partial or (text and all(script(c) and c == c.lower() for c in text)):
        letters = len(re.findall(rb"[^\x80-\xbf]", piece.removeprefix(b" "))) or 1
        return "continuation", min(0.2 + (0.55 - 0.2) * (letters - 1) / 19, 0.55), scripts
    if re.fullmatch(r"\n\n?|[ ,.،۔।։。、，]", text):
        return "layout", 0.1, None
    if re.fullmatch(r" {2}| {4}", text):
        return "indent", 0.2, None
    if re.fullmatch(r" ?-?\d+| [*=+-]| ?[][{}]|```", text):
        return "exact", 0.2, None
    if re.fullmatch(r" [—–]|[-:;]| ?[()]", text):
        return "punctuation", 0.3, None
    if len(text) > 1 and text[0] == " " and all(map(script, text[1:])):
        return "word start", 1, script(text[1])
    return "other", 1, None


@cache
def table(name):
    known = vocabulary(name)
    rows = [describe(piece) for piece in known.pieces]
    for token in known.control_tokens:
        rows[token] = "other", 1, None
    for token in known.end_tokens:
        rows[token] = "end", 1, None
    seen = Counter()
    for token in sorted(range(len(rows)), key=lambda t: -known.scores[t] if known.scores else t):
        kind, _, scripts = rows[token]
        if kind == "word start":
            seen[scripts] += 1
            rank = seen[scripts]
            weight = 0.3 if rank <= 100 else 0.4 if rank <= 500 else 0.5 if rank <= 2000 else 1
            rows[token] = kind, weight, scripts
    return rows


def last_alphabet(data):
    text, unfinished = whole_and_unfinished(data)
    scripts = could_become(unfinished)
    while len(scripts) > 1 and text:
        scripts, text = scripts & (script(text[-1]) or set()), text[:-1]
    return next((alphabet for alphabet in ALPHABETS if scripts == {alphabet}), None)


def reference(name, logits, output, options, limit):
    """The kept tokens and their logits."""
    rows, pieces = table(name), vocabulary(name).pieces
    top = max(logits)
    logits = [logit if top > 0 else logit - top + 20 for logit in logits]
    alphabet = last_alphabet(b"".join(pieces[token] for token in output))

    for token in vocabulary(name).end_tokens:
        logits[token] *= 1 + 0.05 * math.log(1 + len(output) / limit)

    for token in output[::-1][: options.depth]:
        kind, weight, scripts = rows[token]
        penalty = (1 - options.scale) * weight
        if kind == "continuation" and alphabet in scripts:
            penalty /= 5
        logits[token] *= 1 - penalty

    for token, (kind, _, scripts) in enumerate(rows if alphabet else []):
        foreign = kind == "continuation" and alphabet not in scripts
        if foreign and re.match(rb"[A-Za-z\x80-\xff]", pieces[token]):
            logits[token] /= 2

    best = max(logits)
    strict = rows[logits.index(best)][0] in ("exact", "continuation", "end")
    cutoff = options.hi if strict else options.lo
    return {token: logit for token, logit in enumerate(logits) if logit / best >= cutoff}


@cache
def sampler(name):
    return JanusSampler(vocabulary(name))


every_vocabulary = pytest.mark.parametrize("name", ["llama-bpe", "gpt-2", "llama-spm"])


@every_vocabulary
def test_every_token_has_the_references_weight(name):
    expected = [weight for _, weight, _ in table(name)]
    np.testing.assert_allclose(TokenClasses(vocabulary(name)).weights, expected, rtol=1e-6)


@every_vocabulary
@pytest.mark.parametrize("seed", range(42))
def test_the_kept_tokens_and_their_logits_are_the_references(name, seed):
    rng, known = np.random.default_rng(seed), vocabulary(name)
    tokens = known.encode(" ".join([TEXTS[seed % len(TEXTS)]] * 12))
    output = tokens[: rng.integers(len(tokens))]
    logits = rng.normal(0, 3, len(known.pieces))
    # Left to chance, the tokens that the rules treat specially would never be near the top.
    rivals = [*output[-40:], *rng.integers(len(logits), size=40), *rng.integers(260, size=20)]
    logits[rivals] = rng.uniform(19, 20, len(rivals))
    logits[list(known.end_tokens)] = rng.uniform(18, 19.8)
    logits[rng.random(len(logits)) < rng.choice([0, 0.3])] = -np.inf
    logits = (logits + rng.choice([0, 0, -17, -60])).astype(np.float32)
    options = Options(
        depth=int(rng.choice([200, 200, 7])),
        scale=rng.choice([0.97, 0.995, 0.8]),
        hi=rng.choice([0.99, 0.7]),
        lo=rng.choice([0.96, 0.45]),
    )

    expected = reference(name, logits.tolist(), output, options, 1000)
    kept = sampler(name).candidates(logits, output, options, 1000)
    assert kept.tolist() == list(expected)
    np.testing.assert_allclose(logits[kept], list(expected.values()), rtol=1e-5)
