"""The choices that need no Ray: pods for names, replicas for requests, and threads for pods."""

from types import SimpleNamespace

import pytest

from booster_cluster_ray._balancer import Balancer, Placement, prefixes_of
from booster_cluster_ray._directory import Directory
from booster_cluster_ray._resources import check_resources, with_threads
from booster_core import GenerateRequest, InvalidSettings, ModelNotFound, PodPlan

CAPACITY = {"a": 4, "b": 4}


def chat(*texts, system=None, tenant=""):
    messages = [{"role": ("user", "assistant")[at % 2], "content": t} for at, t in enumerate(texts)]
    first = [{"role": "system", "content": system}] if system else []
    return GenerateRequest(messages=first + messages, tenant=tenant)


class Replicas:
    def __init__(self):
        self.balancer = Balancer()

    def hold(self, request, **more):
        placement = Placement(self.balancer, prefixes_of(request), **more)
        return self.balancer.choose(placement, CAPACITY), placement

    def visit(self, request, **more):
        replica, placement = self.hold(request, **more)
        self.balancer.release(placement)
        return replica


@pytest.fixture
def cluster():
    return Replicas()


def test_new_conversations_spread_and_each_returns(cluster):
    homes = [cluster.visit(chat(f"{n}?", system="Be brief.")) for n in range(5)]
    assert homes == ["a", "b", "a", "b", "a"]
    turns = [chat(f"{n}?", "Yes.", "Why? " * 9000, system="Be brief.") for n in range(5)]
    assert [cluster.visit(turn) for turn in reversed(turns)] == homes


def test_a_conversation_leaves_a_full_replica_and_then_stays_away(cluster):
    assert cluster.visit(chat("Hi")) == "a"
    _, crowd = cluster.hold(chat("Hi"), load=4)
    assert cluster.visit(chat("Hi", "Hello.", "More")) == "b"
    cluster.balancer.release(crowd)
    assert cluster.visit(chat("Hi", "Hello.", "More", "So.", "More")) == "b"


def test_a_long_shared_prefix_attracts_only_while_loads_are_even(cluster):
    system = "Rules. " * 400
    assert [cluster.visit(chat(f"{n}", system=system)) for n in range(3)] == ["a"] * 3
    held = [cluster.hold(chat(f"{n}!", system=system))[0] for n in range(8)]
    assert sorted(held) == ["a"] * 4 + ["b"] * 4


def test_keys_do_not_follow_each_others_prefixes(cluster):
    assert [cluster.visit(chat("Hi", tenant=tenant)) for tenant in "xyxy"] == ["a", "b", "a", "b"]


def test_a_replica_that_failed_a_call_does_not_get_it_again(cluster):
    avoid = set()
    with pytest.raises(OSError, match="died"), cluster.hold(chat("Hi"), avoid=avoid)[1]:
        raise OSError("died")
    assert cluster.visit(chat("Hi"), avoid=avoid) == "b"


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
        check_resources(pods, [{"CPU": 4, "GPU": 1}, {"CPU": 4}])


def test_an_unknown_models_error_names_only_the_nearest():
    names = [f"llama-{number}" for number in range(8)] + ["granite"]
    pods = [
        SimpleNamespace(
            info=SimpleNamespace(name=name, task="generate"),
            plan=SimpleNamespace(name=name, model=name),
            aliases=(),
        )
        for name in names
    ]
    with pytest.raises(ModelNotFound, match=r"these: granite(, llama-\d){4} and 4 more$"):
        Directory(pods).find("granit3")
