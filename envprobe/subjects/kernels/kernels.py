"""Which of an engine's kernels take a layer of integer weights."""

from collections.abc import Iterable

from envprobe.matrix.tables.quantization import Floor, Kernel, quantization_table
from envprobe.rules.context import Context, derived
from envprobe.structure.layout import Shard
from envprobe.structure.parts import Scheme
from envprobe.subjects.checkpoint import model
from envprobe.subjects.command import settings
from envprobe.subjects.devices import devices
from envprobe.subjects.sharding import layers
from envprobe.subjects.sharding.described import plain
from envprobe.support.versions import satisfies

_MARLIN_HIDDEN_STEP, _MARLIN_EXPERT_STEP = 128, 64


def integer_shards(context: Context, *, experts: bool) -> list[tuple[Shard, Scheme]]:
    """Empty for methods such as AutoRound, which choose their kernels by rules of their own."""
    if model.quantization(context) not in ("awq", "gptq", "compressed-tensors"):
        return []
    return [
        (shard, scheme)
        for shard in layers.shards(context)
        if (scheme := shard.linear.scheme) and scheme.kind == "int" and bool(shard.linear.experts) == experts
    ]


def floor(context: Context, entries: Iterable[Floor]) -> str | None:
    floors = [entry.capability for entry in entries if context.released_in(entry.releases)]
    return max(floors, key=float, default=None)


def has_marlin(context: Context) -> bool:
    return satisfies(devices.capability(context), f">={floor(context, quantization_table().marlin.floors)}")


@derived
def on_plain_kernels(context: Context) -> bool:
    """Whether an AWQ or GPTQ checkpoint stays with its method's own, older kernels."""
    method = model.quantization(context)
    marlin = quantization_table().marlin
    if method not in ("awq", "gptq") or context.behaves(f"one-{method}-method"):
        return False
    if settings.quantization_flag(context) == method or not context.behaves(f"{method}-marlin"):
        return True
    config = model.quantization_config(context) or {}
    symmetry = config.get("zero_point") if method == "awq" else config.get("sym") and "desc_act" in config
    group = 0 if config.get("group_size") == -1 else config.get("group_size")
    return not (symmetry and config.get("bits") in marlin.bits and group in marlin.groups and has_marlin(context))


def has_trait(context: Context, trait: str) -> bool:
    """Whether the model's family has it, and the release is one in which that matters."""
    return trait in plain(context).traits and context.behaves(trait)


def has_fused_experts(context: Context) -> bool:
    return not (has_trait(context, "unfused-fallback") and on_plain_kernels(context))


def marlin_takes_experts(context: Context, down: Shard, scheme: Scheme) -> bool:
    step = 1 if context.behaves("marlin-pads-experts") else _MARLIN_EXPERT_STEP
    return (
        not has_trait(context, "activation-off-marlin")
        and not has_trait(context, "routing-off-marlin")
        and scheme.group in quantization_table().marlin.groups
        and down.outputs[0] % _MARLIN_HIDDEN_STEP == 0
        and down.inputs % max(step, scheme.group) == 0
    )


def objections(context: Context, shard: Shard, scheme: Scheme) -> dict[str, str] | None:
    """Why each of the kernels for this GPU refuses the shard, or None if one takes it."""
    reasons = {}
    for kernel in _candidates(context):
        reason = _objection(context, kernel, shard, scheme)
        if reason is None:
            return None
        reasons[kernel.name] = reason
    return reasons


def cuts_group(shard: Shard, scheme: Scheme) -> bool:
    return 0 < scheme.group < shard.linear.inputs and shard.inputs % scheme.group != 0


@derived
def _candidates(context: Context) -> tuple[Kernel, ...]:
    return tuple(
        kernel
        for kernel in quantization_table().kernels
        if context.released_in(kernel.releases)
        and satisfies(devices.capability(context), kernel.capability)
        and (kernel.package is None or context.host.package(kernel.package))
        and (model.quantization(context) != "awq" or kernel.name == "Marlin")
    )


def _objection(context: Context, kernel: Kernel, shard: Shard, scheme: Scheme) -> str | None:
    input_step, output_step = kernel.steps
    if kernel.bits and scheme.bits not in kernel.bits:
        return f"takes no {scheme.bits}-bit weights"
    if kernel.groups and scheme.group not in kernel.groups:
        return f"takes no groups of {scheme.group}"
    if scheme.zero_points and not kernel.zero_points:
        return "takes no zero points"
    if scheme.reordered and shard.inputs != shard.linear.inputs and not kernel.divides_reordered:
        return "cannot divide reordered inputs"
    if shard.inputs % input_step:
        return f"needs inputs in multiples of {input_step}"
    if sum(shard.outputs) % output_step:
        return f"needs outputs in multiples of {output_step}"
    whole = {"shard": shard.inputs, "matrix": shard.linear.inputs, None: 0}[kernel.whole_groups]
    if 0 < scheme.group < shard.linear.inputs and whole % scheme.group:
        return f"needs whole groups of {scheme.group}"
    return f"needs {kernel.dtype}" if kernel.dtype and model.dtype(context) != kernel.dtype else None
