"""The layout that a launch's flags ask for."""

from typing import Any

from envprobe.facts.unknown import Unknown
from envprobe.rules.context import Context
from envprobe.structure.layout import ShardLayout, stage_depths
from envprobe.structure.parts import Description, Tower
from envprobe.structure.shape import family
from envprobe.subjects.checkpoint import model
from envprobe.subjects.command import flags, settings
from envprobe.subjects.command.behaviour import behaves, released_in

ENCODER_DATA_MODE: dict[str | None, tuple[str, str | bool]] = {
    "vllm": ("--mm-encoder-tp-mode", "data"),
    "sglang": ("--mm-enable-dp-encoder", True),
}
PARTITION_VARIABLE: dict[str | None, str] = {"vllm": "VLLM_PP_LAYER_PARTITION", "sglang": "SGLANG_PP_LAYER_PARTITION"}


def requested_layout(context: Context, description: Description) -> ShardLayout:
    tp, ep, attention = settings.tp(context), settings.ep(context), attention_ranks(context)
    towers = tuple(
        (tower.kind, attention if _is_divided(context, tower) else 1)
        for tower in description.towers
        if _is_loaded(context, tower)
    )
    if context.engine == "sglang":
        dense = 1 if _given(context, "--moe-dense-tp-size") == 1 else tp
        shared = (
            1
            if _given(context, "--enable-deepep-moe") or _given(context, "--moe-a2a-backend") not in (False, "none")
            else tp
        )
        return ShardLayout(attention, dense, shared, max(1, tp // ep), attention, attention, ep, towers)
    dp = settings.dp(context)
    shared = 1 if ep > 1 and dp > 1 and behaves(context, "whole-shared-expert") else tp
    gates = 1 if model.quantization(context) in ("awq", "gptq") and behaves(context, "whole-quantized-gates") else tp
    return ShardLayout(tp, tp, shared, 1 if ep > 1 else tp * dp, gates, tp, ep, towers)


def attention_ranks(context: Context) -> int:
    tp = settings.tp(context)
    if context.engine == "sglang" and _given(context, "--enable-dp-attention"):
        return 1 if behaves(context, "dp-attention-on-every-rank") else max(1, tp // settings.dp(context))
    return tp


def requested_depths(context: Context, depth: int) -> list[int]:
    """The layers on each pipeline stage."""
    stages = settings.pp(context)
    if stages > max(depth, 64):
        raise Unknown("launch.pp")
    if (stated := stated_partition(context)) and len(stated) == stages and sum(stated) == depth:
        return stated
    if behaves(context, "spares-before-last"):
        return stage_depths(depth, stages, "before-last")
    return stage_depths(depth, stages, "latest" if behaves(context, "spares-on-latest") else "last")


def stated_partition(context: Context) -> list[int] | None:
    """Empty if it is set and unreadable."""
    variable = PARTITION_VARIABLE.get(context.engine)
    text = context.variable(variable) if variable and settings.pp(context) > 1 else False
    if text is False:
        return None
    parts = [part.strip() for part in text.split(",")]
    return [int(part) for part in parts] if all(part.isdecimal() and len(part) < 9 for part in parts) else []


def has_data_mode(context: Context, tower: Tower) -> bool:
    return released_in(context, family("towers", tower.kind)["data_mode_in"])


def _is_divided(context: Context, tower: Tower) -> bool:
    if not released_in(context, family("towers", tower.kind)["divided_in"]):
        return False
    flag, value = ENCODER_DATA_MODE[context.engine]
    return not (_given(context, flag) == value and has_data_mode(context, tower))


def _is_loaded(context: Context, tower: Tower) -> bool:
    if _given(context, "--language-model-only") or _given(context, "--language-only"):
        return False
    limits = _given(context, "--limit-mm-per-prompt")
    if not isinstance(limits, dict) or not behaves(context, "skips-idle-towers"):
        return True
    return any(limits.get(kind) != 0 for kind in family("towers", tower.kind)["inputs"])


def _given(context: Context, flag: str) -> Any:
    return flags.given(context, flag) and flags.value(context, flag)
