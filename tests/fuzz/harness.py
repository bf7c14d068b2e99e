"""Runs many cases, and mutates samples into them.

A case has a generator of its own, so a failure's seed and number are enough to repeat it.
"""

import os
import random
import re
import resource
import signal
import traceback
from collections import Counter
from contextlib import contextmanager

import pytest

from booster_core import BoosterError

SEED = os.environ.get("BOOSTER_FUZZ_SEED", "0")
SCALE = float(os.environ.get("BOOSTER_FUZZ_SCALE", "1"))
HANG_S = 10
"""Of this process's own processor time, so a busy machine does not count."""
MOST_BYTES = 256 << 20

AWKWARD = [
    *("", " ", "\n", "\r", "\t", "\0", "\x1b[2J", "\x85", "\xa0", "\u2028", "\ufeff", "\ud800"),
    *("é", "İ", "ß", "٣", "²", "🙂", "'", '"', '"""', "`", "\\", "#", ":", ",", "%s", "{", "}"),
    *("~", "~nobody-here", "/", ".", "..", "*", "-", "true", "null", "off", "x" * 300, "n" * 5000),
]
NUMBERS = [
    *("0", "1", "-1", "2", "255", "65536", "0.5", "-0.0", "1e3", "1e999", "nan", "inf", "0x10"),
    *("1_0", "8K", "0k", str(2**31), str(2**63), str(-(2**63) - 1), "9" * 400, "9" * 5000),
]


class Hang(BaseException):
    """No `except Exception` in the code under test may swallow it."""


@contextmanager
def bounded():
    """Fails what takes too long or raises the process's peak of memory too far."""

    def interrupt(*_):
        raise Hang(f"still running after {HANG_S} s")

    before, peak_kb = signal.signal(signal.SIGPROF, interrupt), _peak_kb()
    signal.setitimer(signal.ITIMER_PROF, HANG_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)
        assert (_peak_kb() - peak_kb) << 10 < MOST_BYTES, "it took too much memory"


def _peak_kb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def fuzz(make, check, *, cases, accepted):
    """`check` gets what `make` draws, and returns, or refuses with a BoosterError.

    At least the share `accepted` must pass. A check that returns False has not got deep either.
    """
    outcomes, faults = Counter(), {}
    for number in range(cases := max(round(cases * SCALE), 1)):
        case = make(random.Random(f"{SEED}/{number}"))
        try:
            with bounded():
                outcomes["shallow" if check(case) is False else "accepted"] += 1
        except BoosterError:
            outcomes["refused"] += 1
        except (Exception, Hang) as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [frame for frame in frames if "booster_" in frame.filename] or frames
            kind = f"{type(error).__name__} at {ours[-1].filename}:{ours[-1].lineno}"
            shown = re.sub(r"(.)\1{40,}", lambda run: f"{run[1]}<{len(run[0])} times>", ascii(case))
            faults.setdefault(kind, f"case {number}: {shown[:1500]}\n{ascii(error)[:500]}")
    print(f"seed {SEED}: {dict(outcomes)}")
    if faults:
        pytest.fail("\n\n".join(f"{k}, seed {SEED}, {v}" for k, v in faults.items()), pytrace=False)
    assert accepted <= outcomes["accepted"] / cases < 1, outcomes


def mutate(rng, text, words=()):
    """A few edits of the kinds that editors, templates and slips make."""
    for _ in range(rng.choice([1, 1, 1, 2, 3, 6])):
        parts = re.findall(rng.choice([r"(?s).", r"\w+|\W", r"\w+|\W", r"[^\n]*\n?"]), text) or [""]
        at = rng.randrange(len(parts))
        word = rng.choice(rng.choice([AWKWARD, NUMBERS, words or parts, words or parts, parts]))
        match rng.randrange(12):
            case 0 | 1 | 2 | 3:
                parts[at] = word
            case 4 | 5 | 6:
                parts.insert(at, word)
            case 7 | 8:
                del parts[at : at + rng.choice([1, 1, 3])]
            case 9:
                parts.insert(at, (word * rng.choice([2, 50, 3000]))[:10_000])
            case 10:
                parts[at] = parts[at].swapcase()
            case 11:
                del parts[at:]
        text = "".join(parts)
    return text


def saved(rng, text):
    """As an editor might write it, now and then with a byte damaged."""
    text = text.replace("\n", rng.choice(["\n"] * 4 + ["\r\n"]))
    encoding = rng.choice(["utf-8"] * 12 + ["utf-8-sig", "utf-16", "utf-32"])
    data = bytearray(text.encode(encoding, "surrogatepass"))
    if data and rng.random() < 0.03:
        data[rng.randrange(len(data))] = rng.randrange(256)
    return bytes(data)
