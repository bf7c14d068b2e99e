"""Each type of weights, against llama.cpp on the same file and on the values that it stands for."""

import itertools

import pytest

from booster_backend_opencl._model.types import TYPES
from support.logits import EXACT, error, llamacpp, opencl, read_through
from support.random_transformers import write_transformer

ROUNDED = 0.09  # llama.cpp rounds each product's input to 8 bits


def write_all_types(path, arch="llama", **options):
    kinds = itertools.cycle(TYPES)
    return write_transformer(
        path, arch, kind=lambda _: next(kinds), layers=4, hidden=256, **options
    )


@pytest.mark.long
@pytest.mark.parametrize("kind", TYPES)
def test_a_type_is_as_close_to_its_values_as_on_llamacpp(tmp_path, kind):
    """Each takes a program of its own, which is slow to compile."""
    path = write_transformer(tmp_path / "m.gguf", kind=kind)
    exact = write_transformer(tmp_path / "exact.gguf", kind=kind, dequantized=True)
    ours, theirs, truth = map(read_through, (opencl(path), llamacpp(path), llamacpp(exact)))
    assert error(ours, theirs) < ROUNDED
    assert error(ours, truth) < max(1.3 * error(theirs, truth), EXACT)


@pytest.mark.parametrize(
    ("arch", "kernels", "limit"),
    [
        ("llama", None, 0.05),
        ("granitemoe", None, 0.05),
        pytest.param("llama", "portable", EXACT, marks=pytest.mark.long),
        pytest.param("granitemoe", "gpu", EXACT, marks=pytest.mark.long),
    ],
)
def test_all_types_in_one_file_give_what_their_values_do(tmp_path, arch, kernels, limit):
    options = {"experts": 2, "used": 2} if arch == "granitemoe" else {}
    exact = write_all_types(tmp_path / "exact.gguf", arch, dequantized=True, **options)
    backend = opencl(write_all_types(tmp_path / "m.gguf", arch, **options), {"kernels": kernels})
    assert {matrix.type for matrix in backend._model.plan.works[0].matrices} == set(TYPES)
    assert error(read_through(backend), read_through(llamacpp(exact))) < limit
