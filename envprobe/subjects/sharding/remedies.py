"""Ways to leave a layer undivided without changing the number of ranks."""

from collections.abc import Iterator

from envprobe.rules.context import Context
from envprobe.rules.result import Change
from envprobe.structure.layout import Shard
from envprobe.subjects.command import flags, settings
from envprobe.subjects.sharding import layers
from envprobe.subjects.sharding.parallel_layout import ENCODER_DATA_MODE


def around(context: Context, shard: Shard) -> Iterator[Change]:
    if shard.linear.role == "tower":
        yield from whole_encoder(context)
    elif shard.linear.experts and context.engine == "vllm":
        yield Change("Give each rank whole experts", {"--enable-expert-parallel": True})
    elif shard.linear.experts:
        yield from _sglang_expert_parallel(context)
    elif shard.linear.role == "mlp" and layers.moe(context) and flags.declared(context, "--moe-dense-tp-size"):
        yield Change("Give each rank the whole of the dense MLPs", {"--moe-dense-tp-size": "1"})


def whole_encoder(context: Context) -> Iterator[Change]:
    flag, value = ENCODER_DATA_MODE[context.engine]
    if flags.declared(context, flag):
        yield Change("Give each rank the whole encoder", {flag: value})


def _sglang_expert_parallel(context: Context) -> Iterator[Change]:
    if flags.declared(context, "--enable-ep-moe") and not flags.declared(context, "--moe-a2a-backend"):
        yield Change("Give each rank whole experts", {"--enable-ep-moe": True})
    else:
        yield Change("Give each rank whole experts", {settings.flag_name(context, "ep"): str(settings.tp(context))})
