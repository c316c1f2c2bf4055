"""Looks for a better set of GPUs than the one that a launch would get."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from envprobe.facts.unknown import Unknown, need
from envprobe.rules.context import Context, derived
from envprobe.rules.result import Change
from envprobe.rules.span import GIB
from envprobe.subjects.devices import devices, links
from envprobe.subjects.memory.card import held_by_others, room_on

# A display or a monitoring agent holds less than this.
BUSY_BYTES = GIB
_FULL_WIDTH = 16


class Cost(NamedTuple):
    """Compared field by field, so the gravest comes first."""

    busy: int
    kinds: int
    slowness: float
    # The fewest PCIe lanes of a card that talks over them, negated.
    narrowness: int
    numa_nodes: int


def better_placement(context: Context) -> Iterator[Change]:
    if (chosen := best_set(context)) is not None:
        yield _run_on(chosen, context)


def other_cards(context: Context) -> Iterator[Change]:
    """On a host with several kinds of card, each other kind of which there are enough. The largest come first."""
    used = devices.likely_indices(context)
    gpus = need(context.host.gpus, "gpus")
    by_name: dict[str | None, list[int]] = {}
    for index in sorted(_choosable(context), key=lambda index: -(gpus[index].memory_total_bytes or 0)):
        by_name.setdefault(gpus[index].name, []).append(index)
    for name, indices in by_name.items():
        if len(indices) >= len(used) and any(gpus[index].name != name for index in used):
            yield _run_on(closest_among(indices, len(used), context), context)


def _choosable(context: Context) -> list[int]:
    """None of them where the choice is a scheduler's or a container runtime's."""
    launch = context.launch
    gpus = need(context.host.gpus, "gpus")
    if launch.container or launch.granted_gpus is not None or "SLURM_JOB_ID" in context.host.env:
        return []
    return [
        index
        for index, gpu in enumerate(gpus)
        if not (gpu.lost or gpu.denied or gpu.mig or gpu.compute_mode == "prohibited")
    ]


def variables_for(chosen: Sequence[int], context: Context) -> dict[str, str]:
    """Those that give a launch these GPUs. CUDA does not count the ones that it may not open."""
    gpus = need(context.host.gpus, "gpus")
    numbers = (sum(not gpu.denied for gpu in gpus[:index]) for index in chosen)
    env = {"CUDA_VISIBLE_DEVICES": ",".join(map(str, numbers))}
    if len({gpu.name for gpu in gpus if gpu.name}) > 1:
        env["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"  # CUDA would otherwise number the fastest card first.
    return env


def _run_on(chosen: tuple[int, ...], context: Context) -> Change:
    gpus = need(context.host.gpus, "gpus")
    listed = ",".join(map(str, chosen))
    nodes = {gpus[index].numa_node for index in chosen}
    pins = len(nodes) == 1 and None not in nodes and len({gpu.numa_node for gpu in gpus}) > 1
    wrapper: tuple[str, ...] = ()
    if pins and not any(word.endswith(("numactl", "taskset")) for word in context.launch.words):
        # Preferred, not bound: a checkpoint may well be larger than one node's memory.
        wrapper = ("numactl", f"--cpunodebind={gpus[chosen[0]].numa_node}", f"--preferred={gpus[chosen[0]].numa_node}")
    return Change(f"Run on GPU {listed}", env=variables_for(chosen, context), wrapper=wrapper)


@derived
def best_set(context: Context) -> tuple[int, ...] | None:
    """None where there is no better one."""
    used = devices.used_indices(context)
    usable = _choosable(context)
    if not used or len(usable) <= len(used):
        return None
    width = len(links.groups(context)[0])
    now = _cost(used, width, context)
    costs = {
        set_: _cost(set_, width, context) for set_ in (_grown(seed, usable, len(used), context) for seed in usable)
    }
    better = [
        set_
        for set_, cost in costs.items()
        if cost < now and cost.slowness <= now.slowness and (cost.narrowness <= now.narrowness or cost.slowness < 0)
    ]
    return min(better, key=costs.__getitem__, default=None)


def closest_among(usable: Sequence[int], count: int, context: Context) -> tuple[int, ...]:
    """The best linked of these GPUs. Of sets that are alike, the first."""
    return min((_grown(seed, usable, count, context) for seed in usable), key=lambda set_: _cost(set_, count, context))


def _grown(seed: int, usable: Sequence[int], count: int, context: Context) -> tuple[int, ...]:
    """The seed and its nearest: trying every subset would be too slow for 16 GPUs."""
    others = sorted((index for index in usable if index != seed), key=lambda index: _cost((seed, index), 2, context))
    return tuple(sorted([seed, *others[: count - 1]]))


def _cost(indices: Sequence[int], width: int, context: Context) -> Cost:
    gpus = [need(context.host.gpus, "gpus")[index] for index in indices]
    pairs = (
        pair for start in range(0, len(indices), width) for pair in combinations(indices[start : start + width], 2)
    )
    try:
        slowness = max((links.slowness(links.link_between(context.host, *pair)) for pair in pairs), default=0)
    except Unknown:
        slowness = 0
    busy = sum(held_by_others(gpu, context) >= BUSY_BYTES for gpu in gpus)
    lanes = min(gpu.pcie_width or _FULL_WIDTH for gpu in gpus) if width > 1 and slowness >= 0 else _FULL_WIDTH
    return Cost(busy, len({gpu.name for gpu in gpus}), slowness, -lanes, len({gpu.numa_node for gpu in gpus}))


def stop_the_others(context: Context) -> Change:
    pairs = zip(devices.used_indices(context), devices.used(context), strict=True)
    busy = [index for index, gpu in pairs if room_on(gpu, context).others]
    freed = {f"gpus.{index}.memory_used_bytes": "0" for index in busy}
    return Change(f"Stop what else runs on GPU {', '.join(map(str, busy))}", assume=freed)
