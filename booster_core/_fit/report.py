"""What `booster fit` says, as plain data. It is pure."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from .._hardware.machine import Machine
from .._models.model_file import ModelFile
from .choice import Candidate, for_images, gpu_advice, in_order, relevant, why, worthwhile_gpus
from .fit import Fit, find_fit
from .tally import Tally


def report(
    file: ModelFile,
    tally: Tally,
    machine: Machine,
    candidates: Sequence[Candidate] = (),
    refusals: Mapping[str, str] | None = None,
    advice: str | None = None,
) -> dict[str, Any]:
    """`serve` is what the installed backends would do, and `possible` what needs an install first.

    `images` is the backend that the model would move to for an image, if it would move.
    `tally` is the sum with the backend that would be installed, and `advice` says how to get it.
    """
    refusals, serve, images, possible = refusals or {}, None, None, None
    ordered = in_order(candidates)
    chosen = ordered[0] if ordered else None
    if chosen:
        reason = why(chosen, ordered[1:], refusals, file)
        serve = {"backend": chosen.name, "reason": reason, **_describe(chosen.fit)}
        if seeing := for_images(chosen, ordered):
            images = {"backend": seeing.name, **_describe(seeing.fit)}
    gpus = worthwhile_gpus(machine) if file.format == "gguf" else []
    best = find_fit(tally, machine.free_bytes, gpus)
    if best.gpu_layers and not (chosen and chosen.fit.gpus):
        possible = {"needs": gpu_advice(machine), **_describe(best)}
    elif not chosen or (advice and chosen.fit.problem and not best.problem):
        possible = {"needs": advice, **_describe(best)} if advice else None
    return {
        "serve": serve,
        "images": images,
        "possible": possible,
        "refusals": relevant(refusals, file) if candidates else dict(refusals),
    }


def _describe(fit: Fit) -> dict[str, Any]:
    devices = [
        {
            "name": "main memory" if n is None else fit.gpus[n].name,
            "shares_memory": n is not None and fit.gpus[n].shares_memory,
            **asdict(share),
            "total_bytes": share.total_bytes,
            "free_bytes": fit.room_bytes(n),
        }
        for n, share in fit.shares.items()
    ]
    whole = replace(fit.tally, costs=replace(fit.tally.costs, gpu_layers=len(fit.owners)))
    on_gpus = find_fit(whole, fit.free_bytes, fit.gpus).fitting_context if fit.gpu_layers else 0
    return {
        "fits": fit.fits,
        "pages": fit.pages,
        "problem": fit.problem,
        "layers": len(fit.owners),
        "gpu_layers": fit.gpu_layers,
        "context": min(fit.tally.settings.context or fit.context, fit.context),
        "cache_tokens": fit.cache_tokens,
        "fitting_context": fit.fitting_context,
        "context_all_on_gpus": on_gpus,
        "devices": devices,
    }
