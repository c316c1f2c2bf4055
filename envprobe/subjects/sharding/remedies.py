"""Ways to leave a layer undivided without changing the number of ranks."""

from collections.abc import Iterable

from envprobe.rules.context import Context
from envprobe.rules.result import Change
from envprobe.structure.layout import Shard
from envprobe.subjects.command import flags


def around(context: Context, shard: Shard) -> Iterable[Change]:
    return whole_encoder(context) if shard.linear.role == "tower" else context.server.keep_whole(context, shard)


def whole_encoder(context: Context) -> Iterable[Change]:
    if context.spec.sharding.whole_encoder is None:
        return []
    flag, value = context.spec.sharding.whole_encoder
    return [Change("Give each rank the whole encoder", {flag: value})] if flags.declared(context, flag) else []
