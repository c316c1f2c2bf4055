"""The memory estimate, for reports and for rules."""

from msgspec.structs import replace

from envprobe.facts.report import Memory
from envprobe.facts.unknown import NotApplicable, Unknown
from envprobe.rules.context import Context, derived
from envprobe.subjects.checkpoint import model
from envprobe.subjects.memory import budget
from envprobe.subjects.memory.measured import stage_weights
from envprobe.subjects.sharding import layers


@derived
def estimate(context: Context) -> Memory:
    """The estimate for the fullest GPU, with the keys of `memory` in `check --json`."""
    if context.kind != "server":
        raise NotApplicable
    try:
        rank, length = budget.fullest(context), budget.length(context)
    except (Unknown, NotApplicable):
        # Without a GPU's size or a context length there are still the weights.
        return Memory(
            round(max(span.likely for span in stage_weights(context))), kv_bytes_per_token=_per_token(context)
        )
    return _on_rank(context, rank, length)


def on_each_gpu(context: Context) -> tuple[Memory, ...]:
    estimates = {rank.gpu: _on_rank(context, rank, budget.length(context)) for rank in budget.ranks(context)}
    return tuple(replace(estimates[rank.gpu], gpu=gpu) for gpu, rank in budget.ranks_by_gpu(context).items())


def _on_rank(context: Context, rank: budget.Rank, length: int) -> Memory:
    cache = rank.kv_cache(length)
    request = rank.request(length).likely if rank.caches else None
    limit = model.context_length(context)
    return Memory(
        weights_bytes=round(rank.weights.likely),
        kv_cache_bytes=round(cache.likely),
        kv_cache_range_bytes=(round(cache.low), round(cache.high)),
        kv_bytes_per_token=_per_token(context),
        gpu=rank.gpu,
        total_bytes=round(rank.room.total.likely),
        budget_bytes=round(rank.budget(length).likely),
        overhead_bytes=round(rank.overhead(length).likely),
        others_bytes=rank.room.others,
        context_length=limit,
        request_bytes=None if request is None else round(request),
        longest_context=budget.longest_context(context, max(limit, _ceiling(context)), safely=False)
        if request
        else None,
        concurrency=round(max(cache.likely, 0) / request, 2) if request and length == limit else None,
    )


def _per_token(context: Context) -> int | None:
    try:
        return max(load.kv_bytes_per_token for load in layers.rank_loads(context))
    except Unknown:
        return None


def _ceiling(context: Context) -> int:
    try:
        return model.max_length(context)
    except Unknown:
        return 0
