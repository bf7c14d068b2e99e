"""The tensors of a layer's feed-forward network (FFN): a dense one, experts, or both."""

from ._config import Config
from ._recipes import Recipe, with_bias


def feed_forward_recipes(config: Config, old: str, new: str) -> list[Recipe]:
    """`old` and `new` are the layer's prefixes in the checkpoint and in the GGUF file."""
    if config.expert_count:
        return _mixture_of_experts(config, old, new)
    if config.architecture.shared_expert:
        # Without routed experts, the shared expert is all there is: an ordinary dense FFN.
        return _fused(f"{old}.shared_mlp", new, "", config.ffn_size, config.hidden_size)
    return _dense(config, old, new)


def _dense(config: Config, old: str, new: str) -> list[Recipe]:
    width, inner = config.hidden_size, config.ffn_size
    shapes = {"gate": (inner, width), "up": (inner, width), "down": (width, inner)}
    recipes = []
    for part, shape in shapes.items():
        weight, bias = with_bias(f"{old}.mlp.{part}_proj", f"{new}.ffn_{part}", *shape)
        recipes.append(weight)
        if config.mlp_bias:
            recipes.append(bias)
    return recipes


def _mixture_of_experts(config: Config, old: str, new: str) -> list[Recipe]:
    width, experts = config.hidden_size, config.expert_count
    # The router is small, and rounding it would send tokens to other experts.
    router = Recipe(
        f"{old}.block_sparse_moe.router.layer.weight",
        f"{new}.ffn_gate_inp.weight",
        (experts, width),
        fixed_type="F32",
    )
    routed = _fused(f"{old}.block_sparse_moe", new, "_exps", config.ffn_size, width, (experts,))
    if not config.shared_expert_size:
        return [router, *routed]
    shared = _fused(f"{old}.shared_mlp", new, "_shexp", config.shared_expert_size, width)
    return [router, *routed, *shared]


def _fused(
    old: str, new: str, suffix: str, inner: int, width: int, stack: tuple[int, ...] = ()
) -> list[Recipe]:
    """An FFN whose gate and up projections are stored as one matrix, the gate's rows first.

    `stack` is the leading axis of tensors that hold one such matrix for each expert.
    """
    gate_and_up, down = f"{old}.input_linear.weight", f"{old}.output_linear.weight"
    return [
        Recipe(gate_and_up, f"{new}.ffn_gate{suffix}.weight", (*stack, inner, width), half=0),
        Recipe(gate_and_up, f"{new}.ffn_up{suffix}.weight", (*stack, inner, width), half=1),
        Recipe(down, f"{new}.ffn_down{suffix}.weight", (*stack, width, inner)),
    ]
