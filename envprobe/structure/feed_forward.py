"""Dense and expert MLPs."""

from envprobe.structure.parts import Block, Linear, Role, joined, round_up
from envprobe.structure.shape import Shape


def dense_mlp(shape: Shape, kind: str) -> Block:
    hidden = shape.number("hidden_size")
    width = shape.optional("mlp_width") or hidden * shape.number("mlp_ratio")
    if shape.get("width_counts_gate"):
        width //= 2
    if shape.get("block_auto_adjust_ff_dim"):
        if shape.get("block_ffn_dim_multiplier") not in (None, 1):
            raise shape.unknown("block_ffn_dim_multiplier")
        width = round_up(2 * width // 3, shape.number("block_multiple_of"))
    if shape.get("borrows_cache") and shape.get("use_double_wide_mlp"):
        width *= 2
    return mlp(shape, shape.module("mlp"), hidden, width, "mlp")


def expert_mlp(shape: Shape, kind: str) -> Block:
    hidden = shape.number("hidden_size")
    experts = shape.number("experts")
    width = shape.number("expert_width")
    inner = shape.optional("expert_hidden_size") or hidden
    name = shape.module("moe", "experts")
    bias = bool(shape.get("mlp_bias"))
    up_parts = tuple(f"{name}.0.{part}" for part in shape.family.names["expert_up_parts"])
    down_parts = (f"{name}.0.{shape.module('expert_down')}",)
    routed = Block(
        (
            Linear(shape.module("moe", "gate"), hidden, (experts,), "none", "router", bias=bias),
            Linear(name, inner, _up_outputs(shape, width), "column", "experts", up_parts, bias, experts=experts),
            Linear(name, width, (inner,), "row", "experts", down_parts, bias, experts=experts),
        ),
        whole_values=2 * hidden * inner if inner != hidden else 0,
    )
    shared_width = shape.optional("shared_width") or width * shape.optional("shared_experts")
    if not shared_width:
        return routed
    # The shared expert is built first, so its fault is the one that the engine reports.
    return joined(mlp(shape, shape.module("moe", shape.module("shared")), hidden, shared_width, "shared"), routed)


def mlp(shape: Shape, name: str, hidden: int, width: int, role: Role) -> Block:
    stored = tuple(f"{name}.{part}" for part in shape.family.names["up_parts"])
    bias = bool(shape.get("mlp_bias"))
    return Block(
        (
            Linear(f"{name}.{shape.module('up')}", hidden, _up_outputs(shape, width), "column", role, stored, bias),
            Linear(f"{name}.{shape.module('down')}", width, (hidden,), "row", role, bias=bias),
        )
    )


def _up_outputs(shape: Shape, width: int) -> tuple[int, ...]:
    return (width, width) if shape.get("gated") else (width,)
