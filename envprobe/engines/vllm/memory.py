"""vLLM's share of a GPU, and what its profiling run charges to it. matrix/engines/vllm/memory.toml has the figures."""

import re
from typing import Any

from msgspec import Struct

from envprobe.engines.vllm.scheduling import v1
from envprobe.facts.unknown import NotApplicable, Unknown
from envprobe.matrix.store import Table, loader
from envprobe.rules.answers import CachePolicy, Share
from envprobe.rules.context import Context, derived
from envprobe.rules.span import GIB, Span, exactly, gibibytes
from envprobe.subjects.checkpoint import model
from envprobe.subjects.command import flags, settings
from envprobe.subjects.devices import devices, links
from envprobe.subjects.memory.budget import stage_caches
from envprobe.subjects.memory.weights import speculates
from envprobe.support.versions import satisfies

_V0_SEQUENCES = 256
_GRAPHS_FITTED_AT = 256


Ends = tuple[float, float, float]


class BatchDefault(Table, frozen=True, kw_only=True):
    versions: str
    gib: float = 0
    name: str = ""
    unless: str | None = None
    tokens: int
    sequences: int


class Overhead(Table, frozen=True, kw_only=True):
    best: tuple[float, float]
    worst: tuple[float, float]
    outside_torch: float
    outside_torch_hopper: float
    over_pcie: float
    over_nvlink: float
    over_nvlink_hopper: float
    wide_group: float
    sorting_sampler_bytes: float
    lean_sampler_bytes: float
    expert_chunk_tokens: int
    graphs_base: float
    graphs_per_layer: float
    encoder: Ends
    encoder_per_sequence: dict[str, Ends]
    draft: float
    lora: float


class Figures(Table, frozen=True, kw_only=True):
    utilization: float
    higher_utilization: float
    v0_chunks_above: int
    v0_chunk_tokens: int
    batch_defaults: tuple[BatchDefault, ...]
    overhead: Overhead


figures = loader("engines/vllm/memory", Figures)


class Profile(Struct, frozen=True):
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
        tokens = self.batch_tokens(length)
        chunk = figures().overhead.expert_chunk_tokens
        peak = exactly(tokens * self.token_bytes).at_least(self.encoder)
        peak = peak.at_least(self.sampler) if last_stage else peak
        return peak.plus(exactly(min(tokens, chunk) * self.expert_token_bytes))

    def overhead(self, length: int, last_stage: bool) -> Span:
        data = figures().overhead
        span = self.peak(length, last_stage).plus(exactly(self.lasting + self.graphs * self.graphs_counted))
        (low_factor, low_margin), (high_factor, high_margin) = data.best, data.worst
        low = max(span.low * low_factor + low_margin * GIB, 0)
        return Span(low, span.likely, span.high * high_factor + high_margin * GIB + self.unread)


def share(context: Context) -> Share:
    switch = "--enable-extensible-kv-cache"
    declined = flags.given(context, switch) and not flags.value(context, switch)
    asked = settings.utilization_flag(context)
    if context.behaves("extensible-cache") and not (declined or flags.number(context, "--kv-cache-memory-bytes")):
        return Share("extensible", exactly(asked or 1.0))
    default = figures().higher_utilization if context.behaves("higher-utilization") else figures().utilization
    fraction = exactly(asked or default)
    if not v1(context):
        # V0 does not look: it runs out later, and only if what others hold is in the way.
        return Share("share", fraction)
    return (
        Share("share", fraction, tested_first=True)
        if context.behaves("checks-free-memory")
        else Share("charged", fraction)
    )


def cache_policy(context: Context) -> CachePolicy:
    uniform = len(stage_caches(context, 0) or ()) == 1 and context.behaves("uniform-window-saves-memory")
    mixed = context.behaves("windows-save-memory") and not flags.value(context, "--disable-hybrid-kv-cache-manager")
    return CachePolicy(
        warm_up=profile(context),
        fixed_bytes=flags.number(context, "--kv-cache-memory-bytes") or None,
        windows_save=v1(context) and (uniform or mixed),
        context_ranks=max(flags.number(context, "--decode-context-parallel-size") or 1, 1),
    )


@derived
def sequences(context: Context) -> int:
    """vLLM's max_num_seqs, given or by default."""
    if not devices.used(context):
        raise NotApplicable
    return profile(context).sequences


@derived
def profile(context: Context) -> Profile:
    data = figures().overhead
    text = model.text_config(context)
    on_v1 = v1(context)
    tokens, sequences = _batch(context)
    hidden = _size(text, "hidden_size")
    tp = settings.tp(context)
    value_bytes = 4 if model.dtype(context) == "float32" else 2
    routed = _size(
        text, "num_experts_per_tok", "num_experts_per_token", "top_k_experts", "moe_topk", "experts_per_token"
    )
    width = _size(text, "intermediate_size")
    expert_width = _size(text, "moe_intermediate_size", "intermediate_size")
    expert_share = expert_width if settings.ep(context) > 1 else expert_width / tp
    chunking = flags.value(context, "--enable-chunked-prefill")
    graphs = (data.graphs_base + data.graphs_per_layer * _size(text, "num_hidden_layers")) * GIB
    return Profile(
        tokens=tokens,
        runs_whole_context=not (on_v1 or chunking or flags.given(context, "--max-num-batched-tokens")),
        chunks_above=figures().v0_chunks_above if _v0_would_chunk(context) else None,
        sequences=sequences,
        token_bytes=value_bytes * ((0 if routed else 3 * width / tp) + 4 * hidden),
        expert_token_bytes=value_bytes * routed * (2 * expert_share + hidden) * min(settings.dp(context), 4),
        sampler=_sampler_bytes(context).times(exactly(min(sequences, tokens) * _size(text, "vocab_size"))),
        encoder=_encoder(context, sequences),
        lasting=_outside_torch(context) * GIB,
        graphs=0 if settings.eager(context) else graphs * min(sequences / _GRAPHS_FITTED_AT, 1) ** 0.5,
        graphs_counted=context.behaves("counts-graphs")
        and context.variable("VLLM_MEMORY_PROFILER_ESTIMATE_CUDAGRAPHS") != "0",
        unread=_at_worst(context) * GIB,
    )


def _size(config: dict[str, Any], *keys: str) -> int:
    return next((config[key] for key in keys if type(config.get(key)) is int and config[key] > 0), 0)


def _batch(context: Context) -> tuple[int, int]:
    """The tokens and the sequences of one step."""
    tokens = figures().v0_chunk_tokens
    sequences = _V0_SEQUENCES
    if v1(context):
        default = _batch_default(context)
        tokens, sequences = default.tokens, default.sequences
    asked_tokens, asked_sequences = (
        flags.number(context, flag) if flags.given(context, flag) else None
        for flag in ("--max-num-batched-tokens", "--max-num-seqs")
    )
    return max(asked_tokens or tokens, 1), max(asked_sequences or sequences, 1)


def _batch_default(context: Context) -> BatchDefault:
    gpu = devices.used(context)[0]
    name = (gpu.name or "").lower()
    gib = (gpu.memory_total_bytes or 0) / GIB
    return next(
        entry
        for entry in figures().batch_defaults
        if context.version_in(entry.versions)
        and gib >= entry.gib
        and re.search(entry.name, name)
        and not (entry.unless and re.search(entry.unless, name))
    )


def _v0_would_chunk(context: Context) -> bool:
    text = model.text_config(context)
    windowed = text.get("sliding_window") and text.get("use_sliding_window", True)
    objects = model.multimodal(context) or windowed or speculates(context) or flags.value(context, "--enable-lora")
    return (
        context.behaves("v0-chunks-long-contexts")
        and not objects
        and not flags.given(context, "--enable-chunked-prefill")
    )


def _sampler_bytes(context: Context) -> Span:
    data = figures().overhead
    lean, sorting = data.lean_sampler_bytes, data.sorting_sampler_bytes
    if model.pooling(context):
        return exactly(0)
    if context.behaves("lean-sampler"):
        return exactly(lean)
    choice = context.variable("VLLM_USE_FLASHINFER_SAMPLER")
    by_default = context.behaves("flashinfer-samples-if-installed") and v1(context)
    installed = context.host.package("flashinfer-python")
    if choice == "0" or installed is False or not (choice or by_default):
        return exactly(sorting)
    return exactly(lean) if installed else Span(lean, lean, sorting)


def _encoder(context: Context, sequences: int) -> Span:
    if not model.multimodal(context) or flags.value(context, "--language-model-only"):
        return exactly(0)
    data = figures().overhead
    each = data.encoder_per_sequence.get(model.type(context), (0, 0, 0))
    return gibibytes(data.encoder).at_least(gibibytes(each).times(exactly(sequences)))


def _at_worst(context: Context) -> float:
    data = figures().overhead
    draft = data.draft if speculates(context) else 0
    lora = data.lora if flags.value(context, "--enable-lora") else 0
    wide_group = data.wide_group if settings.tp(context) > 4 else 0
    return draft + lora + wide_group


def _outside_torch(context: Context) -> float:
    data = figures().overhead
    capability = devices.used(context)[0].compute_capability
    hopper = context.behaves("lean-sampler") and satisfies(capability or "0", ">=9,<12")
    size = data.outside_torch_hopper if hopper else data.outside_torch
    if settings.tp(context) == 1:
        return size
    try:
        nvlink = not links.over_pcie(context)
    except (Unknown, NotApplicable):
        nvlink = False
    if not nvlink:
        return size + data.over_pcie
    return size + (data.over_nvlink_hopper if hopper else data.over_nvlink)
