"""Decides which layers go on which GPU. The last ones go first, as in llama.cpp."""

from collections.abc import Sequence
from itertools import accumulate

from .tally import Owners, Tally


def asked_layers(tally: Tally) -> int | None:
    """How many the user put on GPUs, or None if that is left to the sum."""
    count, percents = len(tally.model.layers), tally.settings.gpus
    if tally.costs.gpu_layers is not None:
        return min(tally.costs.gpu_layers, count)
    return None if percents is None else min(round(count * sum(percents) / 100), count)


def place(tally: Tally, rooms: Sequence[int], tokens: int) -> Owners:
    """As asked, or else all that fit beside a cache of `tokens`, on as few GPUs as hold them."""
    count, asked = len(tally.model.layers), asked_layers(tally)
    if not rooms:
        return [None] * count
    if (percents := tally.settings.gpus) is not None:
        return _share_out([1] * count, asked or 0, percents[: len(rooms)])
    sizes = [sum(tally.layer_bytes(n, tokens)) for n in range(count)]
    # Whichever GPU has the output also has its logits, and perhaps the embedding table.
    last = [*[None] * (count - 1), 0]
    idle = tally.shares([0, *[None] * (count - 1)], tokens)[0].working_bytes
    sizes[-1] = max(tally.shares(last, tokens)[0].total_bytes - idle, sizes[-1])
    usable = [max(room - idle, 1) for room in rooms]
    if asked is not None:
        return _share_out(sizes, asked, usable)
    roomiest = sorted(range(len(rooms)), key=lambda gpu: -rooms[gpu])
    for layers in range(count, 0, -1):
        for used in range(1, len(rooms) + 1):
            parts = [room * (gpu in roomiest[:used]) for gpu, room in enumerate(usable)]
            owners = _share_out(sizes, layers, parts)
            shares = tally.shares(owners, tokens).items()
            if all(gpu is None or share.total_bytes <= rooms[gpu] for gpu, share in shares):
                return owners
    return [None] * count


def _share_out(sizes: Sequence[int], layers: int, parts: Sequence[float]) -> Owners:
    """The last `layers`, with each GPU getting its part of their sizes."""
    if not (layers and any(parts)):
        return [None] * len(sizes)
    ends = [end / sum(parts) for end in accumulate(parts)]
    own = [size + 1 for size in sizes[-layers:]]
    middles = (end - size / 2 for end, size in zip(accumulate(own), own, strict=True))
    total = sum(own)
    owners = (sum(middle / total > end for end in ends[:-1]) for middle in middles)
    return [*[None] * (len(sizes) - layers), *owners]
