"""The memory that one GPU has, and what others hold of it."""

import math

from msgspec import Struct

from envprobe.facts.host import Gpu
from envprobe.facts.unknown import Unknown, need
from envprobe.matrix import hardware
from envprobe.matrix.tables.memory import memory_table
from envprobe.rules.context import Context
from envprobe.rules.span import GIB, Span, exactly, gibibytes
from envprobe.subjects.devices.visibility import slices_open_to


class Room(Struct, frozen=True):
    # As CUDA reports it, which is what the engines multiply by their fraction.
    total: Span
    others: int
    context: Span

    @property
    def free(self) -> Span:
        """What the engine finds once it has a CUDA context."""
        return self.total.minus(exactly(self.others)).minus(self.context)


def room_on(gpu: Gpu, context: Context) -> Room:
    data = memory_table().card
    total = _cuda_total(gpu, context)
    if total.low <= 0:
        raise Unknown("gpus.*.memory_total_bytes")
    own = data.large_card_context if total.likely >= data.large_from * GIB else data.context
    return Room(total, 0 if gpu.mig else held_by_others(gpu, context), gibibytes(own))


def held_by_others(gpu: Gpu, context: Context) -> int:
    """Where that is not known it counts as nothing, which can only make the verdict milder."""
    used = gpu.memory_used_bytes or 0
    launch = context.launch_or_none
    if launch is None or launch.pid is None:
        return used
    if launch.held_bytes is None or gpu.uuid is None:
        return 0
    return max(used - launch.held_bytes.get(gpu.uuid, 0), 0)


def _cuda_total(gpu: Gpu, context: Context) -> Span:
    if gpu.mig:
        devices = slices_open_to(context, gpu)
        sizes = [need(device.memory_total_bytes, "gpus.*.mig_devices") for device in devices]
        if not sizes:
            raise Unknown("gpus.*.mig_devices")
        return Span(min(sizes), sizes[0], max(sizes))
    data = memory_table().card
    total = need(gpu.memory_total_bytes, "gpus.*.memory_total_bytes")
    if gpu.memory_reserved_bytes is not None:
        return exactly(total - gpu.memory_reserved_bytes)
    span = exactly(total).minus(gibibytes(data.driver_reserve))
    card = hardware.card(gpu.name) if gpu.name else None
    if card is None or card.memory_bytes != total:
        return span
    if card.cuda_total_bytes:
        # An error rests on the best end, so a recalled figure may not lower that.
        best = min(card.cuda_total_bytes + 0.2 * GIB, total) if "cuda_gib" in card.seen else total
        span = Span(card.cuda_total_bytes - 0.1 * GIB, card.cuda_total_bytes, best)
    if gpu.uuid is None and gpu.ecc is None:
        without_ecc = max(size for size in (total, *card.possible_bytes) if size <= total * (1 + data.ecc_share))
        nominal = without_ecc if card.seen else math.ceil(without_ecc / GIB) * GIB
        span = span._replace(high=span.high + nominal - total)
    return span
