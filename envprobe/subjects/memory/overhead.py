"""What vLLM's profiling run charges to the budget beside the weights. matrix/memory.toml has the fitted figures."""

import re
from typing import Any, NamedTuple

from envprobe.facts.unknown import NotApplicable, Unknown
from envprobe.matrix.store import table
from envprobe.rules.context import Context, derived
from envprobe.subjects.checkpoint import model
from envprobe.subjects.command import flags, settings
from envprobe.subjects.devices import devices, links
from envprobe.subjects.memory.span import GIB, Span, exactly, gibibytes
from envprobe.subjects.memory.weights import speculates
from envprobe.support.versions import satisfies

_V0_SEQUENCES = 256
_GRAPHS_FITTED_AT = 256


class Profile(NamedTuple):
    """The dummy batch, and the bytes that each part of the run takes."""

    tokens: int
    # V0 without chunked prefill runs the whole context in one pass.
    runs_whole_context: bool
    chunks_above: int | None
    sequences: int
    token_bytes: float
    expert_token_bytes: float
    sampler: Span
    encoder: Span
    lasting: float
    graphs: float
    graphs_counted: bool
    unread: float

    def batch_tokens(self, length: int) -> int:
        chunked = not self.runs_whole_context or (self.chunks_above is not None and length > self.chunks_above)
        return self.tokens if chunked else max(length, self.tokens)

    def peak(self, length: int, last_stage: bool) -> Span:
        tokens, chunk = self.batch_tokens(length), table("memory")["overhead"]["expert_chunk_tokens"]
        peak = exactly(tokens * self.token_bytes).at_least(self.encoder)
        peak = peak.at_least(self.sampler) if last_stage else peak
        return peak.plus(exactly(min(tokens, chunk) * self.expert_token_bytes))

    def overhead(self, length: int, last_stage: bool) -> Span:
        data = table("memory")["overhead"]
        span = self.peak(length, last_stage).plus(exactly(self.lasting + self.graphs * self.graphs_counted))
        (low_factor, low_margin), (high_factor, high_margin) = data["best"], data["worst"]
        low = max(span.low * low_factor + low_margin * GIB, 0)
        return Span(low, span.likely, span.high * high_factor + high_margin * GIB + self.unread)


def in_releases(context: Context, behaviour: str) -> bool:
    return context.version_in(table("memory")["vllm"]["releases"][behaviour])


@derived
def profile(context: Context) -> Profile:
    data, text, v1 = table("memory")["overhead"], model.text_config(context), settings.v1(context)
    tokens, sequences = _batch(context)
    hidden, tp = _size(text, "hidden_size"), settings.tp(context)
    value_bytes = 4 if model.dtype(context) == "float32" else 2
    routed = _size(
        text, "num_experts_per_tok", "num_experts_per_token", "top_k_experts", "moe_topk", "experts_per_token"
    )
    width, expert_width = _size(text, "intermediate_size"), _size(text, "moe_intermediate_size", "intermediate_size")
    expert_share = expert_width if settings.ep(context) > 1 else expert_width / tp
    chunking = flags.value(context, "--enable-chunked-prefill")
    graphs = (data["graphs_base"] + data["graphs_per_layer"] * _size(text, "num_hidden_layers")) * GIB
    return Profile(
        tokens=tokens,
        runs_whole_context=not (v1 or chunking or flags.given(context, "--max-num-batched-tokens")),
        chunks_above=table("memory")["vllm"]["v0_chunks_above"] if _v0_would_chunk(context) else None,
        sequences=sequences,
        token_bytes=value_bytes * ((0 if routed else 3 * width / tp) + 4 * hidden),
        expert_token_bytes=value_bytes * routed * (2 * expert_share + hidden) * min(settings.dp(context), 4),
        sampler=_sampler_bytes(context).times(exactly(min(sequences, tokens) * _size(text, "vocab_size"))),
        encoder=_encoder(context, sequences),
        lasting=_outside_torch(context) * GIB,
        graphs=0 if settings.eager(context) else graphs * min(sequences / _GRAPHS_FITTED_AT, 1) ** 0.5,
        graphs_counted=in_releases(context, "counts_graphs")
        and context.variable("VLLM_MEMORY_PROFILER_ESTIMATE_CUDAGRAPHS") != "0",
        unread=_at_worst(context) * GIB,
    )


def _size(config: dict[str, Any], *keys: str) -> int:
    return next((config[key] for key in keys if type(config.get(key)) is int and config[key] > 0), 0)


def _batch(context: Context) -> tuple[int, int]:
    data = table("memory")["vllm"]
    defaults = {"tokens": data["v0_chunk_tokens"], "sequences": _V0_SEQUENCES}
    if settings.v1(context):
        gpu = devices.used(context)[0]
        name, gib = (gpu.name or "").lower(), (gpu.memory_total_bytes or 0) / GIB
        defaults = next(
            entry
            for entry in data["batch_defaults"]
            if context.version_in(entry["versions"])
            and gib >= entry.get("gib", 0)
            and re.search(entry.get("name", ""), name)
            and not ("unless" in entry and re.search(entry["unless"], name))
        )
    tokens, sequences = (
        flags.number(context, flag) if flags.given(context, flag) else None
        for flag in ("--max-num-batched-tokens", "--max-num-seqs")
    )
    return max(tokens or defaults["tokens"], 1), max(sequences or defaults["sequences"], 1)


def _v0_would_chunk(context: Context) -> bool:
    text = model.text_config(context)
    windowed = text.get("sliding_window") and text.get("use_sliding_window", True)
    objects = model.multimodal(context) or windowed or speculates(context) or flags.value(context, "--enable-lora")
    return context.version_in(">=0.5.3") and not objects and not flags.given(context, "--enable-chunked-prefill")


def _sampler_bytes(context: Context) -> Span:
    data = table("memory")["overhead"]
    lean, sorting = data["lean_sampler_bytes"], data["sorting_sampler_bytes"]
    if model.pooling(context):
        return exactly(0)
    if in_releases(context, "lean_sampler"):
        return exactly(lean)
    choice = context.variable("VLLM_USE_FLASHINFER_SAMPLER")
    by_default = in_releases(context, "flashinfer_samples_if_installed") and settings.v1(context)
    installed = context.host.package("flashinfer-python")
    if choice == "0" or installed is False or not (choice or by_default):
        return exactly(sorting)
    return exactly(lean) if installed else Span(lean, lean, sorting)


def _encoder(context: Context, sequences: int) -> Span:
    if not model.multimodal(context) or flags.value(context, "--language-model-only"):
        return exactly(0)
    data = table("memory")["overhead"]
    each = data["encoder_per_sequence"].get(model.type(context), [0, 0, 0])
    return gibibytes(data["encoder"]).at_least(gibibytes(each).times(exactly(sequences)))


def _at_worst(context: Context) -> float:
    applies = {
        "draft": speculates(context),
        "lora": flags.value(context, "--enable-lora"),
        "wide_group": settings.tp(context) > 4,
    }
    return float(sum(table("memory")["overhead"][name] for name in applies if applies[name]))


def _outside_torch(context: Context) -> float:
    data, capability = table("memory")["overhead"], devices.used(context)[0].compute_capability
    hopper = in_releases(context, "lean_sampler") and satisfies(capability or "0", ">=9,<12")
    size: float = data["outside_torch_hopper" if hopper else "outside_torch"]
    if settings.tp(context) == 1:
        return size
    try:
        nvlink = not links.over_pcie(context)
    except (Unknown, NotApplicable):
        nvlink = False
    return size + float(data[("over_nvlink_hopper" if hopper else "over_nvlink") if nvlink else "over_pcie"])
