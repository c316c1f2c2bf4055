"""A server with plain tensor parallelism, and the plain answer to everything else."""

from collections.abc import Iterable

from envprobe.facts.host import Absent
from envprobe.matrix.engine_spec import AttentionFeature
from envprobe.rules.answers import CachePolicy, NodeRanks, ParallelSizes, Share
from envprobe.rules.context import Context, Server
from envprobe.rules.result import Change
from envprobe.rules.span import exactly
from envprobe.structure.layout import Shard, ShardLayout
from envprobe.subjects.checkpoint import model
from envprobe.subjects.command import settings
from envprobe.subjects.kernels import attention
from envprobe.subjects.sharding.parallel_layout import even_layout


class Toy:
    def sizes(self, context: Context) -> ParallelSizes:
        return ParallelSizes(tp=settings.count(context, "--gpus"))

    def processes(self, context: Context) -> NodeRanks:
        return NodeRanks(settings.tp(context))

    def fewer_ranks(self, context: Context, gpus: int) -> Iterable[Change]:
        return ()

    def reads_mistral_format(self, context: Context) -> bool:
        return False

    def pooling_asked(self, context: Context) -> bool | None:
        return None

    def dtype(self, context: Context) -> str:
        return model.asked_dtype(context) or model.saved_dtype(context)

    def max_length(self, context: Context) -> int:
        return model.stated_length(context)

    def default_length(self, context: Context) -> int:
        return model.max_length(context)

    def attention_ranks(self, context: Context) -> int:
        return settings.tp(context)

    def shard_layout(self, context: Context) -> ShardLayout:
        return even_layout(context)

    def spare_experts(self, context: Context) -> int | None:
        return None

    def keep_whole(self, context: Context, shard: Shard) -> Iterable[Change]:
        return ()

    def asked_backend(self, context: Context) -> str | Absent:
        return False

    def attention_backend(self, context: Context) -> str | Absent:
        return False

    def uses(self, context: Context, feature: AttentionFeature) -> bool:
        return attention.in_model(context, feature)

    def memory_share(self, context: Context) -> Share:
        return Share("share", exactly(settings.utilization_flag(context)))

    def cache_policy(self, context: Context) -> CachePolicy:
        return CachePolicy()

    def length_to_fit(self, context: Context) -> int:
        return model.context_length(context)


ENGINE: Server = Toy()
