"""The phases that a generation's events give, at made-up times."""

from booster_core import Finished, Started, Text, Usage
from booster_trace_otel._timeline import Timeline


def started(load_s=0):
    return Started(model="m", prompt_tokens=3, load_s=load_s)


def text(choice=0):
    return Text(choice=choice, text="a")


def finished(queue_s, prompt_s, output_s, choice=0, output_tokens=2):
    usage = Usage(
        prompt_tokens=3,
        cached_tokens=0,
        output_tokens=output_tokens,
        queue_s=queue_s,
        prompt_s=prompt_s,
        output_s=output_s,
    )
    return Finished(choice=choice, reason="stop", usage=usage)


def phases(events, end_s):
    timeline = Timeline()
    for seen_s, event in events.items():
        timeline.note(event, seen_s)
    return [(phase.name, phase.start_s, phase.end_s) for phase in timeline.phases(end_s)]


def test_the_phases_follow_each_other():
    events = {3: started(load_s=2), 5: text(), 9: finished(1, 2, 4)}
    expected = [("load", 0, 2), ("queue", 2, 3), ("prefill", 3, 5), ("decode", 5, 9)]
    assert phases(events, 9) == expected


def test_a_slow_reader_stretches_no_phase():
    events = {1: started(), 30: text(), 60: finished(1, 2, 4)}
    assert phases(events, 61) == [("queue", 0, 1), ("prefill", 1, 3), ("decode", 3, 7)]


def test_choices_share_a_prefill_and_decode_apart():
    events = {1: started(), 3: text(), 5: text(1), 6: finished(4, 1, 1, 1), 7: finished(1, 2, 4)}
    expected = [("queue", 0, 1), ("prefill", 1, 3), ("decode", 3, 7), ("decode", 5, 6)]
    assert phases(events, 7) == expected


def test_a_request_that_is_cut_short_ends_in_the_phase_that_it_was_in():
    assert phases({}, 4) == [("queue", 0, 4)]
    assert phases({1: started()}, 4) == [("queue", 0, 1), ("prefill", 1, 4)]
    assert phases({1: started(), 2: text()}, 4)[1:] == [("prefill", 1, 2), ("decode", 2, 4)]


def test_a_request_that_only_prefills_has_no_decode():
    events = {1: started(), 3: finished(1, 2, 0, output_tokens=0)}
    assert phases(events, 3) == [("queue", 0, 1), ("prefill", 1, 3)]


def test_a_relayed_answers_prefill_is_the_wait_for_its_first_piece():
    events = {2: started(), 3: text(), 7: finished(0, 3, 4)}
    assert phases(events, 7) == [("queue", 0, 0), ("prefill", 0, 3), ("decode", 3, 7)]


def test_without_timings_the_events_own_times_stand_in():
    events = {2: started(), 3: text(), 7: finished(0, 0, 0)}
    assert phases(events, 7) == [("queue", 0, 2), ("prefill", 2, 3), ("decode", 3, 7)]


def test_timings_that_are_too_long_stay_inside_the_request():
    events = {1: started(), 2: text(), 3: finished(0, 50, 50)}
    assert phases(events, 3) == [("queue", 0, 0), ("prefill", 0, 3), ("decode", 3, 3)]
