"""The choices that need no Ray: replicas for requests, and threads for pods."""

import pytest

from booster_cluster_ray._marks import marks_of
from booster_cluster_ray._needs import check_room, with_threads
from booster_cluster_ray._placer import Placer, Ticket
from booster_core import GenerateRequest, InvalidSettings, PodPlan

SEATS = {"a": 4, "b": 4}


def chat(*texts, system=None, tenant=""):
    messages = [{"role": ("user", "assistant")[at % 2], "content": t} for at, t in enumerate(texts)]
    first = [{"role": "system", "content": system}] if system else []
    return GenerateRequest(messages=first + messages, tenant=tenant)


class Places:
    def __init__(self):
        self.placer = Placer()

    def hold(self, request, **more):
        ticket = Ticket(self.placer, 4, marks_of(request), **more)
        return self.placer.choose(ticket, SEATS), ticket

    def visit(self, request, **more):
        place, ticket = self.hold(request, **more)
        self.placer.release(ticket)
        return place


@pytest.fixture
def places():
    return Places()


def test_new_conversations_spread_and_each_returns(places):
    homes = [places.visit(chat(f"{n}?", system="Be brief.")) for n in range(5)]
    assert homes == ["a", "b", "a", "b", "a"]
    turns = [chat(f"{n}?", "Yes.", "Why? " * 9000, system="Be brief.") for n in range(5)]
    assert [places.visit(turn) for turn in reversed(turns)] == homes


def test_a_conversation_leaves_a_full_replica_and_then_stays_away(places):
    assert places.visit(chat("Hi")) == "a"
    _, crowd = places.hold(chat("Hi"), answers=4)
    assert places.visit(chat("Hi", "Hello.", "More")) == "b"
    places.placer.release(crowd)
    assert places.visit(chat("Hi", "Hello.", "More", "So.", "More")) == "b"


def test_a_long_shared_prefix_attracts_only_while_loads_are_even(places):
    system = "Rules. " * 400
    assert [places.visit(chat(f"{n}", system=system)) for n in range(3)] == ["a"] * 3
    held = [places.hold(chat(f"{n}!", system=system))[0] for n in range(8)]
    assert sorted(held) == ["a"] * 4 + ["b"] * 4


def test_keys_do_not_follow_each_others_prefixes(places):
    assert [places.visit(chat("Hi", tenant=tenant)) for tenant in "xyxy"] == ["a", "b", "a", "b"]


def test_a_replica_that_failed_a_call_does_not_get_it_again(places):
    avoid = set()
    with pytest.raises(OSError, match="died"), places.hold(chat("Hi"), avoid=avoid)[1]:
        raise OSError("died")
    assert places.visit(chat("Hi"), avoid=avoid) == "b"


def pod(name="chat", threads=None, gpus=0, replicas=(1, 1)):
    return PodPlan(name=name, model="m", threads=threads, gpus=gpus, sequences=4, replicas=replicas)


@pytest.mark.parametrize(
    ("pods", "threads"),
    [
        ([pod(replicas=(2, 2))], [8]),
        ([pod(replicas=(1, 3))], [4]),
        ([pod(threads=6, replicas=(2, 2)), pod("other")], [6, 4]),
        ([pod(replicas=(0, 99))], [1]),
    ],
)
def test_pods_without_threads_share_what_is_left(pods, threads):
    assert [plan.threads for plan in with_threads(pods, [{"CPU": 8}] * 2)] == threads


@pytest.mark.parametrize(
    ("pods", "words"),
    [
        ([pod(threads=1, gpus=2)], "needs 1 CPU and 2 GPUs, and no node has that"),
        ([pod(threads=3, replicas=(3, 3))], "2 of its 3 replicas fit"),
        ([pod(threads=4, replicas=(2, 2)), pod("other", 1)], "all pods together need 9 CPUs"),
    ],
)
def test_needs_that_no_placement_meets_are_refused(pods, words):
    with pytest.raises(InvalidSettings, match=words):
        check_room(pods, [{"CPU": 4, "GPU": 1}, {"CPU": 4}])
