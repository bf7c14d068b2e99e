"""What a running command prints about itself: a server's banner, and `--profile`."""

from collections.abc import Iterable, Mapping

from booster_core import Engine, Frontend, Loaded, ModelInfo, ModelStats
from booster_core._hooks.registry import Plugins
from booster_core._server.console import show
from booster_core._server.keys import Keys

_MAX_NAMES = 8


async def show_banner(
    engine: Engine,
    keys: Keys,
    plugins: Plugins,
    url: str,
    addresses: Mapping[str, str],
    frontends: Mapping[str, Frontend],
) -> None:
    """`addresses` are those of the frontends that have a port of their own."""
    pods = [pod.model for pod in await engine.stats()]
    models = await engine.models()
    lines = [_describe(each, each.loaded, pods.count(each.name)) for each in models if each.loaded]
    if unloaded := [model.name for model in models if not model.loaded]:
        more = ", ..." if len(unloaded) > _MAX_NAMES else ""
        lines.append(f"Loaded when asked for: {', '.join(unloaded[:_MAX_NAMES])}{more}")
    if not models:
        heading, *suggestions = plugins.adviser.suggest_models("pull")
        lines += [f"No model is stored yet. {heading}", *suggestions]
    over_http = [name for name, frontend in frontends.items() if frontend.routes()]
    places = [f"{url} ({', '.join(over_http) or 'status only'})"]
    places += [f"{address} ({name})" for name, address in addresses.items()]
    lines.append(f"Listening on {' and '.join(places)}")
    examples = [frontend.example(url) for frontend in frontends.values()]
    lines += [f"  {example}" for example in examples if example]
    if keys.are_needed:
        how_many = f"{len(keys.all)} keys" if len(keys.all) > 1 else f"{len(keys.all)} key"
        lines.append(f"It has {how_many}. Add this to each request: -H 'Authorization: Bearer KEY'")
    show(lines, url=url, addresses=dict(addresses))


def _describe(model: ModelInfo, loaded: Loaded, pod_count: int) -> str:
    name = model.name if model.title == model.name else f"{model.name} ({model.title})"
    line = f"{name}: {loaded.backend} on {loaded.device}; context {model.context}, "
    if model.task == "generate":
        line += f"cache {loaded.cache_tokens} tokens, {loaded.sequences} answers at once"
    else:
        line += f"made to {model.task}"
    if loaded.tool_format:
        line += f"; tool format {loaded.tool_format}"
    if pod_count > 1:
        line += f"; the first of {pod_count} pods"
    return f"{line}. Why: {loaded.reason}"


def show_profile(pods: Iterable[ModelStats]) -> None:
    for pod in pods:
        line = (
            f"{pod.pod}: {pod.computed_tokens} tokens computed and {pod.output_tokens} "
            f"written in {pod.steps} steps; {pod.forward_s:.3f} s in the forward pass, "
            f"{pod.busy_s - pod.forward_s:.3f} s in sampling and scheduling"
        )
        show([line], err=True)
