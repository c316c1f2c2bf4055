"""Whether a launch fits its GPUs: an error if even the estimate's best end fails, a warning if it straddles."""

import math
from collections.abc import Iterator
from functools import partial

from envprobe.matrix.store import table
from envprobe.rules.context import Context
from envprobe.rules.result import Change, Result
from envprobe.subjects.command import settings
from envprobe.subjects.devices import devices
from envprobe.subjects.memory import budget
from envprobe.subjects.memory.budget import Rank, overfull, severity_of
from envprobe.subjects.memory.card import room_on
from envprobe.subjects.memory.overhead import in_releases
from envprobe.subjects.memory.span import GIB, exactly
from envprobe.subjects.placement import better_placement
from envprobe.support.text import size

_SHORTEST_USEFUL = 1024
_FEWER_SEQUENCES = 32
_SHORTER_CONTEXTS = (32768, 8192)
_SGLANG_BALANCE = 0.9
_SGLANG_WORKING_ROOM = 1.5 * GIB


def _sums(rank: Rank, length: int) -> str:
    overhead = rank.overhead(length).likely
    return (
        f"On GPU {rank.gpu} the budget is {size(rank.budget(length).likely)} of {size(rank.room.total.likely)}; "
        f"weights take {size(rank.weights.likely)}" + (f" and overhead about {size(overhead)}." if overhead else ".")
    )


def weights_do_not_fit(context: Context) -> Result | None:
    rank = overfull(context)
    if rank is None:
        return None
    held = f", of which others hold {size(rank.room.others)}" if rank.room.others else ""
    weights, total = size(rank.weights.likely), size(rank.room.total.likely)
    detail = f"GPU {rank.gpu} would get {weights} of weights, and has {total}{held}."
    return Result(detail, changes=partial(_more_room, context, rank))


def no_room_for_cache(context: Context) -> Result | None:
    if overfull(context):
        return None
    length = budget.length(context)
    rank = min(budget.ranks(context), key=lambda rank: rank.kv_cache(length).high)
    severity = severity_of(rank.kv_cache(length))
    # A warning is left to the rule on the context's length, which says more.
    if severity is None or (severity == "warning" and context.engine == "vllm" and rank.caches):
        return None
    return Result(_sums(rank, length), severity, partial(_larger_cache, context, rank))


def context_does_not_fit(context: Context) -> Result | None:
    if overfull(context):
        return None
    length = budget.length(context)
    rank = min(budget.ranks(context), key=lambda rank: rank.spare(length).high)
    cache, request = rank.kv_cache(length), rank.request(length)
    severity = severity_of(cache.minus(request))
    if severity is None or cache.high < 0 or not request.likely:
        return None
    detail = (
        f"One request of {length:,} tokens needs {size(request.likely)} of KV cache, and {size(max(cache.low, 0))} to "
        f"{size(cache.high)} are left. {_sums(rank, length)}"
    )
    return Result(detail, severity, partial(_larger_cache, context, rank))


def _larger_cache(context: Context, rank: Rank) -> Iterator[Change]:
    length, flag = budget.length(context), settings.flag_name(context, "utilization")
    data = table("memory")[str(context.engine)]
    safe = data.get("safe_utilization") or data["safe_fraction"]
    ceiling = min(safe, _hundredths_below(rank.room.free.low / rank.room.total.likely)) if rank.policy.profile else safe
    missing = -rank.spare(length).low if rank.policy.profile else GIB - rank.kv_cache(length).low
    wanted = min(math.ceil((rank.policy.fraction.low + missing / rank.room.total.low) * 100) / 100, ceiling)
    raised = Change(f"Raise {flag} to {wanted:g}", {flag: f"{wanted:g}"}) if wanted > rank.policy.fraction.low else None
    if raised and wanted < ceiling:
        yield raised
    longest = budget.longest_context(context, length, safely=True) if rank.caches else 0
    if longest >= _SHORTEST_USEFUL:
        yield Change(
            f"Shorten the context to {longest:,} tokens",
            {settings.flag_name(context, "max_length"): str(longest)},
            revises=True,
        )
    if raised and wanted == ceiling:
        yield raised
    if rank.policy.profile and rank.policy.profile.sequences > _FEWER_SEQUENCES:
        yield Change(f"Serve at most {_FEWER_SEQUENCES} requests at once", {"--max-num-seqs": str(_FEWER_SEQUENCES)})
        if raised and longest < _SHORTEST_USEFUL and rank.kv_cache(length).high > 0:
            yield from _all_at_once(context, {flag: f"{ceiling:g}", "--max-num-seqs": str(_FEWER_SEQUENCES)})
    if rank.kv_cache(length).high < 0:
        yield from _more_room(context, rank)


def _all_at_once(context: Context, edits: dict[str, str]) -> Iterator[Change]:
    """For weights that nearly fill the card, where no single change is enough."""
    summary = "Use " + " and ".join(f"{flag} {value}" for flag, value in edits.items())
    yield Change(summary, edits)
    for tokens in _SHORTER_CONTEXTS:
        if tokens < budget.length(context):
            shorter = {settings.flag_name(context, "max_length"): str(tokens)}
            yield Change(f"{summary}, with a context of {tokens:,} tokens", edits | shorter)


def _more_room(context: Context, rank: Rank) -> Iterator[Change]:
    if rank.room.others:
        yield from better_placement(context)
        yield _stop_the_others(context)
    needed = (rank.weights.high + 3 * GIB) / 0.9
    if needed <= rank.room.total.likely:
        return
    count = math.ceil(needed / rank.room.total.likely * settings.tp(context) * settings.pp(context))
    yield Change(
        f"This checkpoint needs GPUs of about {size(needed)}, or at least {count} of these; a quantized one needs less"
    )


def _stop_the_others(context: Context) -> Change:
    pairs = zip(devices.used_indices(context), devices.used(context), strict=True)
    busy = [index for index, gpu in pairs if room_on(gpu, context).others]
    freed = {f"gpus.{index}.memory_used_bytes": "0" for index in busy}
    return Change(f"Stop what else runs on GPU {', '.join(map(str, busy))}", assume=freed)


def _hundredths_below(fraction: float) -> float:
    return math.floor(fraction * 100) / 100


def share_is_not_free(context: Context) -> Result | None:
    """Needs no model: the engine looks before it loads one."""
    fraction = budget.vllm_fraction(context)
    if budget.vllm_mode(context) != "share" or not devices.used(context):
        return None
    pairs = zip(devices.used_indices(context), devices.used(context), strict=True)
    index, room = min(((index, room_on(gpu, context)) for index, gpu in pairs), key=lambda pair: pair[1].free.high)
    spare = room.total.times(exactly(max(1 - fraction, 0))).minus(exactly(room.others))
    # V0 does not look: it runs out later, and only if what others hold is in the way.
    looks = settings.v1(context) and in_releases(context, "checks_free_memory")
    severity = severity_of(spare.minus(room.context) if looks else spare)
    if severity is None or fraction > 1:
        return None
    held = f"others hold {size(room.others)}" if room.others else "the engine's own CUDA context comes first"
    detail = (
        f"Utilization {fraction:g} asks for {size(fraction * room.total.likely)} of GPU {index}, "
        f"but {held}, which leaves about {size(max(room.free.likely, 0))}."
    )

    def changes() -> Iterator[Change]:
        yield from better_placement(context)
        lower = min(_hundredths_below((room.free.low - 0.5 * GIB) / room.total.high), 0.95)
        if lower > 0:
            yield Change(f"Lower --gpu-memory-utilization to {lower:g}", {"--gpu-memory-utilization": f"{lower:g}"})
        if room.others:
            yield _stop_the_others(context)

    return Result(detail, severity, changes)


def little_headroom(context: Context) -> Result | None:
    rank = min(budget.ranks(context), key=lambda rank: rank.room.free.likely)
    profile, length = rank.policy.profile, budget.length(context)
    if profile is not None and (profile.graphs_counted or not profile.graphs or rank.policy.fixed_bytes):
        return None
    outside, needed = (
        rank.room.free.likely - rank.budget(length).likely,
        0.8 * profile.graphs if profile else _SGLANG_WORKING_ROOM,
    )
    if outside >= needed or not settings.utilization_flag(context) or (profile and share_is_not_free(context)):
        return None
    lower = _hundredths_below(rank.policy.fraction.likely - (needed * 1.5 - outside) / rank.room.total.likely)
    flag = settings.flag_name(context, "utilization")
    return Result(
        f"{size(max(outside, 0))} of GPU {rank.gpu} stay outside the budget, and about {size(needed)} more are needed.",
        changes=lambda: [Change(f"Lower {flag} to {lower:g}", {flag: f"{lower:g}"})],
    )


def unbalanced(context: Context) -> Result | None:
    free = [room_on(gpu, context).free for gpu in devices.used(context)]
    if len(free) < 2:
        return None
    least, most = min(free, key=lambda span: span.likely), max(free, key=lambda span: span.likely)
    if least.likely >= most.likely * _SGLANG_BALANCE:
        return None

    def changes() -> Iterator[Change]:
        yield from better_placement(context)
        if any(room_on(gpu, context).others for gpu in devices.used(context)):
            yield _stop_the_others(context)

    certain = least.high < most.low * _SGLANG_BALANCE
    detail = f"Free memory on its GPUs ranges from {size(least.likely)} to {size(most.likely)}."
    return Result(detail, "error" if certain else "warning", changes)
