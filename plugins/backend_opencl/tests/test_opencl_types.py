"""Each type of weights, against llama.cpp on the same file and on the values that it stands for."""

import itertools

import numpy as np
import pytest

from booster_backend_opencl._model.types import TYPES
from support.logits import EXACT, error, feed, llamacpp, opencl, read_through
from support.random_transformers import write_transformer, write_types

ROUNDED = 0.09  # llama.cpp rounds each matmul's input to 8 bits
# llama.cpp takes 20 s to get ready to quantize these three, so they are left to the long tests.
MOST_TYPES = [kind for kind in TYPES if kind not in ("IQ1_S", "IQ1_M", "IQ2_S")]


@pytest.mark.long
@pytest.mark.parametrize("kind", TYPES)
def test_a_type_is_as_close_to_its_values_as_on_llamacpp(tmp_path, kind):
    """Each takes a program of its own, which is slow to compile."""
    path = write_transformer(tmp_path / "m.gguf", kind=kind)
    exact = write_transformer(tmp_path / "exact.gguf", kind=kind, dequantized=True)
    ours, theirs, truth = map(read_through, (opencl(path), llamacpp(path), llamacpp(exact)))
    assert error(ours, theirs) < ROUNDED
    # IQ4_NL shares IQ4_XS's rounding here, where llama.cpp gives it a finer one.
    assert error(ours, truth) < max((2 if kind == "IQ4_NL" else 1.3) * error(theirs, truth), EXACT)


@pytest.mark.parametrize(
    ("arch", "types", "kernels", "limit"),
    [
        ("llama", MOST_TYPES, None, 0.05),
        ("granitemoe", MOST_TYPES, None, 0.05),
        pytest.param("llama", TYPES, "portable", EXACT, marks=pytest.mark.long),
        pytest.param(
            "granitemoe", TYPES, "gpu", 0.05, marks=[pytest.mark.long, pytest.mark.timeout(900)]
        ),
    ],
)
def test_many_types_in_one_file_give_what_their_values_do(tmp_path, arch, types, kernels, limit):
    options = {"experts": 2, "used": 2} if arch == "granitemoe" else {}
    exact = write_types(tmp_path / "exact.gguf", arch, types, dequantized=True, **options)
    backend = opencl(write_types(tmp_path / "m.gguf", arch, types, **options), {"kernels": kernels})
    assert {matrix.type for matrix in backend._model.plan.device_plans[0].matrices} == set(types)
    assert error(read_through(backend), read_through(llamacpp(exact))) < limit


@pytest.mark.parametrize("kind", ["Q5_K", "Q6_K", "IQ2_XXS", "IQ3_XXS", "IQ4_NL", "IQ4_XS", "Q8_0"])
@pytest.mark.long
def test_the_largest_dot_products_do_not_overflow(tmp_path, kind):
    """The output's input is the same in every column, and nearly all its weights are the largest.

    The other types are there so that the kernels are those of the test of many types.
    """
    kinds, signs = itertools.cycle(MOST_TYPES), np.resize(np.float32([1, -1]), (260, 1))
    output = np.tile(np.float32([-1, *[0.97] * 15]), (260, 16)) * signs
    tensors = {
        "token_embd.weight": np.full((260, 256), 1e4, "f4") * signs,
        "output_norm.weight": np.ones(256, "f4"),
        "output.weight": output,
    }
    path = write_transformer(
        tmp_path / "m.gguf",
        kind=lambda name: kind if name == "output.weight" else next(kinds),
        layers=4,
        hidden=256,
        tensors=tensors,
    )
    expected = signs[:2] * output.sum(axis=1)
    backend = opencl(path)
    assert feed(backend, 0, 0, [4, 5]) == pytest.approx(expected, rel=0.2)
    assert feed(backend, 0, 2, [4]) == pytest.approx(expected[:1], rel=0.2)
