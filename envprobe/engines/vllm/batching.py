"""How much vLLM's scheduler takes in one step."""

from envprobe.facts.unknown import NotApplicable, Unknown
from envprobe.rules.conditions import applicable
from envprobe.rules.context import Context, derived
from envprobe.subjects.checkpoint import model
from envprobe.subjects.command import flags, settings
from envprobe.subjects.sharding import layers


@derived
def chunked_prefill(context: Context) -> bool:
    """Whether a prompt may be spread over several steps."""
    known, given = context.engine_data["batching"], flags.given(context, "--enable-chunked-prefill")
    v1 = settings.v1(context)
    if v1 and context.version_in(known["v1_always_chunks_in"]) and not model.pooling(context):
        return True
    if given:
        return bool(flags.value(context, "--enable-chunked-prefill"))
    return not any(applicable(context, known["unchunked"]))


@derived
def tokens(context: Context) -> int:
    """--max-num-batched-tokens, or V1's default for a server on this GPU."""
    if flags.given(context, "--max-num-batched-tokens") and (
        asked := flags.number(context, "--max-num-batched-tokens")
    ):
        return int(asked)
    if not settings.v1(context) or not chunked_prefill(context):
        raise NotApplicable  # The default is then the whole context, or more.
    for default in context.engine_data["batching"]["defaults"]:
        if any(applicable(context, [default])):
            return int(default["tokens"]) * (2 if flags.value(context, "--performance-mode") == "throughput" else 1)
    raise NotApplicable


@derived
def hybrid_block(context: Context) -> int:
    """The tokens in a block, which vLLM grows until an attention page is as large as one layer's recurrent state."""
    caches = [cache for load in layers.rank_loads(context) for cache in load.caches]
    state = max((cache.state_bytes for cache in caches), default=0)
    token = max((cache.token_bytes for cache in caches), default=0)
    if not state or not token:
        raise NotApplicable
    if flags.changed(context, "--mamba-ssm-cache-dtype") or flags.changed(context, "--mamba-cache-dtype"):
        raise Unknown("flags.mamba-ssm-cache-dtype")
    step = 64 if layers.mla(context) else 16
    return max(step * -int(-state // (step * token)), flags.number(context, "--block-size"))
