"""How a model fits some devices: where its layers go, and how large its cache is. It is pure."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from .._errors import InvalidSettings
from .._hardware.machine import Gpu
from .placing import asked_layers, place
from .sizing import check_context, least_tokens, size_cache, useful_tokens
from .tally import Owners, Share, Tally

_ENCODER_CONTEXT = 8192
_ENDLESS_TOKENS = 1 << 30


@dataclass(frozen=True, kw_only=True)
class Fit:
    tally: Tally
    gpus: Sequence[Gpu]
    free_bytes: int
    """Main memory, before the worker starts."""
    owners: Owners
    """Each layer's place in `gpus`, or None for the CPU. The output is the last layer."""
    context: int = 0
    cache_tokens: int = 0
    fitting_context: int = 0
    """The longest that memory holds with the layers where they are."""
    pages: bool = False
    """Whether the weights are larger than memory, and so are read from disk again and again."""
    problem: str | None = None
    """Why it cannot run, and the fix."""

    @property
    def gpu_layers(self) -> int:
        return sum(owner is not None for owner in self.owners)

    @property
    def spare_bytes(self) -> int:
        """The main memory that a backend may take besides, for speed."""
        shares = self.tally.shares(self.owners, self.cache_tokens)
        left = self.free_bytes - self._main_bytes(shares)
        if self.pages:
            return self.free_bytes // 32
        return max(min((self.free_bytes - shares[None].weight_bytes) // 8, left), 0)

    @property
    def shares(self) -> dict[int | None, Share]:
        """At their peak: with the cache full, and spare memory in use."""
        shares = self.tally.shares(self.owners, self.cache_tokens)
        context = min(self.tally.settings.context or self.context, self.context)
        wanted = self.tally.wanted_spare_bytes(context, on_gpu=bool(self.gpu_layers))
        shares[None].cache_bytes += min(wanted, self.spare_bytes)
        return shares

    @property
    def total_bytes(self) -> int:
        return sum(share.total_bytes for share in self.shares.values())

    @property
    def main_bytes(self) -> int:
        """With the shares of any GPUs that have no memory of their own."""
        return self._main_bytes(self.shares)

    @property
    def least_main_bytes(self) -> int:
        """Without spare memory."""
        return self._main_bytes(self.tally.shares(self.owners, self.cache_tokens))

    @property
    def fits(self) -> bool:
        return not (self.problem or self.pages) and self.gpus_hold(self.cache_tokens)

    def room_bytes(self, device: int | None) -> int:
        if device is None or not (gpu := self.gpus[device]).memory_bytes:
            return self.free_bytes
        return gpu.usable_bytes

    def gpus_hold(self, tokens: int) -> bool:
        shares = self.tally.shares(self.owners, tokens).items()
        return all(n is None or share.total_bytes <= self.room_bytes(n) for n, share in shares)

    def main_holds(self, tokens: int, *, paged: bool = False) -> bool:
        shares = self.tally.shares(self.owners, tokens)
        if not paged:
            return self._main_bytes(shares) <= self.free_bytes
        # Most of memory is left to the weights' pages.
        cached = sum(share.cache_bytes for n, share in shares.items() if self._is_main(n))
        return cached <= self.free_bytes // 4 and (
            cached + shares[None].working_bytes <= self.free_bytes
        )

    def _main_bytes(self, shares: dict[int | None, Share]) -> int:
        return sum(share.total_bytes for n, share in shares.items() if self._is_main(n))

    def _is_main(self, device: int | None) -> bool:
        return device is None or self.gpus[device].shares_memory


def find_fit(
    tally: Tally,
    free_bytes: int,
    gpus: Sequence[Gpu] = (),
    least_context: int = 0,
    most_tokens: int = _ENDLESS_TOKENS,
) -> Fit:
    """`least_context` is what a waiting request needs, and `most_tokens` what a driver allows."""
    settings, model = tally.settings, tally.model
    longest = tally.costs.longest_context or model.trained_context
    needed = max(least_tokens(settings, longest), least_context)
    useful = max(useful_tokens(settings, longest), needed)
    if not model.generates:
        # One server's context is for all its models, so more than this one takes is no mistake.
        limits = (settings.context or _ENCODER_CONTEXT, settings.cache_tokens or longest, longest)
        needed = useful = min(limits)
    fit = Fit(tally=tally, gpus=gpus, free_bytes=free_bytes, owners=())
    fit = replace(fit, owners=place(tally, [*map(fit.room_bytes, range(len(gpus)))], useful))
    on_gpus = _most(fit.gpus_hold, most_tokens)
    in_memory = _most(fit.main_holds, most_tokens)
    fit = replace(fit, fitting_context=min(on_gpus, in_memory, longest))
    if in_memory < needed and tally.costs.pages_weights:
        paged = _most(lambda tokens: fit.main_holds(tokens, paged=True), most_tokens)
        fit = replace(fit, pages=paged >= needed)
        in_memory = max(in_memory, paged)
    if asked_layers(tally) is not None:  # the user's word wins, and the attempt is the test
        on_gpus = max(on_gpus, min(needed, most_tokens))
    fitting = min(on_gpus, in_memory)
    tokens = useful if useful <= fitting else needed
    if model.generates:
        tokens = size_cache(settings, longest, _in_half(fit, fitting), tokens)
    fit = replace(fit, context=min(tokens, longest), cache_tokens=tokens)
    try:
        check_context((settings.context or 0) * model.generates, longest)
    except InvalidSettings as error:
        return replace(fit, problem=str(error))
    return fit if needed <= fitting else replace(fit, problem=_too_large(fit, fitting))


def _in_half(fit: Fit, fitting: int) -> int:
    """The tokens that half of the cache's memory holds, where all of it holds `fitting`."""
    costs = fit.tally.costs
    if not costs.window_layers:
        return fitting // 2
    # Two equal caches take as much as one with twice the tokens and twice the windows.
    costs = replace(costs, window_tokens=2 * costs.window_tokens)
    two = replace(fit, tally=replace(fit.tally, costs=costs))
    return _most(lambda n: two.gpus_hold(n) and two.main_holds(n, paged=fit.pages), fitting) // 2


def _most(holds: Callable[[int], bool], limit: int) -> int:
    return bisect_left(range(1, limit + 1), True, key=lambda tokens: not holds(tokens))


def _too_large(fit: Fit, fitting: int) -> str:
    tokens, free = fit.cache_tokens, f"only {fit.free_bytes / 1e9:.1f} GB is free"
    needs = f"the model needs {fit.least_main_bytes / 1e9:.1f} GB, but {free}"
    if not fit.main_holds(1):
        return f"{needs}; use a smaller model or type, or free some memory"
    if not fit.tally.model.generates:
        return f"for {tokens} tokens at once {needs}, enough for {fitting}; lower the context"
    return (
        f"a cache of {tokens} tokens takes {fit.tally.cached_bytes(tokens) / 1e9:.1f} GB, but the "
        f"memory beside the model is enough for {fitting} tokens; lower context and cache_tokens, "
        "give -o cache_type=q8_0, or use a smaller model"
    )
