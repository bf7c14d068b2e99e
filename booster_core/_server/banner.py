"""What a running command prints about itself: a server's banner, and a profile."""

from collections.abc import Iterable, Mapping

import click

from .._contracts.engine import Engine, ModelStats
from .._contracts.frontend import Frontend
from .._system.terminal import printable
from .keys import Keys


async def banner(
    engine: Engine,
    url: str,
    addresses: Mapping[str, str],
    frontends: Mapping[str, Frontend],
    keys: Keys,
) -> str:
    lines, pods = [], [pod.model for pod in await engine.stats()]
    models = await engine.models()
    for model in models:
        if not (loaded := model.loaded):
            continue
        title = f" ({model.title})" if model.title != model.name else ""
        count = pods.count(model.name)
        room = f"cache {loaded.cache_tokens} tokens, {loaded.sequences} answers at once"
        lines.append(
            f"{model.name}{title}: {loaded.backend} on {loaded.device}; context {model.context}, "
            + (room if model.task == "generate" else f"made to {model.task}")
            + (f"; tool format {loaded.tool_format}" if loaded.tool_format else "")
            + (f"; the first of {count} pods" if count > 1 else "")
            + f". Why: {loaded.reason}"
        )
    if waiting := [model.name for model in models if not model.loaded]:
        lines.append(
            f"Loaded when asked for: {', '.join(waiting[:8])}{', ...' * bool(waiting[8:])}"
        )
    if not models:
        lines.append(
            "No model is stored yet. Try: booster pull HuggingFaceTB/SmolLM2-360M-Instruct"
        )
    over_http = [name for name, frontend in frontends.items() if frontend.routes()]
    places = [f"{url} ({', '.join(over_http) or 'status only'})"]
    places += [f"{address} ({name})" for name, address in addresses.items()]
    lines.append(f"Listening on {' and '.join(places)}")
    lines += [f"  {line}" for frontend in frontends.values() if (line := frontend.example(url))]
    if keys.are_needed:
        how_many = f"{len(keys.all)} key" + "s" * (len(keys.all) > 1)
        lines.append(f"It has {how_many}. Add this to each request: -H 'Authorization: Bearer KEY'")
    return "\n".join(map(printable, lines))


def show_profile(pods: Iterable[ModelStats]) -> None:
    for pod in pods:
        click.echo(
            f"{printable(pod.pod)}: {pod.computed_tokens} tokens computed and {pod.output_tokens} "
            f"written in {pod.steps} steps; {pod.forward_s:.3f} s in the forward pass, "
            f"{pod.busy_s - pod.forward_s:.3f} s in sampling and scheduling",
            err=True,
        )
