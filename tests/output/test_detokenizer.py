import random
from itertools import pairwise

import pytest

from booster_core import Text
from booster_core._text.detokenizer import StopChecker
from support.scripted import family


def test_a_character_split_across_tokens_arrives_whole():
    run = family("gemma2").run("a🦜")
    assert [event.text for event in run.events if isinstance(event, Text)] == ["a", "🦜"]
    assert run.answer.usage.output_tokens == 6


def test_a_character_cut_by_the_limit_is_dropped():
    assert family("gemma2").run("a🦜", max_tokens=4).choice.text == "a"


def test_only_what_could_begin_a_stop_is_held_back():
    stream = StopChecker(["END"])
    assert [stream.feed(piece) for piece in ("the E", "N", "TRY E")] == ["the ", "", "ENTRY "]


@pytest.mark.parametrize("seed", range(20))
def test_where_tokens_split_does_not_change_the_text(seed):
    rng = random.Random(seed)
    for _ in range(100):
        text = "".join(rng.choices("abя🙂", k=20))
        stops = [
            "".join(rng.choices("abя🙂", k=rng.randint(1, 5))) for _ in range(rng.randint(1, 3))
        ]
        expected = text
        for end in range(len(text) + 1):
            if ending := [stop for stop in stops if text[:end].endswith(stop)]:
                expected = text[: end - max(map(len, ending))]
                break
        data, stream, got = text, StopChecker(stops), ""
        for start, end in pairwise([0, *sorted(rng.sample(range(len(data)), 6)), len(data)]):
            got += stream.feed(data[start:end], last=end == len(data))
            if stream.found:
                break
        assert got == expected
