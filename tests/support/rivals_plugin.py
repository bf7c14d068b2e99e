"""Two fake backends that both use the fake GPUs of `gpu_plugin`.

`favourite` has the higher rank on a GPU, and `outsider` on the CPU. A file beside the model, named
`BACKEND.fault`, holds the way in which that backend goes wrong. Each load adds a line to `loads`.
"""

import os
from functools import partial
from types import SimpleNamespace

import numpy as np

from booster_cmd_setup import backend_timer
from booster_core import Costs, InvalidSettings, hookimpl
from support import gpu_plugin

# The seconds that a token takes in a prompt, and in a decode step. The favourite decodes sooner,
# but loses more than that on the prompt.
TOKEN_S = {"favourite": (0.004, 0.005), "outsider": (0.001, 0.008)}
COMPILING_S = 30


def load(name, setup):
    folder = setup.file.path.parent
    with (folder / "loads").open("a") as loads:
        print(name, file=loads)
    path = folder / f"{name}.fault"
    fault = path.read_text() if path.exists() else None
    if fault == "refuse":
        raise InvalidSettings("the GPU is taken", fix="try later")
    if fault == "abort":
        os.abort()
    while fault == "spin":
        pass
    backend = gpu_plugin.load(setup)
    if fault == "nan":
        backend.logits_after = lambda tokens: np.full(257, np.nan, np.float32)

    def step_s(tokens):
        prefill_s, decode_s = TOKEN_S[name]
        if name == "outsider" and not backend.batches:
            return COMPILING_S
        return decode_s if tokens == 1 else tokens * prefill_s

    # The timer reads the backend's own clock, so that a busy machine changes no figure.
    backend.step_s = step_s
    backend_timer.time = SimpleNamespace(perf_counter=backend.clock)
    return backend


@hookimpl
def register_backends(register):
    costs = Costs(token_bytes=int(os.environ["FAKE_TOKEN_BYTES"]))
    ranks = {
        "favourite": lambda setup: 30 if setup.layout.gpu_layers else 10,
        "outsider": lambda setup: 20,
    }
    for name, rank in ranks.items():
        register(name, partial(load, name), gpus=gpu_plugin.gpus, costs=lambda _: costs, rank=rank)
