"""Two fake backends: the quicker takes only text, and the other takes images too."""

import os

from booster_core import Costs, InvalidModel, Media, hookimpl
from support.fault_plugin import SlowBackend

SEEING_MB = 300


class SeeingBackend(SlowBackend):
    def read_image(self, pixels):
        return [Media(cells=4, content=None)]


def limits(setup):
    """The cache holds only what is asked for, so that a larger context needs a reload."""
    return setup.plan_cache(most_tokens=max(setup.least_context, 4096))


def load_blind(setup):
    assert setup.settings.projector is None
    return SlowBackend(limits(setup))


def load_seeing(setup):
    """A file beside the model with the suffix `.fault` makes it refuse, or abort."""
    if (fault := setup.file.path.with_suffix(".fault")).exists():
        if fault.read_text() == "abort":
            os.abort()
        raise InvalidModel("its projector is cracked")
    return SeeingBackend(limits(setup))


def blind_costs(setup):
    lacks = "it takes no images" if setup.settings.projector else os.environ.get("BLIND_LACKS")
    return Costs(token_bytes=1, longest_context=10**5, lacks=lacks)


def seeing_costs(setup):
    return Costs(token_bytes=1, longest_context=10**5, process_bytes=SEEING_MB << 20)


@hookimpl
def register_backends(register):
    register("blind", load_blind, costs=blind_costs, rank=lambda setup: 2)
    if rank := int(os.environ.get("SEEING_RANK", "1")):
        register("seeing", load_seeing, costs=seeing_costs, rank=lambda setup: rank)
