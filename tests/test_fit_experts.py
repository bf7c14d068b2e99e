"""A model with experts that is larger than its GPUs: the plan, and how it is shown."""

import random
from dataclasses import replace
from math import prod
from pathlib import Path

import pytest

from booster_cmd_setup.commands import _fit_lines
from booster_cmd_setup.fit_report import report
from booster_core import Costs, Gpu, ModelFile, ModelSettings, TensorInfo
from booster_core._models.backends import Candidate, Survey
from booster_core._models.memory_estimate import MemoryEstimate, sizes_of
from booster_core._models.memory_plan import plan_memory
from support.machines import GIB, MACHINES, gpu, machine


def described(layers, width, experts, hidden, *, dense_layers=0, more=()):
    """A model at 4.5 bits a weight, with 32 query heads and 4 key heads of 128."""
    shapes = {"token_embd.weight": (151936, width), "output.weight": (151936, width)}
    for n in range(layers):
        block = {"attn_q": (4096, width), "attn_k": (512, width), "attn_v": (512, width)}
        block["attn_output"] = (width, 4096)
        for name in ("ffn_gate", "ffn_up", "ffn_down"):
            if n < dense_layers:
                block[name] = (8 * hidden, width)
            else:
                block |= {
                    f"{name}_exps": (experts, hidden, width),
                    "ffn_gate_inp": (experts, width),
                }
        shapes |= {f"blk.{n}.{name}.weight": shape for name, shape in block.items()}
        shapes |= {f"blk.{n}.{name}": shape for name, shape in dict(more).items()}
    tensors = {
        name: TensorInfo("Q4_K", shape, Path(), 0, prod(shape) * 9 // 16)
        for name, shape in shapes.items()
    }
    keys = {"block_count": layers, "embedding_length": width, "context_length": 131072}
    keys |= {"attention.head_count": 32, "attention.head_count_kv": 4, "attention.key_length": 128}
    keys |= {"attention.value_length": 128, "expert_used_count": 8}
    keys["expert_feed_forward_length"] = hidden
    file = ModelFile(
        path=Path(),
        parts=(),
        metadata={"general.architecture": "moe"} | {f"moe.{k}": v for k, v in keys.items()},
        size_bytes=sum(tensor.size_bytes for tensor in tensors.values()),
        parameters=0,
        quant="Q4_K",
    )
    return file, sizes_of(file, tensors)


# The shapes of Qwen3-30B-A3B, 17 GB, and about those of GLM-4.5-Air, 59 GB.
MEDIUM, LARGE = described(48, 2048, 128, 768), described(46, 4096, 128, 1408, dense_layers=1)


def estimate_of(model, costs=(), **settings):
    costs = Costs(**{"splits_experts": True} | dict(costs))
    return MemoryEstimate(model[1], costs, ModelSettings(model="m", **settings))


def planned(model, *gpus_gb, free_gb=100, costs=(), **settings):
    gpus = [
        Gpu(vendor="other", name="GPU", memory_bytes=int(gb * 1e9), free_bytes=int(gb * 1e9))
        for gb in gpus_gb
    ]
    return plan_memory(estimate_of(model, costs, **settings), free_gb * 10**9, gpus)


@pytest.mark.parametrize(
    ("model", "gpus_gb", "least", "most"),
    [
        (MEDIUM, [4], 3, 5),
        (MEDIUM, [12], 26, 29),
        (MEDIUM, [24], 48, 48),
        (MEDIUM, [8, 8], 36, 39),
        (LARGE, [24], 14, 16),
        (LARGE, [24, 24], 32, 35),
        (LARGE, [1, 24, 8], 20, 22),
    ],
)
def test_every_layer_is_on_a_gpu_with_as_many_experts_as_fit(model, gpus_gb, least, most):
    plan = planned(model, *gpus_gb)
    assert plan.fits
    assert plan.gpu_layers == len(plan.devices)
    assert least <= plan.gpu_expert_layers <= most
    assert plan.context >= 4096
    assert sum(memory.weight_bytes for memory in plan.peak.values()) == model[0].size_bytes


def test_one_more_layers_experts_would_not_fit():
    plan = planned(MEDIUM, 12)
    assert not replace(plan, cpu_expert_layers=plan.cpu_expert_layers - 1).gpus_hold(4096)


def test_dense_first_layers_count_in_the_layout_but_not_as_experts():
    plan = planned(LARGE, 24)
    assert plan.expert_layers == 45
    assert plan.cpu_expert_layers == 1 + plan.peak[None].expert_layers


def test_a_longer_context_takes_room_from_experts_and_only_then_from_layers():
    usual, long, longest = (planned(MEDIUM, 8, context=n) for n in (4096, 32768, 131072))
    assert usual.gpu_expert_layers > long.gpu_expert_layers > longest.gpu_expert_layers == 0
    assert usual.gpu_layers == long.gpu_layers == 49 > longest.gpu_layers > 20
    assert longest.fits


def test_the_first_gpu_has_room_for_the_experts_that_a_prompt_copies_to_it():
    split, whole = (planned(MEDIUM, gb, cache_tokens=4096).peak[0] for gb in (12, 24))
    assert split.working_bytes - whole.working_bytes == MEDIUM[1].layers[0].expert_bytes


def test_a_gpu_that_holds_nothing_leaves_all_to_the_cpu():
    plan = planned(MEDIUM, 0.5)
    assert (plan.gpu_layers, plan.cpu_expert_layers, plan.fits) == (0, 0, True)


@pytest.mark.parametrize(
    "asked", [{"costs": {"splits_experts": False}}, {"gpus": [50]}, {"costs": {"gpu_layers": 99}}]
)
def test_layers_stay_whole_if_the_backend_or_the_user_wants_that(asked):
    plan = planned(MEDIUM, 12, **asked)
    assert plan.cpu_expert_layers == 0
    assert plan.gpu_expert_layers == plan.gpu_layers - 1 > 0


@pytest.mark.parametrize(("asked", "in_layout"), [(40, 40), (1 << 20, 48), (2, 0)])
def test_the_users_number_of_expert_layers_wins(asked, in_layout):
    assert planned(MEDIUM, 12, costs={"cpu_expert_layers": asked}).cpu_expert_layers == in_layout


def test_a_gpu_that_shares_main_memory_gets_whole_layers():
    plan = plan_memory(estimate_of(MEDIUM), 32 * GIB, MACHINES["apple silicon"].gpus)
    assert plan.cpu_expert_layers == 0 < plan.gpu_layers < 49


def test_experts_that_main_memory_cannot_hold_are_paged_or_refused():
    assert planned(LARGE, 24, free_gb=45).fits
    paged = planned(LARGE, 24, free_gb=30)
    assert (paged.pages, paged.problem, paged.gpu_layers) == (True, None, 47)
    refused = planned(LARGE, 24, free_gb=30, costs={"pages_weights": False})
    assert "only 30.0 GB is free" in str(refused.problem)


@pytest.mark.parametrize(
    ("name", "is_routed"),
    [
        ("ffn_gate_up_exps.weight", True),
        ("ffn_down_exps.bias", True),
        ("ffn_up_chexps.weight", True),
        ("ffn_up_shexp.weight", False),
        ("ffn_norm_exps.weight", False),
        ("attn_v_exps.weight", False),
    ],
)
def test_only_routed_feed_forward_experts_can_leave_a_gpu(name, is_routed):
    sizes = described(1, 64, 0, 64, dense_layers=1, more={name: (16, 16)})[1]
    assert bool(sizes.layers[0].expert_bytes) == is_routed


@pytest.mark.parametrize("seed", range(25))
def test_no_gpu_overflows_and_more_memory_never_holds_less(seed):
    rng = random.Random(seed)
    file, sizes = described(
        *(rng.randint(4, 24), rng.choice([2048, 4096]), rng.choice([8, 64, 128]), 1024),
        dense_layers=rng.randint(0, 3),
    )
    layers = []
    for layer in sizes.layers:  # files mix types, so layers differ in size
        extra = int(layer.expert_bytes * rng.choice([0, 0, 0.15, 1]))
        weight_bytes, expert_bytes = layer.weight_bytes + extra, layer.expert_bytes + extra
        layers.append(replace(layer, weight_bytes=weight_bytes, expert_bytes=expert_bytes))
    sizes = replace(sizes, layers=tuple(layers), is_tied=rng.random() < 0.3)
    model = file, replace(sizes, projector_bytes=rng.choice([0, 0, 600_000_000]))
    asked = {"context": rng.choice([None, 32768]), "costs": {"looks_up_on_cpu": seed % 2 == 0}}
    gpus_gb, before = [rng.uniform(0.3, 2) for _ in range(rng.randint(1, 3))], (0, 0)
    for _ in range(12):
        plan = planned(model, *gpus_gb, **asked)
        assert plan.fits
        assert all(each.total_bytes <= plan.room_bytes(n) for n, each in plan.peak.items())
        assert plan.gpu_expert_layers >= before[0]
        assert plan.gpu_layers >= before[1]
        order = [-1 if device is None else device for device in plan.devices]
        assert order == sorted(order)  # llama.cpp can place layers in no other order
        before = plan.gpu_expert_layers, plan.gpu_layers
        gpus_gb[rng.randrange(len(gpus_gb))] += rng.random() * file.size_bytes / 4e9


def test_fit_shows_the_split():
    desktop = machine("linux", 32, gpu("nvidia", "RTX 3060", 12))
    estimate = estimate_of(MEDIUM)
    survey = Survey([Candidate("llamacpp", estimate, desktop.gpus)])
    plan = report(MEDIUM[0], estimate, desktop, survey)["serve"]
    on_gpu = plan["gpu_expert_layers"]
    assert (plan["gpu_layers"], plan["expert_layers"], plan["context_all_on_gpus"]) == (49, 48, 0)
    assert plan["reason"].endswith(
        f"but the experts of {48 - on_gpu} of 48 layers stay in main memory"
    )
    heading, first, second = _fit_lines(plan)[:3]
    assert "LAYERS  EXPERT LAYERS" in heading
    assert first.split()[2:4] == ["49", str(on_gpu)]
    assert second.split()[2:4] == ["0", str(48 - on_gpu)]
